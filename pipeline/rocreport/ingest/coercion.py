"""The one step in which the columns of a batch, from any reader, are parsed to the dtypes of their specs."""

import polars as pl

from rocreport.dataset import Role
from rocreport.ingest.column_specs import ColumnSpec, DType
from rocreport.ingest.read_plan import DATE_ORDER, DECIMAL_MARK, ReadPlan, deduplicate_specs
from rocreport.ingest.statistics import IngestStatistics
from rocreport.issues import DataIssue, FatalReadError
from rocreport.parsing.categoricals import list_declared_order, parse_enum
from rocreport.parsing.dates import parse_dates
from rocreport.parsing.format_inference import ParsedColumn
from rocreport.parsing.identifiers import hash_keys_exactly, parse_keys
from rocreport.parsing.missing_values import replace_missing_values
from rocreport.parsing.numbers import (
    bin_into_ranges,
    detect_score_scales,
    format_exact_decimals,
    has_excess_precision,
    parse_numbers,
    replace_decimal_commas,
)
from rocreport.parsing.ordinals import detect_levels, parse_ordinals
from rocreport.parsing.periods import convert_periods
from rocreport.readers.nested import suggest_nested_path

FORMAT_SETTINGS = {DType.NUMBER: DECIMAL_MARK, DType.DATE: DATE_ORDER}


def coerce_batch(frame: pl.DataFrame, plan: ReadPlan, statistics: IngestStatistics) -> pl.DataFrame:
    """Return the parsed column of each spec of `plan`, and its masks. Add what parsing detects to `statistics`."""
    _require_scalar_dtypes(frame, plan)
    columns: dict[str, pl.Series] = {}
    for spec in deduplicate_specs(plan.specs):
        source_column = prepare_column(frame[spec.name], spec, plan)
        if spec.role == Role.SCORE and not spec.levels and (levels := detect_levels(source_column)):
            statistics.score_orders.add((spec.name, levels))
        if spec.dtype == DType.RANGE:
            parsed = ParsedColumn(bin_into_ranges(columns[spec.with_dtype(DType.NUMBER).parsed_name], spec.breaks))
        else:
            parsed = parse_column(source_column, spec, plan)
        columns[spec.parsed_name] = parsed.values
        if parsed.invalid_mask is not None:
            if spec.role == Role.SCORE and (advice := suggest_nested_path(spec.name, source_column)):
                raise FatalReadError(DataIssue(spec.name, "it holds lists or objects as text", advice))
            columns[spec.invalid_mask_name] = parsed.invalid_mask
        if parsed.ambiguous_mask is not None:
            columns[spec.ambiguous_mask_name] = parsed.ambiguous_mask
        if parsed.candidates:
            statistics.format_candidates.append((FORMAT_SETTINGS[spec.dtype], parsed.candidates))
        if spec.dtype == DType.CATEGORY:
            statistics.category_orders[spec.parsed_name] = list_declared_order(source_column)
        if spec.role == Role.SCORE and spec.dtype == DType.NUMBER and not spec.levels:
            statistics.score_scales |= {(spec.name, scale) for scale in detect_score_scales(parsed)}
            if spec.name not in plan.high_precision_scores and has_excess_precision(source_column, parsed.values):
                statistics.high_precision_scores.add(spec.name)
    return pl.DataFrame(columns)


def prepare_column(column: pl.Series, spec: ColumnSpec, plan: ReadPlan) -> pl.Series:
    """Convert a pandas period to a plain dtype, and apply the source's `decimal_mark` and `missing_values`."""
    if isinstance(column.dtype, pl.BaseExtension):
        converted = convert_periods(column, as_text=spec.dtype != DType.DATE)
        if converted is None:
            advice = "Convert it with `to_timestamp()` before it is saved."
            raise FatalReadError(DataIssue(spec.name, "it is a pandas period of an unsupported frequency", advice))
        column = converted
    if plan.source.decimal_mark == "comma" and spec.dtype in (DType.CATEGORY, DType.KEY, DType.HASH):
        column = replace_decimal_commas(column)
    if plan.source.missing_values and spec.role != Role.ID:
        return replace_missing_values(
            column, plan.source.missing_values, is_numeric=spec.dtype in (DType.NUMBER, DType.DIGITS)
        )
    return column


def parse_column(column: pl.Series, spec: ColumnSpec, plan: ReadPlan) -> ParsedColumn:
    """Parse `column` to `spec.dtype`, which is not RANGE."""
    match spec.dtype:
        case DType.NUMBER if spec.levels:
            return parse_ordinals(column, spec.levels)
        case DType.NUMBER:
            return parse_numbers(column, plan.decimal_mark)
        case DType.DIGITS:
            return ParsedColumn(format_exact_decimals(column, plan.decimal_mark))
        case DType.DATE:
            source, date_order = plan.source, plan.resolved_formats.get(DATE_ORDER)
            return parse_dates(column, plan.window_time_zone, source.date_format, date_order, source.time_zone)
        case DType.LABEL:
            return ParsedColumn(parse_enum(column, plan.null_labels))
        case DType.KEY:
            return ParsedColumn(parse_keys(column))
        case DType.HASH:
            return ParsedColumn(hash_keys_exactly(parse_keys(column)))
        case _:
            return ParsedColumn(parse_enum(column))


def _require_scalar_dtypes(frame: pl.DataFrame, plan: ReadPlan) -> None:
    issues = [
        DataIssue(
            name,
            f"its type is {dtype.base_type()}",
            suggest_nested_path(name, frame[name]) or "It must hold one number, text or date in each row.",
        )
        for name in dict.fromkeys(spec.name for spec in plan.specs)
        if (dtype := frame.schema[name]).is_nested() or dtype in (pl.Object, pl.Duration)
    ]
    if issues:
        raise FatalReadError(*issues)
