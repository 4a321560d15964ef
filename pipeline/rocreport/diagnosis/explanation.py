"""The "Why" of a failed check: evidence from the diagnosis tables, with no claim of a cause.

It is derived from the tables at display time, so that it never names a segment whose rows were suppressed.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from rocreport.messages import Message, Parameter, define_message
from rocreport.results.group_keys import IS_OVERALL, OVERALL, format_segment, list_segment_columns
from rocreport.results.result import AnalysisResult

_CHANGE = define_message("why_change", "the overall change in {metric} ({change})")
_OVERALL_PSI = define_message("why_overall_psi", "the overall PSI ({change})")
_POINTS = define_message("why_points", "{difference} pp")
_MIX = define_message(
    "why_mix",
    "The mix of {segmentation} accounts for {mix} of {subject}: "
    "{segment} went from {baseline_share:.1%} to {share:.1%} of the {units}.",
)
_ROWS = define_message("why_rows", "rows")
_UNITS = {"tpr": define_message("why_positives", "positives"), "fpr": define_message("why_negatives", "negatives")}
_SEGMENTS = define_message(
    "why_segments", "Of {subject}, {performance} arises within {segments}, and {mix} from the mix of segments."
)
_SPREAD = define_message("why_spread", "No one segment stands out in {subject}; {mix} arises from the mix of segments.")
_NO_WORSE = define_message("why_no_worse", "Overall, {metric} is no worse than in the baseline ({change}).")
_FEATURES = define_message("why_features", "Features that moved: {features}.")
_SEGMENT_FEATURES = define_message("why_segment_features", "Features that moved in {segment}: {features}.")
_FEATURE_PSI = define_message("why_feature_psi", "{feature} (PSI {psi:.2f})")
_FEATURE_MISSING = define_message("why_feature_missing", "{feature} ({rate:.0%} missing, was {baseline_rate:.0%})")
_FEATURE_UNSEEN = define_message("why_feature_unseen", "{feature} ({rate:.0%} new values)")
_MORE_FEATURES = define_message("why_more_features", "{count} more")
_SLICE = define_message("why_slice", "Where {condition}, AUC is {auc:.3f} and the scores predict {expected:.3f}.")
NO_EVIDENCE = define_message(
    "why_no_evidence", "The segments and features that were examined show nothing that explains it."
)

METRIC_LABELS = {
    "roc_auc": define_message("why_roc_auc", "AUC"),
    "average_precision": define_message("why_average_precision", "average precision"),
    "tpr": define_message("why_tpr", "TPR"),
    "fpr": define_message("why_fpr", "FPR"),
    "precision": define_message("why_precision", "precision"),
    "positive_rate": define_message("why_positive_rate", "the positive rate"),
    "flag_rate": define_message("why_flag_rate", "the flag rate"),
}
_COMPLEMENTS = {"fnr": "tpr", "specificity": "fpr"}
_RANKING_METRIC_PREFIXES = ("roc_auc", "gini", "ks", "average_precision", "pr_auc", "partial_auc", "tpr_at_fpr_limit")

_MIN_Z = 3.0
_MIN_FRACTION = 0.25
"""The part of a change that the mix or a segment must account for to be named."""
_MIN_CONCENTRATION = 1.5
"""A segment is named if its part of the change is at least this many times its share of the rows."""
_MAX_SEGMENTS, _MAX_FEATURES = 2, 3
_MATERIAL_RATE = 0.05


def find_attributed_metric(gated_metric: str) -> tuple[str | None, int]:
    """Return the metric in `attribution` that stands for `gated_metric`, if any, and the sign of their relation."""
    name = gated_metric.removesuffix("_change")
    if name in _COMPLEMENTS:
        return _COMPLEMENTS[name], -1
    if name.startswith(_RANKING_METRIC_PREFIXES):
        return "roc_auc", 1
    return name if name in (*METRIC_LABELS, "psi") else None, 1


def _format_change(metric: str, change: float) -> Parameter:
    """Format a difference of `metric`. Rates are in percentage points."""
    is_rate = metric not in ("roc_auc", "psi")
    decimals = 3 if not is_rate else 1 if abs(change) >= 0.01 else 2
    text = f"{change * 100 if is_rate else change:{'' if metric == 'psi' else '+'}z.{decimals}f}".replace("-", "−")
    return _POINTS.with_params(difference=text) if is_rate else text


@dataclass(frozen=True)
class _Explainer:
    result: AnalysisResult
    check: Mapping[str, Any]
    shorten: Callable[[str], str]

    def _filter_window(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(pl.col("window").eq_missing(self.check["window"]), dataset=self.check["dataset"])

    def _filter_score(self, table: pl.DataFrame) -> pl.DataFrame:
        is_class = pl.col("class").eq_missing(self.check["class"])
        return self._filter_window(table).filter(is_class, model=self.check["model"])

    def _format_segment(self, segment_by: str, segment: str) -> str:
        return self.shorten(format_segment(self.result.config, segment_by, segment))

    def _explain_mix(self, rows: pl.DataFrame, metric: str, subject: Message) -> Message | None:
        """Name the segmentation whose mix explains the most, if a share moved by more than chance."""
        count_metric = {"tpr": "positives", "fpr": "negatives", "psi": "scored_rows", "flag_rate": "scored_rows"}.get(
            metric, "rows"
        )
        row_counts = self._filter_score(self.result.metrics).filter(IS_OVERALL, metric=count_metric)["value"]
        share, baseline_share = pl.col("share"), pl.col("baseline_share")
        pooled_share = (share + baseline_share) / 2
        share_error = (2 * pooled_share * (1 - pooled_share) / max(row_counts.sum(), 1)).sqrt()
        moved = rows.filter(
            pl.col("mix_fraction") >= _MIN_FRACTION, (share - baseline_share).abs() > _MIN_Z * share_error
        )
        if moved.is_empty():
            return None
        # A crossing explains as much as any of its columns, so a near tie goes to the simpler segmentation.
        best = moved.filter(
            pl.col("mix_fraction").clip(upper_bound=1) >= 0.9 * pl.col("mix_fraction").max().clip(upper_bound=1)
        )
        row = best.sort("segment_count", baseline_share - share, maintain_order=True).row(0, named=True)
        return _MIX.with_params(
            segmentation=self.shorten(" × ".join(list_segment_columns(self.result.config, row["segment_by"]))),
            mix=_format_change(metric, row["total_mix"]),
            subject=subject,
            segment=self._format_segment(row["segment_by"], row["segment"]),
            baseline_share=row["baseline_share"],
            share=row["share"],
            units=_UNITS.get(metric, _ROWS),
        )

    def _find_carriers(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the failed segment, or else the most concentrated segments, if their performance changed."""
        fraction = pl.col("performance") / pl.col("change")
        rows = rows.filter(pl.col("performance").abs() > _MIN_Z * pl.col("standard_error"), fraction >= _MIN_FRACTION)
        if self.check["segment_by"] != OVERALL:
            return rows.filter(segment_by=self.check["segment_by"], segment=self.check["segment"])
        rows = rows.filter(fraction >= (_MIN_CONCENTRATION * pl.col("baseline_share")).clip(upper_bound=0.9))
        rows = rows.filter(pl.col("baseline_share") < 0.9).with_columns(excess=fraction - pl.col("baseline_share"))
        rows = (
            rows.sort("excess", descending=True, maintain_order=True)
            .group_by("segment_by", maintain_order=True)
            .head(_MAX_SEGMENTS)
        )
        best_segmentation = pl.col("segment_by").get(pl.col("excess").sum().over("segment_by").arg_max())
        return rows.filter(pl.col("segment_by") == best_segmentation) if rows.height else rows

    def explain_change(self, metric: str, adverse_sign: int) -> tuple[list[Message], tuple[str, str] | None]:
        """Return the sentences on the attribution of `metric`, and the keys of the segment that carries the most."""
        rows = self._filter_score(self.result.attribution).filter(metric=metric)
        if rows.is_empty():
            return [], None
        rows = rows.with_columns(
            change=(pl.col("mix") + pl.col("performance")).sum().over("segment_by"),
            total_mix=pl.col("mix").sum().over("segment_by"),
            total_error=(pl.col("standard_error") ** 2).sum().over("segment_by").sqrt(),
            segment_count=pl.len().over("segment_by"),
        ).with_columns(mix_fraction=pl.col("total_mix") / pl.col("change"))
        # A segmentation with suppressed rows no longer adds up, so the change is read from the most complete one.
        complete = rows.filter((pl.col("share").sum().over("segment_by") - 1).abs() < 1e-6)
        first = (complete if complete.height else rows).row(0, named=True)
        change = _format_change(metric, first["change"])
        is_overall_check = self.check["segment_by"] == OVERALL
        if first["change"] * adverse_sign <= 0:
            no_worse = [_NO_WORSE.with_params(metric=METRIC_LABELS[metric], change=change)] if metric != "psi" else []
            return no_worse if is_overall_check else [], None
        subject = _CHANGE.with_params(metric=METRIC_LABELS[metric]) if metric != "psi" else _OVERALL_PSI
        subject = subject.with_params(change=change)
        mix_sentence = self._explain_mix(rows, metric, subject)
        sentences = [mix_sentence] if mix_sentence else []
        carriers = self._find_carriers(rows)
        is_mostly_mix = mix_sentence is not None and rows.select(pl.max("mix_fraction")).item() > 1 - _MIN_FRACTION
        if carriers.height and not is_mostly_mix:
            keys = carriers.select("segment_by", "segment").rows()
            sentences.append(
                _SEGMENTS.with_params(
                    subject=subject,
                    performance=_format_change(metric, float(carriers["performance"].sum())),
                    segments=[self._format_segment(*key) for key in keys],
                    mix=_format_change(metric, carriers["total_mix"][0]),
                )
            )
            return sentences, keys[0]
        if (
            not sentences
            and is_overall_check
            and abs(first["change"] - first["total_mix"]) > _MIN_Z * first["total_error"]
        ):
            sentences.append(_SPREAD.with_params(subject=subject, mix=_format_change(metric, first["total_mix"])))
        return sentences, None

    def _describe_feature(self, row: Mapping[str, Any]) -> Message:
        feature = self.shorten(row["feature"])
        if abs(row["missing_rate"] - row["baseline_missing_rate"]) >= _MATERIAL_RATE:
            rates = {"rate": row["missing_rate"], "baseline_rate": row["baseline_missing_rate"]}
            return _FEATURE_MISSING.with_params(feature=feature, **rates)
        if (row["unseen_rate"] or 0) >= _MATERIAL_RATE:
            return _FEATURE_UNSEEN.with_params(feature=feature, rate=row["unseen_rate"])
        return _FEATURE_PSI.with_params(feature=feature, psi=row["psi"])

    def iter_feature_sentences(self, carrier: tuple[str, str] | None) -> Iterator[Message]:
        """Name the drifted features of `carrier` or of the check's group. Failing that, those of the worst segment."""
        drifted = self._filter_window(self.result.feature_drift).filter("drifted")
        groups = [carrier or (self.check["segment_by"], self.check["segment"])]
        if self.check["segment_by"] == OVERALL:
            groups += [(OVERALL, OVERALL), *drifted.top_k(1, by="psi").select("segment_by", "segment").rows()]
        for segment_by, segment in groups:
            rows = drifted.filter(segment_by=segment_by, segment=segment)
            if rows.height:
                features: list[Parameter] = [
                    *map(self._describe_feature, rows.head(_MAX_FEATURES).iter_rows(named=True))
                ]
                if rows.height > _MAX_FEATURES:
                    features.append(_MORE_FEATURES.with_params(count=rows.height - _MAX_FEATURES))
                sentence = _SEGMENT_FEATURES.with_params(segment=self._format_segment(segment_by, segment))
                yield (_FEATURES if segment_by == OVERALL else sentence).with_params(features=features)
                return

    def iter_slice_sentences(self) -> Iterator[Message]:
        for row in self._filter_score(self.result.slices).head(1).iter_rows(named=True):
            yield _SLICE.with_params(
                condition=self.shorten(row["condition"]), auc=row["roc_auc"], expected=row["expected_roc_auc"]
            )


def has_diagnosis(result: AnalysisResult) -> bool:
    """Return whether the run examined anything that could explain a failure."""
    return bool(result.attribution.height or result.feature_drift["psi"].count() or result.config.slice_search)


def explain_check(
    result: AnalysisResult, check: Mapping[str, Any], shorten: Callable[[str], str] = str
) -> list[Message]:
    """Return up to four sentences on `check`, which has the six keys, `metric` and `side`, as a row of `gates` does.

    The list is empty if the run has no diagnosis. `shorten` is applied to names that come from the data.
    """
    if not has_diagnosis(result) or check["metric"] is None:
        return []
    explainer = _Explainer(result, check, shorten)
    metric, relation = find_attributed_metric(check["metric"])
    sentences: list[Message] = []
    carrier = None
    if metric is not None:
        sentences, carrier = explainer.explain_change(metric, relation * (1 if check["side"] == "max" else -1))
    sentences += explainer.iter_feature_sentences(carrier)
    if metric == "roc_auc":
        sentences += explainer.iter_slice_sentences()
    was_examined = metric is not None or result.feature_drift["psi"].count() > 0
    return sentences or ([NO_EVIDENCE] if was_examined and not check["metric"].startswith("feature_") else [])
