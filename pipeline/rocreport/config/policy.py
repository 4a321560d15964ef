"""The `policy` section: the positive class, the threshold, the gates and the waivers."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator

from rocreport.config import limits, scalars
from rocreport.config.base import (
    AsCount,
    Confidence,
    ConfigModel,
    Count,
    Day,
    Keyword,
    Name,
    Names,
    Number,
    OneOrMany,
    Positive,
    Share,
    optional_field,
)

ThresholdRuleName = Literal["fpr_limit", "min_tpr", "min_precision", "max_flagged", "youden", "f1", "cost"]
HealthCheckName = Literal[
    "data_age_days",
    "volume_ratio",
    "label_coverage",
    "positive_labels",
    "excluded_rate",
    "uneven_exclusions",
    "segment_share",
    "unjudged_window",
    "unjudged_groups",
    "history",
    "estimate",
]
"""The default checks of the `health` table, which a waiver can name."""
SCOPES = ("overall", "segments")


class Cost(ConfigModel):
    """What each kind of mistake costs, in any one unit."""

    fp: Positive = Field(description="The cost of a false positive.")
    fn: Positive = Field(description="The cost of a false negative.")


class ThresholdRule(ConfigModel):
    """A rule that takes a number reads it from the key of its own name: `{rule: min_tpr, min_tpr: 0.8}`."""

    choose_on: Name = Field(description="The dataset that chooses the threshold, which is then frozen for the others.")
    rule: Annotated[ThresholdRuleName, Keyword] = Field(description="How the threshold is chosen.")
    assurance: Confidence | None = optional_field("For `fpr_limit`: the chance that the limit holds on new data.")
    min_tpr: Share | None = optional_field("For `min_tpr`: the share of positives to flag.")
    min_precision: Share | None = optional_field("For `min_precision`: the precision to keep.")
    max_flagged: Positive | None = optional_field("For `max_flagged`: a number of rows or, below 1, their share.")
    cost: Cost | None = optional_field("For `cost`: what a false positive and a false negative cost.")

    @field_validator("max_flagged", mode="before")
    @classmethod
    def _parse_rows_or_share(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return scalars.parse_integer(value)
        except ValueError:
            if (share := scalars.parse_number(value)) < 1:
                return share
            raise ValueError("must be a whole number of rows, or a share below 100%.") from None


def _normalize_scope(columns: tuple[str, ...]) -> tuple[str, ...]:
    if len(columns) == 1 and scalars.normalize_key(columns[0]) in SCOPES:
        return (scalars.normalize_key(columns[0]),)
    return columns


class Gate(ConfigModel):
    """A bound on a metric."""

    metric: Annotated[str, Field(min_length=1), Keyword] = Field(description="The metric to judge.")
    min: Number | None = optional_field("The lowest value that passes.")
    max: Number | None = optional_field("The highest value that passes.")
    warn_min: Number | None = optional_field("Below this value the gate warns.")
    warn_max: Number | None = optional_field("Above this value the gate warns.")
    name: Name | None = optional_field("The gate's name in tables and waivers. Default: its metric and scope.")
    over: Annotated[tuple[Annotated[Names, AfterValidator(_normalize_scope)], ...], Field(min_length=1), OneOrMany] = (
        optional_field("`overall`, `segments`, or the segmentations to judge.", (("overall",),))
    )
    features: Names = optional_field("For a gate on features: the ones to judge. Default: all.", ())
    period: Annotated[Literal["window", "dataset"], Keyword] | None = optional_field(
        "Judge only the windows, or only the whole dataset. Default: both."
    )
    evidence: Annotated[Literal["observed", "significant", "confirmed"], Keyword] | None = optional_field(
        "What a fail takes; with `confirmed`, a pass too. Default: `observed` overall, `significant` for segments."
    )
    min_rows: Count | None = optional_field(
        "The fewest rows of each class that the metric needs. Default: 10 for segments."
    )
    consecutive: Annotated[int, Field(ge=1, le=1000), AsCount] = optional_field(
        "How many windows, or runs in the history, must breach in a row before the gate fails.", 1
    )

    @property
    def bounds(self) -> dict[str, float]:
        """The stated ones of `min`, `warn_min`, `warn_max` and `max`, in that order."""
        bounds = {"min": self.min, "warn_min": self.warn_min, "warn_max": self.warn_max, "max": self.max}
        return {key: bound for key, bound in bounds.items() if bound is not None}

    @property
    def scope(self) -> tuple[str, ...]:
        """`overall`, `segments`, or `segment_by` keys such as `region,product`."""
        return tuple(",".join(columns) for columns in self.over)

    @property
    def title(self) -> str:
        """The gate's name in tables and waivers."""
        over = "" if self.scope == ("overall",) else f" over {' and '.join(self.scope)}"
        of_features = f" of {', '.join(self.features)}" if self.features else ""
        return self.name or f"{self.metric}{of_features}{over}"


class Waiver(ConfigModel):
    """Accepts a failed gate until a date."""

    gate: Name = Field(description="The gate's name, or that of a default data-health check.")
    owner: Name = Field(description="Who accepts the failure.")
    reason: Name = Field(description="Why.")
    until: Day = Field(description="The last day on which the waiver holds.")
    dataset: Name | None = optional_field("Waive only this dataset.")
    segment_by: Name | None = optional_field("Waive only this segmentation.")
    segment: Name | None = optional_field("Waive only this segment.")
    model: Name | None = optional_field("Waive only this model, named by its score column.")
    window: Name | None = optional_field("Waive only this window, such as 2026-03.")


def _discriminate_threshold(value: Any) -> str:
    """Return the union tag of a threshold's form, so that an invalid value reports that form's errors only."""
    if not isinstance(value, dict):
        return "<rule>" if isinstance(value, ThresholdRule) else "<number>"
    return "<rule>" if {"rule", "choose_on", "assurance"} & set(map(scalars.normalize_keyword, value)) else "<each>"


_FixedThreshold = Annotated[Number, Tag("<number>")]
_SelectedThreshold = Annotated[ThresholdRule, Tag("<rule>")]
_SingleThreshold = Annotated[
    _FixedThreshold | _SelectedThreshold,
    Discriminator(lambda value: _discriminate_threshold(value).replace("each", "rule")),
]
_ThresholdMapping = Annotated[dict[Name, _SingleThreshold], Field(min_length=1), Tag("<each>")]


class Policy(ConfigModel):
    """What counts as positive, and what is acceptable."""

    positive_class: Name | None = optional_field(
        "The label of the positive class. Required, unless the run is multiclass."
    )
    negative_class: Names = optional_field(
        "The negative labels. Needed only when the data holds more than two labels.", ()
    )
    positive_scores: Annotated[Literal["high", "low"], Keyword] = optional_field(
        "Which scores point to a positive.", "high"
    )
    fpr_limit: Share | None = optional_field("The highest acceptable false positive rate.")
    threshold: (
        Annotated[_FixedThreshold | _SelectedThreshold | _ThresholdMapping, Discriminator(_discriminate_threshold)]
        | None
    ) = optional_field("A number, a rule that chooses one, or either of those for each model or class.")
    gates: Annotated[tuple[Gate, ...], Field(max_length=limits.MAX_GATES), OneOrMany] = optional_field(
        "Bounds on metrics.", ()
    )
    waivers: Annotated[tuple[Waiver, ...], OneOrMany] = optional_field("Failures that are accepted for a time.", ())

    @field_validator("fpr_limit", mode="before")
    @classmethod
    def _reject_ambiguous_limit(cls, limit: Any) -> Any:
        """Any other percentage without `%` is out of range, but `1` would be read as 100% and pass every threshold."""
        if limit == "1":
            raise ValueError("could mean 1% or 100%. Write one of those.")
        return limit

    @field_validator("gates")
    @classmethod
    def _disambiguate_titles(cls, gates: tuple[Gate, ...]) -> tuple[Gate, ...]:
        """Append the bounds to duplicate titles, so that a waiver refers to the same gate after reordering."""
        title_counts = Counter(gate.title for gate in gates)
        name_counts: Counter[str] = Counter()
        renamed_gates = []
        for gate in gates:
            if gate.name is None and title_counts[gate.title] > 1:
                sides = {key: bound for key, bound in gate.bounds.items() if key in ("min", "max")} or gate.bounds
                bounds = ", ".join(f"{side} {bound:.15g}" for side, bound in sides.items())
                name = f"{gate.title} ({bounds})"
                name_counts[name] += 1
                gate = gate.model_copy(
                    update={"name": name if name_counts[name] == 1 else f"{name} {name_counts[name]}"}
                )
            renamed_gates.append(gate)
        return tuple(renamed_gates)

    def get_threshold(self, score_name: str) -> float | ThresholdRule | None:
        """Return the threshold of the model or, in a multiclass run, of the class `score_name`."""
        return self.threshold.get(score_name) if isinstance(self.threshold, dict) else self.threshold

    @property
    def all_gates(self) -> tuple[Gate, ...]:
        """The stated gates, after the one that a threshold and an FPR limit imply."""
        if self.threshold is None or self.fpr_limit is None or any(gate.name == "fpr_limit" for gate in self.gates):
            return self.gates
        return (Gate(name="fpr_limit", metric="fpr", max=self.fpr_limit), *self.gates)
