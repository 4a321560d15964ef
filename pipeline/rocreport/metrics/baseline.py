"""A baseline is one dataset's output tables, from this run or from a saved one. Its rows are never read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from rocreport.config import Config
from rocreport.metrics.registry import REGISTRY
from rocreport.ranking import Grouping, ScoreSpec
from rocreport.results.schemas import create_empty_table

SEGMENT_KEYS = ["segment_by", "segment"]
_FIELDS_BY_SUFFIX = {
    "": "value",
    "_error": "standard_error",
    "_lower": "lower",
    "_upper": "upper",
    "_trials": "effective_rows",
}


def parse_baseline_column(column: str) -> tuple[str, str] | None:
    """Return the metric and the field of the `metrics` table that a column such as `baseline_tpr_error` holds."""
    for suffix, field in _FIELDS_BY_SUFFIX.items():
        metric_name = column.removeprefix("baseline_").removesuffix(suffix)
        if metric_name in REGISTRY and column == f"baseline_{metric_name}{suffix}":
            return metric_name, field
    return None


@dataclass(frozen=True)
class Baseline:
    tables: Mapping[str, pl.DataFrame]
    """The baseline dataset's rows of each table. A table without rows may be absent."""
    saved_config: Config | None = None
    """The config of the saved run. None for a dataset of this run."""

    @cached_property
    def segments(self) -> pl.DataFrame:
        """The distinct `segment_by` and `segment` keys."""
        return self.tables["metrics"].select(SEGMENT_KEYS).unique(maintain_order=True)

    @cached_property
    def lacks_effective_rows(self) -> bool:
        """Whether the tables were migrated from format version 1."""
        return self.saved_config is not None and not self.tables["metrics"]["effective_rows"].count()

    def get_rows(self, table_name: str, score_spec: ScoreSpec) -> pl.DataFrame:
        """Return the rows of a table that belong to the model or class `score_spec` and span all windows."""
        table = self.tables[table_name] if table_name in self.tables else create_empty_table(table_name)
        return table.filter(
            pl.col("model") == score_spec.model,
            pl.col("class").eq_missing(score_spec.class_),
            pl.col("window").is_null(),
        )

    def match_table(self, table_name: str, score_spec: ScoreSpec, grouping: Grouping) -> pl.DataFrame:
        """Return, for each group of `grouping` in order, its segment's rows of a table, with the index in `group`."""
        groups = grouping.keys.select(SEGMENT_KEYS).with_row_index("group")
        return groups.join(self.get_rows(table_name, score_spec), SEGMENT_KEYS, maintain_order="left_right")

    def match_metrics(self, columns: Iterable[str], score_spec: ScoreSpec, grouping: Grouping) -> dict[str, pl.Series]:
        """Return those of `columns` that `parse_baseline_column` accepts, with one value per group of `grouping`."""
        groups = grouping.keys.select(SEGMENT_KEYS)
        rows = self.get_rows("metrics", score_spec).filter(segment_by=groups["segment_by"].first())
        sources = {column: source for column in sorted(columns) if (source := parse_baseline_column(column))}
        rows_by_metric = rows.partition_by("metric", as_dict=True)
        matched = {
            name: groups.join(rows_by_metric.get((name,), rows.clear()), SEGMENT_KEYS, "left", maintain_order="left")
            for name in {name for name, _ in sources.values()}
        }
        return {column: matched[name][field].alias(column) for column, (name, field) in sources.items()}
