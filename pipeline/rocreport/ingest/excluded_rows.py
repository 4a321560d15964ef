"""Records the label, segments and day of the rows that `missing: exclude` removes."""

import polars as pl

from rocreport.dataset import Role
from rocreport.ingest.column_specs import MISSING_REASONS
from rocreport.ingest.read_plan import ReadPlan, deduplicate_specs
from rocreport.messages import Message
from rocreport.parsing.identifiers import hash_keys


def summarize_excluded_rows(frame: pl.DataFrame, reason: Message, plan: ReadPlan) -> pl.DataFrame:
    """Aggregate the parsed rows in `frame`, which were excluded for `reason`.

    The result has `reason` (an index into `MISSING_REASONS`), `rows`, `count` (the sum of `columns.count`), the label
    and segment columns as String, the time column as Int32 days and, with late labels, `id_hash`.
    """
    text_specs = deduplicate_specs(plan.get_specs(Role.LABEL, Role.SEGMENT))
    keys = [pl.col(spec.parsed_name).cast(pl.String) for spec in text_specs]
    keys += [pl.col(spec.parsed_name).to_physical() for spec in plan.get_specs(Role.TIME)]
    if plan.has_late_labels:
        (id_spec,) = plan.get_specs(Role.ID)
        keys.append(pl.lit(pl.Series("id_hash", hash_keys(frame[id_spec.parsed_name]))))
    count = pl.lit(1, pl.Int64)
    if count_spec := plan.get_spec(Role.COUNT):
        count = pl.col(count_spec.parsed_name).cast(pl.Int64, strict=False).fill_null(1)
    reason_index = pl.repeat(MISSING_REASONS.index(reason), pl.len(), dtype=pl.UInt8)
    rows = frame.select(*keys, reason=reason_index, count=count)
    return rows.group_by(pl.exclude("count")).agg(pl.col("count").sum(), rows=pl.len().cast(pl.Int64))
