"""The models behind summary.json."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from rocreport.messages import Message

Verdict = Literal["pass", "warn", "fail", "undetermined"]
RowCountKind = Literal["excluded", "unlabelled", "unused_labels"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "warn": 0, "fail": 4, "undetermined": 5}


class FrozenModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class InputChecksum(FrozenModel):
    """A file or a query's result, as it was read."""

    name: str = Field(description="The path relative to the config, or the database without its credentials.")
    sha256: str


class StoredMessage(FrozenModel):
    """A message's stable code and parameters, beside its English."""

    code: str
    params: dict[str, Any] = {}
    message: str = Field(description="The English sentence. Its wording may change between releases.")

    @classmethod
    def from_message(cls, message: Message, **fields: Any) -> Self:
        return cls(**message.to_json(), message=message.format_text(), **fields)

    def to_message(self) -> Message:
        return Message.from_json(self.code, self.params)


class RowCount(StoredMessage):
    """The number of rows that were not evaluated for one reason."""

    kind: RowCountKind
    rows: int


class PassedCheck(StoredMessage):
    """A validation check that every row of a column passed."""

    column: str


class ToleratedFailure(StoredMessage):
    """A validation check that some rows of a column failed, within `max_failure_rate` or with `severity: warn`."""

    column: str
    rows: int
    rows_checked: int


class DatasetSummary(FrozenModel):
    """A dataset's row counts: `rows_read` = `rows_evaluated` + the sums of `excluded` and `unlabelled`."""

    name: str
    inputs: tuple[InputChecksum, ...] = ()
    rows_read: int
    rows_evaluated: int
    labels: dict[str, int] = Field(default={}, description="Evaluated rows by label.")
    excluded_labels: dict[str, int] = Field(default={}, description="Rows that `missing: exclude` left out, by label.")
    first_row_date: date | None = None
    last_row_date: date | None = None
    last_labelled_row_date: date | None = Field(default=None, description="The newest row that has a label.")
    last_label_known_date: date | None = Field(default=None, description="The newest `known_at` up to the as-of date.")
    row_counts: tuple[RowCount, ...] = Field(default=(), description="Rows that were not evaluated, with reason codes.")
    passed_checks: tuple[PassedCheck, ...] = Field(default=(), description="The checks that passed, with their codes.")
    tolerated_failures: tuple[ToleratedFailure, ...] = ()

    def count_rows(self, kind: RowCountKind, code: str | None = None) -> int:
        """Return the rows of one `kind`: all of them, or those whose reason has `code`."""
        return sum(count.rows for count in self.row_counts if count.kind == kind and code in (None, count.code))

    def _index_by_english(self, kind: RowCountKind) -> dict[str, int]:
        return {count.message: count.rows for count in self.row_counts if count.kind == kind}

    @computed_field(description="Rows left out of everything, by English reason.")  # type: ignore[prop-decorator]
    @property
    def excluded(self) -> dict[str, int]:
        return self._index_by_english("excluded")

    @computed_field(description="Rows that count for drift and flag rate only.")  # type: ignore[prop-decorator]
    @property
    def unlabelled(self) -> dict[str, int]:
        return self._index_by_english("unlabelled")

    @computed_field(description="Rows of the label source that were not used.")  # type: ignore[prop-decorator]
    @property
    def unused_labels(self) -> dict[str, int]:
        return self._index_by_english("unused_labels")

    @computed_field(description="Each column and a check that it passed, in English.")  # type: ignore[prop-decorator]
    @property
    def checks(self) -> tuple[tuple[str, str], ...]:
        return tuple((check.column, check.message) for check in self.passed_checks)


class Threshold(FrozenModel):
    """A model's or a class's threshold and where it came from."""

    model: str
    class_: str | None = Field(default=None, alias="class")
    value: float
    rule: str = Field(description="`fixed`, or the rule that chose it.")
    chosen_on: str | None = None
    positives: int | None = Field(default=None, description="Positive rows that the rule saw.")
    negatives: int | None = Field(default=None, description="Negative rows that the rule saw.")
    assurance: float | None = None
    chance_over_limit: float | None = Field(
        default=None, description="The chance that the true FPR at this threshold is above the limit."
    )


class ModelSummary(FrozenModel):
    """The overall figures of one model, or class, on one dataset."""

    dataset: str
    model: str
    class_: str | None = Field(default=None, alias="class")
    gated: bool = Field(description="Whether gates judge this dataset and model.")
    in_sample: bool = Field(description="Whether these rows chose the threshold.")
    rank: int | None = Field(description="The model's rank by AUC on this dataset.")
    auc_band: str | None = Field(description="A rule of thumb, not a standard.")
    roc_auc_lower: float | None
    roc_auc_upper: float | None
    metrics: dict[str, int | float | None]


class Finding(StoredMessage):
    """An observation that no gate asked for. It never changes the verdict."""

    dataset: str


class ModelVersion(FrozenModel):
    version: str
    since: date = Field(description="The as-of date of the first run with this version.")


class ModelIdentity(FrozenModel):
    """The model under review, from `report.model`."""

    name: str | None = None
    version: str | None = None
    owner: str | None = None
    versions: tuple[ModelVersion, ...] = Field(default=(), description="The history's versions, oldest first.")


class DataPeriod(FrozenModel):
    """The time that the gated datasets cover. The dates are null without `columns.time`."""

    start: date | None = Field(default=None, description="The day of the oldest row.")
    end: date | None = Field(default=None, description="The day of the newest row.")
    data_age_days: int | None = Field(default=None, description="Days from `end` to the as-of date.")
    last_label_date: date | None = Field(default=None, description="The day of the newest row that has a label.")
    label_age_days: int | None = Field(default=None, description="Days from `last_label_date` to the as-of date.")
    latest_window: str | None = Field(default=None, description="The latest judged window, if possible a complete one.")
    decisive_windows: tuple[str, ...] = ()
    is_as_of_day_open: bool = Field(default=False, description="Whether the run took place before that day had ended.")


class Check(StoredMessage):
    """A decisive row of the `gates` or the `health` table that did not pass. The message is its reason."""

    kind: Literal["gate", "health"]
    name: str = Field(description="The gate's name, or the data-health check's.")
    gate: str | None = Field(default=None, description="The gate that the check belongs to or is about.")
    dataset: str
    model: str
    class_: str | None = Field(default=None, alias="class")
    segment_by: str
    segment: str
    window: str | None = None
    metric: str | None = None
    value: float | None = None
    side: Literal["min", "max"] | None = None
    bound: float | None = None
    outcome: Literal["fail", "warn", "undetermined", "waived"]
    failing_since: date | None = Field(
        default=None, description="The first day of the first window, or the first as-of date, of the unbroken failure."
    )


class EarlierFailure(FrozenModel):
    """The windows in which a gate failed, and which no longer set the verdict."""

    gate: str
    dataset: str
    windows: tuple[str, ...]


class TrendPoint(FrozenModel):
    period: str = Field(description="A window or, without windows, a run's as-of date.")
    value: float | None = Field(description="The headline model's AUC.")


class Summary(FrozenModel):
    """What a scheduler needs to know about a run."""

    title: str | None
    as_of: date
    verdict: Verdict
    exit_code: int
    outcomes: dict[str, int] = Field(description="How many of the checks that set the verdict had each outcome.")
    positive_class: str | None
    positive_scores: Literal["high", "low"]
    fpr_limit: float | None
    baseline: str | None = Field(description="The baseline dataset's name, or the earlier run's directory.")
    baseline_digest: str | None = Field(default=None, description="The digest of the run that is the baseline.")
    thresholds: tuple[Threshold, ...]
    records: tuple[ModelSummary, ...] = Field(description="The first gated record is the headline.")
    findings: tuple[Finding, ...]
    datasets: tuple[DatasetSummary, ...]
    gated: bool = Field(default=True, description="False if the policy has no gate. The verdict is then `pass`.")
    model: ModelIdentity = Field(default_factory=ModelIdentity)
    period: DataPeriod = Field(default_factory=DataPeriod)
    checks: tuple[Check, ...] = Field(default=(), description="The worst first, and at most 1,000.")
    earlier_failures: tuple[EarlierFailure, ...] = ()
    trend: tuple[TrendPoint, ...] = Field(default=(), description="The last 12 periods, oldest first.")
