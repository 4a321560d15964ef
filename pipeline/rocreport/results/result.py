"""The frozen result of a run."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from rocreport.config import Config
from rocreport.results.digest import compute_digest, compute_presentation_hash
from rocreport.results.schemas import SCHEMAS
from rocreport.results.summary import Finding, Summary, Verdict


@dataclass(frozen=True, repr=False, eq=False)
class AnalysisResult:
    """The config, the summary and every table of one run. A table that does not apply is empty."""

    config: Config
    summary: Summary
    metrics: pl.DataFrame
    curves: pl.DataFrame
    gates: pl.DataFrame
    calibration: pl.DataFrame
    gains: pl.DataFrame
    decision_curve: pl.DataFrame
    deciles: pl.DataFrame
    drift: pl.DataFrame
    histogram: pl.DataFrame
    tradeoff: pl.DataFrame
    projection: pl.DataFrame
    confusion: pl.DataFrame
    folds: pl.DataFrame
    mistakes: pl.DataFrame
    feature_bins: pl.DataFrame
    feature_drift: pl.DataFrame
    attribution: pl.DataFrame
    slices: pl.DataFrame
    estimates: pl.DataFrame
    label_delays: pl.DataFrame
    trend: pl.DataFrame
    health: pl.DataFrame
    daily_counts: pl.DataFrame
    fixed_digest: str | None = None
    """Replaces the computed digest in a view of a run: one migrated from an earlier format, or with segments hidden."""

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.summary.findings

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: getattr(self, name) for name in SCHEMAS}

    @cached_property
    def digest(self) -> str:
        """The SHA-256 that a signature refers to. It is the same in any language, template or format."""
        return self.fixed_digest or compute_digest(self.config, self.summary, self.tables)

    @cached_property
    def presentation_hash(self) -> str:
        """The SHA-256 of the comments and templates, which the digest does not cover."""
        return compute_presentation_hash(self.config)

    def __repr__(self) -> str:
        return f"<rocreport.Result: {self.verdict}, {self.metrics.height:,} metrics, {len(self.findings)} findings>"
