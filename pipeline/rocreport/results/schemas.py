"""The columns of each output table."""

import polars as pl

type TableSchema = dict[str, type[pl.DataType]]

KEYS = ["dataset", "model", "class", "segment_by", "segment", "window"]
OUTCOMES = ["fail", "warn", "undetermined", "waived", "pass"]
"""In order of severity, the most severe first."""
REASON_COLUMNS: TableSchema = {"reason_code": pl.String, "reason_params": pl.String}
"""Appended to every table that has a `reason`: the message's code, and its parameters as JSON."""


def _define_table(columns: str, **dtypes: type[pl.DataType]) -> TableSchema:
    """Return the keys followed by the space-separated `columns`, which are Float64 unless `dtypes` names them."""
    return dict.fromkeys(KEYS, pl.String) | {name: dtypes.get(name, pl.Float64) for name in columns.split()}


COMPUTED_SCHEMAS = {
    "metrics": _define_table(
        "metric value lower upper reason standard_error effective_rows", metric=pl.String, reason=pl.String
    ),
    "curves": _define_table("threshold tp fp fn tn tpr fpr precision"),
    # `side` is min or max, and `p_value` is Holm-adjusted. A `breach` fails unless `consecutive` or a waiver prevents
    # it. `decisive` rows set the verdict. `waiver` is an index into `policy.waivers`.
    "gates": _define_table(
        "gate metric bound value p_value outcome reason side lower upper evidence p_unadjusted breach decisive waiver "
        "warn_bound incomplete failing_since feature",
        **dict.fromkeys(["gate", "metric", "outcome", "reason", "side", "evidence", "feature"], pl.String),
        breach=pl.Boolean,
        decisive=pl.Boolean,
        waiver=pl.Int64,
        incomplete=pl.Boolean,
        failing_since=pl.Date,
    ),
    # The default data-health checks, which all set the verdict. `gate` is set if the check is about one gate.
    "health": _define_table(
        "check gate value expected p_value outcome reason failing_since waiver",
        **dict.fromkeys(["check", "gate", "outcome", "reason"], pl.String),
        failing_since=pl.Date,
        waiver=pl.Int64,
    ),
    # The gated datasets' rows on each day, which later runs compare theirs with. `day` is null without a time column.
    "daily_counts": _define_table(
        "day scored_rows due_rows labelled_rows positives excluded_rows excluded_positives excluded_negatives",
        day=pl.Date,
    ),
    # `bins` is `grade` or `equal_count`. `p_value` is Jeffreys' and `p_adjusted` its Holm adjustment in the group.
    # `test_result` is `understated`, `overstated` or `consistent`.
    "calibration": _define_table(
        "bins lower upper rows positives mean_score observed_rate p_value grade rate_lower rate_upper p_adjusted "
        "test_result",
        **dict.fromkeys(["bins", "grade", "test_result"], pl.String),
    ),
    # Each grade or score decile, the most positive first.
    "gains": _define_table(
        "grade lower upper rows positives positive_rate mean_score cumulative_share cumulative_capture lift "
        "cumulative_lift ks",
        grade=pl.String,
    ),
    # For the overall group only.
    "decision_curve": _define_table("threshold net_benefit flag_all"),
    # Each group's score bins and named grades, which let a later run use this one as its baseline.
    "deciles": _define_table("lower upper rows effective_rows grade", grade=pl.String),
    # Each group's share of rows in the baseline's bins.
    "drift": _define_table("lower upper share baseline_share grade", grade=pl.String),
    # For the overall group only.
    "histogram": _define_table("lower upper positives negatives unlabelled"),
    # A few thresholds for each group. `chosen` marks the policy's threshold.
    "tradeoff": _define_table("threshold tp fp fn tn tpr fpr precision flag_rate chosen", chosen=pl.Boolean),
    # Counts per 10,000 rows at other positive rates. `observed` marks the dataset's positive rate.
    "projection": _define_table("positive_rate tp fp fn precision observed", observed=pl.Boolean),
    # Multiclass: the true class against the class with the top score, which is `(tie)` when several share it.
    "confusion": _define_table("actual predicted rows", actual=pl.String, predicted=pl.String),
    "folds": _define_table("fold roc_auc", fold=pl.String),
    # `kind` is `false_positive` or `false_negative`.
    "mistakes": _define_table("kind id score", kind=pl.String, id=pl.String),
    # Each feature's bins in each segment, which let a later run use this one as its baseline. The overall group's rows
    # define them: `kind` is missing, unseen, rare (`text` lists checksums), range (`number` is its upper edge), number
    # or text.
    "feature_bins": _define_table(
        "feature bin kind number text rows effective_rows mean_score",
        **dict.fromkeys(["feature", "kind", "text"], pl.String),
        bin=pl.Int64,
    ),
    # Within a group, drifted features come first, by the size of `score_effect`. `p_value` is Holm-adjusted.
    "feature_drift": _define_table(
        "feature psi p_value drifted missing_rate baseline_missing_rate unseen_rate score_effect",
        feature=pl.String,
        drifted=pl.Boolean,
    ),
    # `standard_error` is that of `performance`.
    "attribution": _define_table("metric share baseline_share mix performance standard_error", metric=pl.String),
    "slices": _define_table("condition rows positives roc_auc expected_roc_auc p_value", condition=pl.String),
    # For each group's unlabelled `rows`. `backtest_error` is the mean absolute error of `backtests` earlier periods.
    "estimates": _define_table(
        "metric method value lower upper backtest_error reason standard_error rows backtests",
        **dict.fromkeys(["metric", "method", "reason"], pl.String),
    ),
    # The mature positives by days until their report, in bands around `score`, for a later run's early-label estimates.
    "label_delays": _define_table("score delay_days positives effective_positives", delay_days=pl.Int64),
    # The overall metrics of the history's runs up to this one, in the latest version of each as-of date.
    "trend": _define_table(
        "as_of metric value lower upper model_version", as_of=pl.Date, metric=pl.String, model_version=pl.String
    ),
}
"""The tables as the stages compute them, with an encoded `Message` in `reason`."""

SCHEMAS = {name: schema | REASON_COLUMNS if "reason" in schema else schema for name, schema in COMPUTED_SCHEMAS.items()}
"""The tables as a result holds them, with English in `reason` and the `REASON_COLUMNS` beside it."""


def create_empty_table(name: str) -> pl.DataFrame:
    return pl.DataFrame(schema=SCHEMAS[name])
