"""The benchmark jobs and their targets. To add a job, append a `Job` to `JOBS`; data.py generates its `DataSpec`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.index_runs import prepare_index_arguments

TABULAR_PEERS = ("polars-ds", "rapidstats", "polarbearings")
STANDARD_SEGMENTS = (("region",), ("product",), ("channel",), ("region", "product"))
THRESHOLD, AS_OF, MATURITY_DAYS = 0.3, "2027-01-15", 30


@dataclass(frozen=True)
class DataSpec:
    row_count: int = 10_000_000
    positive_rate: float = 0.05
    score_type: str = "continuous"
    """`continuous`, `decimals` (rounded to three) or `grades` (ten distinct scores)."""
    unit_count: int = 0
    """The number of distinct values in an extra segment column, `unit`."""
    has_skewed_units: bool = False
    has_weights: bool = False
    model_count: int = 1
    class_count: int = 0
    has_times: bool = False
    has_late_labels: bool = False
    unused_column_count: int = 0
    feature_count: int = 0
    """Three features in four are numbers, and the fourth is text."""
    baseline_row_count: int = 0
    """The rows of a second dataset, `baseline`, which is a year older."""
    has_labels: bool = True
    """Whether the config names the label column of the main dataset. The file has it either way."""
    source: str = "parquet"
    """`parquet`, `s3`, `postgresql`, or a key of `data.WRITERS`."""

    @property
    def score_columns(self) -> list[str]:
        return [f"score_{index}" for index in range(self.class_count or self.model_count)]

    @property
    def feature_columns(self) -> list[str]:
        return [f"feature_{index}" for index in range(self.feature_count)]

    def scale_rows(self, factor: float) -> DataSpec:
        row_counts = {name: getattr(self, name) for name in ("row_count", "baseline_row_count")}
        return replace(self, **{name: count and max(round(count * factor), 1000) for name, count in row_counts.items()})


@dataclass(frozen=True)
class Job:
    name: str
    data: DataSpec = field(default_factory=DataSpec)
    segments: tuple[tuple[str, ...], ...] = STANDARD_SEGMENTS
    peers: tuple[str, ...] = TABULAR_PEERS
    min_speedup: float | None = 1
    """A target: the fastest peer's time divided by rocreport's."""
    max_ratio: tuple[float, str] | None = None
    """A target: this job's time divided by that of the named job. It is checked when both jobs run."""
    formats: str = "none"
    in_memory: bool = False
    """Time only AUC and AP on a loaded frame, through `evaluate` and through the peers."""
    config: dict = field(default_factory=dict)
    """Merged into the generated config, recursively."""
    prepare_arguments: Callable[[list, Path], list] | None = None
    """To time a subcommand other than `run`: takes the job's `run` command and its output directory, does any
    untimed setup, and returns the arguments of `rocreport`."""


def _build_unit_fields(unit_count: int, **spec_fields) -> dict:
    """Return the `Job` fields for one segmentation with `unit_count` segments, or for none if that is 1."""
    if unit_count == 1:
        return {"segments": ()}
    return {"data": DataSpec(unit_count=unit_count, **spec_fields), "segments": (("unit",),)}


MILLION_ROWS = DataSpec(row_count=1_000_000)
BY_REGION = (("region",),)
NO_PEERS = {"peers": (), "min_speedup": None}
MEMORY_LIMIT = {"engine": {"memory_limit": "3GB"}}
STANDARD = Job("standard", peers=(*TABULAR_PEERS, "scikit-learn"), min_speedup=3)
REPORT = Job("report-html", MILLION_ROWS, BY_REGION, ("evidently",), min_speedup=3, formats="html")
BOOTSTRAP = Job("bootstrap", MILLION_ROWS, (), ("rapidstats-bootstrap",), 5, config={"uncertainty": {"bootstrap": 400}})
MONITORED_ROWS = replace(MILLION_ROWS, has_times=True, baseline_row_count=200_000)
FEATURE_DRIFT = Job("feature-drift", replace(MONITORED_ROWS, feature_count=20), (), ("nannyml-drift",), 4)

JOBS = [
    STANDARD,
    Job("rows-1k", DataSpec(row_count=1000), peers=("imports",), min_speedup=1 / 1.5),
    Job(
        "index-500",
        DataSpec(row_count=1000),
        **NO_PEERS,
        max_ratio=(3, "rows-1k"),
        prepare_arguments=prepare_index_arguments,
    ),
    Job("rows-100k", DataSpec(row_count=100_000), min_speedup=None),
    Job("rows-1m", MILLION_ROWS, min_speedup=None),
    Job("positives-0.1%", DataSpec(positive_rate=0.001)),
    Job("positives-50%", DataSpec(positive_rate=0.5)),
    Job("three-decimals", DataSpec(score_type="decimals")),
    Job("ten-grades", DataSpec(score_type="grades")),
    Job("groups-1", **_build_unit_fields(1)),
    Job("groups-10k", **_build_unit_fields(10_000)),
    Job("groups-10k-uneven", **_build_unit_fields(10_000, has_skewed_units=True)),
    Job("weights", DataSpec(has_weights=True), peers=("rapidstats", "polarbearings")),
    Job(
        "clusters-1m",
        DataSpec(unit_count=1_000_000),
        **NO_PEERS,
        max_ratio=(2.5, "standard"),
        config={"columns": {"cluster": "unit"}},
    ),
    Job("models-2", DataSpec(model_count=2), **NO_PEERS, max_ratio=(2.5, "standard")),
    Job("models-2-1m", replace(MILLION_ROWS, model_count=2), **NO_PEERS, max_ratio=(2.5, "rows-1m")),
    Job("models-3", DataSpec(model_count=3)),
    Job("classes-10", DataSpec(class_count=10), BY_REGION),
    Job("windows-200-segments", **_build_unit_fields(200, has_times=True), max_ratio=(2, "standard")),
    Job("windows-late-labels", DataSpec(has_times=True, has_late_labels=True), BY_REGION),
    Job("windows-1m", replace(MILLION_ROWS, has_times=True), (), ("nannyml",), min_speedup=3),
    FEATURE_DRIFT,
    replace(
        FEATURE_DRIFT, name="slice-search", **NO_PEERS, max_ratio=(4, "feature-drift"), config={"slice_search": True}
    ),
    Job("estimates", replace(MONITORED_ROWS, has_labels=False), (), ("nannyml-cbpe",), 4),
    Job("attribution", DataSpec(baseline_row_count=1_000_000), **NO_PEERS, max_ratio=(2, "standard")),
    Job("columns-200", DataSpec(unused_column_count=195)),
    Job("csv", DataSpec(source="csv"), min_speedup=2),
    *(
        Job(source, DataSpec(source=source))
        for source in ("csv.gz", "arrow", "jsonl", "hive", "sqlite", "postgresql", "s3")
    ),
    Job("delta", DataSpec(source="delta"), **NO_PEERS, max_ratio=(1.3, "standard")),
    Job(
        "nested",
        DataSpec(source="nested.parquet"),
        **NO_PEERS,
        max_ratio=(1.3, "standard"),
        config={"columns": {"score": "probability.values[1]"}},
    ),
    Job("xlsx", DataSpec(row_count=200_000, source="xlsx"), min_speedup=None),
    *(
        Job(f"evaluate-{unit_count}", **_build_unit_fields(unit_count), min_speedup=2, in_memory=True)
        for unit_count in (1, 100, 10_000)
    ),
    BOOTSTRAP,
    replace(BOOTSTRAP, name="bootstrap-138-groups", segments=STANDARD_SEGMENTS, **NO_PEERS),
    REPORT,
    replace(REPORT, name="report-pdf", min_speedup=2, formats="html,pdf"),
    Job("dask-local", **NO_PEERS, config={"engine": {"dask": "local"}}),
    Job("rows-30m", DataSpec(row_count=30_000_000), **NO_PEERS, config=MEMORY_LIMIT),
    Job("rows-100m", DataSpec(row_count=100_000_000), **NO_PEERS, max_ratio=(15, "standard"), config=MEMORY_LIMIT),
]
