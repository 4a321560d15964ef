"""Encodes segments, folds, grades and windows as dataset-wide integer codes, and limits the number of groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import prod

import numpy as np
import polars as pl

from rocreport.config import Config
from rocreport.config.columns import MAX_GRADES
from rocreport.config.data import SegmentColumn, Windows
from rocreport.dataset import EPOCH, CodeArray, Role
from rocreport.execution import Executor
from rocreport.ingest.batch import MAX_GROUPS
from rocreport.ingest.column_specs import ColumnSpec, make_segment_spec
from rocreport.ingest.partition import Partition
from rocreport.ingest.read_plan import list_segment_columns
from rocreport.ingest.source import LoadedSource
from rocreport.issues import DataIssue
from rocreport.parsing.categoricals import MISSING_SEGMENT, sort_naturally
from rocreport.parsing.numbers import format_range_names


@dataclass(frozen=True)
class CategoryEncoder:
    spec: ColumnSpec
    categories: list[str]

    def encode_rows(self, partition: Partition) -> CodeArray:
        codes: dict[str | None, int] = {category: code for code, category in enumerate(self.categories)}
        codes[None] = codes.get(MISSING_SEGMENT, 0)
        return partition.map_categories(self.spec, codes, np.min_scalar_type(len(self.categories)))

    def encode_values(self, texts: pl.Series) -> CodeArray:
        return texts.fill_null(MISSING_SEGMENT).cast(pl.Enum(self.categories)).to_physical().to_numpy()


@dataclass(frozen=True)
class WindowEncoder:
    spec: ColumnSpec
    categories: list[str]
    first_day: int
    codes_by_day: CodeArray
    """The window code of each day from `first_day`."""

    def encode_rows(self, partition: Partition) -> CodeArray:
        codes: CodeArray = self.codes_by_day[partition.arrays[self.spec.parsed_name] - self.first_day]
        return codes

    def encode_values(self, days: pl.Series) -> CodeArray:
        """Encode `days` since 1970. A null has the code 0."""
        codes: CodeArray = self.codes_by_day[days.fill_null(self.first_day).to_numpy() - self.first_day]
        return codes


@dataclass(frozen=True)
class LevelEncoder:
    """Encodes a score column of text grades, whose parsed values are 1-based indices into `categories`."""

    spec: ColumnSpec
    categories: list[str]

    def encode_rows(self, partition: Partition) -> CodeArray:
        codes: CodeArray = (partition.arrays[self.spec.parsed_name] - 1).astype(
            np.min_scalar_type(len(self.categories))
        )
        return codes


type Encoder = CategoryEncoder | WindowEncoder | LevelEncoder
type Encoders = Mapping[SegmentColumn | str, Encoder]


def build_encoders(source: LoadedSource, excluded_rows: pl.DataFrame, config: Config) -> Encoders:
    """Return the encoder for each key of `Chunk.codes`. Segments and windows also cover `excluded_rows`."""
    plan, statistics = source.plan, source.statistics

    def build_category_encoder(spec: ColumnSpec, declared_order: Sequence[str] = ()) -> CategoryEncoder:
        categories = statistics.kept_categories[spec.parsed_name]
        if spec.role == Role.SEGMENT and not excluded_rows.is_empty():
            categories = categories.union(excluded_rows[spec.parsed_name].unique())
        names = {category or MISSING_SEGMENT for category in categories}
        return CategoryEncoder(spec, sort_naturally(names, declared_order))

    encoders: dict[SegmentColumn | str, Encoder] = {}
    for column in list_segment_columns(config):
        spec = make_segment_spec(column)
        order = format_range_names(spec.breaks) if spec.breaks else statistics.category_orders[spec.parsed_name]
        encoders[column] = build_category_encoder(spec, order)
    if fold_spec := plan.get_spec(Role.FOLD):
        encoders["fold"] = build_category_encoder(fold_spec)
    champion_spec = plan.get_specs(Role.SCORE)[0]
    if grade_spec := plan.get_spec(Role.GRADE):
        grade_order = statistics.category_orders[grade_spec.parsed_name] or champion_spec.levels
        encoders["grade"] = build_category_encoder(grade_spec, grade_order)
    elif champion_spec.levels:
        encoders["grade"] = LevelEncoder(champion_spec, list(champion_spec.levels))
    time_spec = plan.get_spec(Role.TIME)
    if config.windows and time_spec and (day_range := get_day_range(source, excluded_rows)):
        encoders["window"] = _build_window_encoder(time_spec, config.windows, *day_range)
    return encoders


def get_day_range(source: LoadedSource, excluded_rows: pl.DataFrame) -> tuple[int, int] | None:
    """Return the first and the last day since 1970 among the kept rows of `source` and `excluded_rows`."""
    days = list(source.statistics.day_range or ())
    if not excluded_rows.is_empty() and (time_spec := source.plan.get_spec(Role.TIME)):
        days += excluded_rows[time_spec.parsed_name].drop_nulls().unique().to_list()
    return (min(days), max(days)) if days else None


def check_grade_count(source: LoadedSource, encoders: Encoders) -> None:
    if (encoder := encoders.get("grade")) and len(encoder.categories) > MAX_GRADES:
        description = f"it has {len(encoder.categories):,} distinct grades, and the limit is {MAX_GRADES}"
        source.add_issues(
            DataIssue(encoder.spec.name, description, "Check that `columns.grade` names the rating grade.")
        )


def _build_window_encoder(spec: ColumnSpec, windows: Windows, first_day: int, last_day: int) -> WindowEncoder:
    names_by_day = [windows.get_window_name(EPOCH + timedelta(day)) for day in range(first_day, last_day + 1)]
    names, codes = np.unique(names_by_day, return_inverse=True)
    return WindowEncoder(spec, names.tolist(), first_day, codes.astype(np.min_scalar_type(len(names))))


def _find_combinations(partition: Partition, encoders: list[Encoder]) -> pl.DataFrame:
    """Return the distinct combinations of codes, truncated once there are more than `MAX_GROUPS`."""
    codes = {str(index): encoder.encode_rows(partition) for index, encoder in enumerate(encoders)}
    return pl.DataFrame(codes).unique().head(MAX_GROUPS + 1)


def check_group_count(source: LoadedSource, encoders: Encoders, config: Config, executor: Executor) -> None:
    """Report an issue if the dataset has more than `MAX_GROUPS` groups."""
    windows = encoders["window"].categories if "window" in encoders else []
    max_segments = MAX_GROUPS // (1 + len(windows)) - 1
    segment_counts = {
        name: prod(len(encoders[column].categories) for column in columns)
        for name, columns in config.segmentations.items()
    }
    # The product is an upper bound for a crossing. The rows are scanned only if the bound exceeds the limit.
    for name, columns in config.segmentations.items():
        if len(columns) > 1 and sum(segment_counts.values()) > max_segments:
            combinations = executor.map_collect(
                _find_combinations, source.partitions, [encoders[key] for key in columns]
            )
            segment_counts[name] = pl.concat(combinations).n_unique()
    if sum(segment_counts.values()) <= max_segments:
        return
    causes, advice = [], []
    if segment_counts:
        largest = max(segment_counts, key=segment_counts.__getitem__)
        count_text = f"over {MAX_GROUPS:,}" if segment_counts[largest] > MAX_GROUPS else f"{segment_counts[largest]:,}"
        causes.append(f"`{largest}` gives {count_text} segments")
        advice.append("Is a segment column an id, a time or an amount? Use a coarser one, or `breaks`.")
    if windows:
        causes.append(f"there are {len(windows):,} windows, from {windows[0]} to {windows[-1]}")
        advice.append("Is a date a placeholder? If not, choose longer windows.")
    source.add_issues(DataIssue(None, f"more than {MAX_GROUPS:,} groups: {', and '.join(causes)}", " ".join(advice)))
