"""Statistics of a batch, a partition or a source. They are additive, so no decision depends on the partitioning."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from rocreport.issues import DataIssue, RowLocations, merge_issues
from rocreport.messages import Message
from rocreport.parsing.format_inference import FormatCandidates


@dataclass
class IngestStatistics:
    """Mappings of categories are keyed by `ColumnSpec.parsed_name`."""

    rows_read: int = 0
    rows_checked: int = 0
    rows_kept: int = 0
    count_sum: int = 0
    """The sum of `columns.count` over the kept rows, or `rows_kept` without that column."""
    exclusions: Counter[Message] = field(default_factory=Counter)
    issues: list[DataIssue] = field(default_factory=list)
    checks: dict[tuple[str, Message], None] = field(default_factory=dict)
    """An ordered set of the checks that ran, each with its source column."""
    label_counts: Counter[str | None] = field(default_factory=Counter)
    kept_categories: defaultdict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))
    """The values of each categorical column in the kept rows."""
    read_categories: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The values of the label and `where` columns in all rows, including the excluded ones."""
    category_orders: dict[str, list[str]] = field(default_factory=dict)
    """The declared order of each column that is an Enum in the source."""
    day_range: tuple[int, int] | None = None
    """The minimum and maximum of the date column, in days since 1970."""
    score_item_sizes: set[tuple[str, int]] = field(default_factory=set)
    """Pairs of a score column and the size in bytes of its floats."""
    score_scales: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a score column and one of `SCORE_SCALES` that occurs in it."""
    high_precision_scores: set[str] = field(default_factory=set)
    score_orders: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)
    """Pairs of a score column and its categories, where the source holds it as an ordered categorical."""
    feature_names: dict[str, None] = field(default_factory=dict)
    """An ordered set."""
    excluded_rows: list[pl.DataFrame] = field(default_factory=list)
    """The frames from `summarize_excluded_rows`."""
    schema_rows: list[tuple[pl.DataFrame, RowLocations]] = field(default_factory=list)
    """The columns of `expect.schema`, retained only if it has checks that need all rows at once."""
    format_candidates: list[tuple[str, FormatCandidates]] = field(default_factory=list)
    """Pairs of a format setting, such as the decimal mark, and the formats that fit one column of one batch."""
    ambiguity_issues: list[tuple[str, DataIssue]] = field(default_factory=list)
    """Pairs of a format setting and an issue that is reported if the whole source leaves that setting unresolved."""

    @staticmethod
    def merge_all(all_statistics: Iterable[IngestStatistics]) -> IngestStatistics:
        total = IngestStatistics()
        for statistics in all_statistics:
            total.add_statistics(statistics)
        total.issues = merge_issues(total.issues)
        return total

    def add_statistics(self, other: IngestStatistics) -> None:
        self.rows_read += other.rows_read
        self.rows_checked += other.rows_checked
        self.rows_kept += other.rows_kept
        self.count_sum += other.count_sum
        self.exclusions += other.exclusions
        self.issues += other.issues
        self.checks |= other.checks
        self.label_counts += other.label_counts
        for name, kept_categories in other.kept_categories.items():
            self.kept_categories[name] |= kept_categories
        for name, read_categories in other.read_categories.items():
            self.read_categories[name] |= read_categories
        for name, order in other.category_orders.items():
            self.category_orders[name] = list(dict.fromkeys([*self.category_orders.get(name, ()), *order]))
        if days := [*(self.day_range or ()), *(other.day_range or ())]:
            self.day_range = min(days), max(days)
        self.score_item_sizes |= other.score_item_sizes
        self.score_scales |= other.score_scales
        self.high_precision_scores |= other.high_precision_scores
        self.score_orders |= other.score_orders
        self.feature_names |= other.feature_names
        self.excluded_rows += other.excluded_rows
        self.schema_rows += other.schema_rows
        self.format_candidates += other.format_candidates
        self.ambiguity_issues += other.ambiguity_issues

    def merge_format_candidates(self) -> dict[str, FormatCandidates]:
        """Return the merged candidates of each format setting on which the value of at least one row depends."""
        by_setting: defaultdict[str, list[FormatCandidates]] = defaultdict(list)
        for setting, candidates in self.format_candidates:
            by_setting[setting].append(candidates)
        merged = {setting: FormatCandidates.merge_all(candidates) for setting, candidates in by_setting.items()}
        return {setting: candidates for setting, candidates in merged.items() if candidates.assumed_formats}
