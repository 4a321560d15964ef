"""The top-level config model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ByteSize, Discriminator, Field, PrivateAttr, Tag, ValidationInfo, field_validator

from rocreport.config import limits, scalars
from rocreport.config.base import (
    AllowShorthand,
    AsCount,
    Confidence,
    ConfigModel,
    Count,
    Day,
    KeyPath,
    Keyword,
    Name,
    Names,
    OneOrMany,
    Text,
    optional_field,
)
from rocreport.config.columns import Columns
from rocreport.config.custom_metrics import CustomMetrics
from rocreport.config.data import Dataset, Expect, SegmentColumn, Windows
from rocreport.config.fairness import FairnessComparison
from rocreport.config.notify import Notify
from rocreport.config.policy import Policy
from rocreport.config.privacy import Privacy
from rocreport.config.report import ReportConfig
from rocreport.config.source_map import SourceMap
from rocreport.config.sources import Source

Segmentation = Annotated[tuple[Annotated[SegmentColumn, AllowShorthand], ...], Field(min_length=1), OneOrMany]


class BaselineRun(ConfigModel):
    """An earlier output directory as the baseline. Its rows are not needed."""

    run: Name = Field(description="The output directory.")
    dataset: Name | None = optional_field("Which of its datasets to compare with, if it has several.")


class Uncertainty(ConfigModel):
    """Intervals."""

    confidence: Confidence = optional_field("The level of every interval.", 0.95)
    bootstrap: Annotated[int, Field(ge=0, le=limits.MAX_BOOTSTRAP_REPLICATES), AsCount] = optional_field(
        "Bootstrap replicates.", 0
    )
    seed: Count = optional_field("The bootstrap's seed.", 0)
    auc_interval: Annotated[Literal["effective_size", "delong"], Keyword] = optional_field(
        "The AUC's interval and tests. `delong` gives pROC's, which is too narrow in small samples.", "effective_size"
    )


class Engine(ConfigModel):
    """Where the work runs. It changes no result."""

    memory_limit: ByteSize | None = optional_field("Work in chunks to stay within this much memory, such as 2GB.")
    dask: Name | None = optional_field("A dask.distributed scheduler's address, or `local`.")

    @field_validator("memory_limit")
    @classmethod
    def _require_unit(cls, limit: ByteSize | None) -> ByteSize | None:
        if limit is not None and limit < 1000:
            raise ValueError("needs a unit, such as 2GB or 1.5GB.")
        return limit


_Baseline = Annotated[
    Annotated[Name, Tag("<name>")] | Annotated[BaselineRun, Tag("<run>")],
    Discriminator(lambda value: "<run>" if isinstance(value, dict | BaselineRun) else "<name>"),
]
_Curves = Annotated[
    Annotated[Literal["all"], Keyword, Tag("<all>")] | Annotated[int, Field(ge=10, lt=2**31), AsCount, Tag("<n>")],
    Discriminator(lambda value: "<all>" if scalars.normalize_keyword(value) == "all" else "<n>"),
]


_Features = Annotated[
    Annotated[Literal["all"], Keyword, Tag("<all>")] | Annotated[Names, Tag("<names>")],
    Discriminator(lambda value: "<all>" if scalars.normalize_keyword(value) == "all" else "<names>"),
]


class Config(ConfigModel):
    """A rocreport config."""

    title: Text | None = optional_field("The report's title.")
    as_of: Day | None = optional_field(
        "The date that decides what is known, unless `--as-of` gives one. Default: today."
    )
    datasets: dict[Name, Annotated[Dataset, AllowShorthand]] = Field(
        min_length=1, max_length=limits.MAX_DATASETS, description="Each dataset's name and its source."
    )
    columns: Columns = Field(description="Which column holds what.")
    expect: Expect = optional_field("Your own data contract.", Expect)
    fairness: Annotated[tuple[Annotated[FairnessComparison, AllowShorthand], ...], OneOrMany] = optional_field(
        "Segmentations whose rates are compared with a reference segment's.", ()
    )
    segments: Annotated[
        tuple[Segmentation, ...], Field(max_length=limits.MAX_SEGMENTATIONS, validate_default=True), OneOrMany
    ] = optional_field("Columns to break the results down by. A list inside the list crosses its columns.", ())
    windows: Annotated[Windows, AllowShorthand] | None = optional_field(
        "Break the results down by day, week, month, quarter or year."
    )
    baseline: _Baseline | None = optional_field("The dataset to compare the others with, or `{run: DIR}`.")
    features: _Features = optional_field("The model's inputs, to check for drift, or `all` columns without a role.", ())
    slice_search: bool = optional_field("Whether to search the features for slices in which the model is weak.", False)
    history: Name | None = optional_field("A directory that keeps every run's metrics and gates.")
    policy: Annotated[Policy, AllowShorthand] = optional_field("The policy, or the file that holds it.", Policy)
    custom_metrics: CustomMetrics = optional_field("Metrics of your own, as formulas over other metrics.", dict)
    uncertainty: Uncertainty = optional_field("Intervals and the bootstrap.", Uncertainty)
    extra_metrics: Annotated[tuple[Name, ...], OneOrMany] = optional_field(
        "Costly metrics to compute for every group, such as `calibration_slope`.", ()
    )
    curves: _Curves | None = optional_field("The most points of each group's curve, or `all`. Default: up to 1,000.")
    report: ReportConfig = optional_field("What to write beside the tables, and how it looks.", ReportConfig)
    notify: Annotated[Notify, AllowShorthand] | None = optional_field("Where and when to send the summary.")
    privacy: Privacy | None = optional_field("Hide small groups in every output, not only in the report.")
    engine: Engine = optional_field("Where the work runs.", Engine)

    _source_map: SourceMap = PrivateAttr(default_factory=SourceMap)

    @field_validator("segments")
    @classmethod
    def _add_fairness_segments(
        cls, segments: tuple[Segmentation, ...], info: ValidationInfo
    ) -> tuple[Segmentation, ...]:
        """Append the segmentations that only `fairness` names. That field precedes `segments`, so it is validated."""
        listed = {",".join(part.column for part in parts) for parts in segments}
        added = {
            item.segmentation: item.segment_by
            for item in info.data.get("fairness", ())
            if item.segmentation not in listed
        }
        return (*segments, *(tuple(SegmentColumn(column=column) for column in columns) for columns in added.values()))

    @classmethod
    def from_values(cls, values: Any, source_map: SourceMap) -> Config:
        config = cls.model_validate(values)
        config._source_map = source_map
        return config

    @property
    def source_map(self) -> SourceMap:
        return self._source_map

    @property
    def directory(self) -> Path:
        """The directory that the config's paths are relative to."""
        return self._source_map.config_directory

    @property
    def files(self) -> tuple[Path, ...]:
        """The config file and, if it has one, the policy file."""
        return tuple(self._source_map.file_hashes)

    def locate_key(self, *key_path: str | int) -> str:
        """Return the prefix of an error about a key: `config.yaml:12: policy.gates.0.metric`."""
        return self._source_map.format_location(key_path)

    def resolve_columns(self, source: Dataset) -> Columns:
        """Return `columns` with the overrides of the dataset `source` applied."""
        if (overrides := source.columns) is None:
            return self.columns
        return self.columns.model_copy(update={key: getattr(overrides, key) for key in overrides.model_fields_set})

    @property
    def segmentations(self) -> dict[str, tuple[SegmentColumn, ...]]:
        """Each segmentation under its `segment_by` key."""
        return {",".join(part.column for part in parts): parts for parts in self.segments}

    @property
    def sources(self) -> Iterator[tuple[KeyPath, Source]]:
        """The datasets and their label sources, each with its key path."""
        for name, dataset in self.datasets.items():
            yield ("datasets", name), dataset
            if dataset.labels:
                yield ("datasets", name, "labels"), dataset.labels
