import polars as pl
import pytest

from rocreport.diagnosis.explanation import NO_EVIDENCE, explain_check
from tests.diagnosis.support import compute_auc, make_rows, run_frames, shuffle_labels

THRESHOLD = {"threshold": 0.3}
IS_FLAGGED, IS_POSITIVE = pl.col("s") >= 0.3, pl.col("y") == 1


def sum_parts(result, **keys):
    totals = result.attribution.filter(**keys).group_by("metric").agg(pl.sum("mix", "performance"))
    return {metric: (mix, performance) for metric, mix, performance in totals.iter_rows()}


def compute_metrics(rows):
    def compute_rate(hits, trials):
        return rows.select((pl.col("w") * (hits & trials)).sum() / (pl.col("w") * trials).sum()).item()

    return {
        "roc_auc": compute_auc(rows["y"], rows["s"], rows["w"]),
        "tpr": compute_rate(IS_FLAGGED, IS_POSITIVE),
        "fpr": compute_rate(IS_FLAGGED, ~IS_POSITIVE),
        "precision": compute_rate(IS_POSITIVE, IS_FLAGGED),
        "positive_rate": compute_rate(IS_POSITIVE, pl.lit(True)),
        "flag_rate": compute_rate(IS_FLAGGED, pl.lit(True)),
    }


def reweight_rows(rows, baseline, cell_columns):
    targets = baseline.group_by(cell_columns).agg(target=pl.sum("w"))
    return rows.join(targets, cell_columns).with_columns(
        w=pl.col("w") * pl.col("target") / pl.sum("w").over(cell_columns)
    )


def explain_failures(result):
    failures = result.gates.filter(outcome="fail").to_dicts()
    assert failures
    return [" ".join(message.format_text() for message in explain_check(result, check)) for check in failures]


@pytest.mark.parametrize("decimals", [1, 6])
def test_the_parts_equal_those_of_explicitly_reweighted_rows(decimals):
    then, now = make_rows(1500, 0, decimals=decimals), make_rows(4000, 1, (0.2, 0.3, 0.5), decimals)
    columns = {"weight": "w", "time": "t"}
    result = run_frames({"then": then, "now": now}, segments="g", windows="quarter", columns=columns, policy=THRESHOLD)
    for window, rows in [(None, now), ("2026-Q2", now.filter(pl.col("t").dt.quarter() == 2))]:
        totals = result.attribution.filter(pl.col("window").eq_missing(window)).group_by("metric")
        parts = {metric: values for metric, *values in totals.agg(pl.sum("mix", "performance")).iter_rows()}
        by_row, by_class = (compute_metrics(reweight_rows(rows, then, cells)) for cells in (["g"], ["g", "y"]))
        current, baseline = compute_metrics(rows), compute_metrics(then)
        for metric, value in current.items():
            reweighted = (by_class if metric in ("roc_auc", "tpr", "fpr") else by_row)[metric]
            assert parts[metric] == pytest.approx([value - reweighted, reweighted - baseline[metric]], abs=1e-12)


def test_repeating_one_segments_rows_is_all_mix():
    then = make_rows(3000, 0)
    now = pl.concat([then, *[then.filter(g="b")] * 2])
    table = run_frames({"then": then, "now": now}, segments="g", policy=THRESHOLD).attribution
    assert table["metric"].n_unique() == 7
    assert table.filter(pl.col("metric") != "psi")["performance"].abs().max() < 1e-12
    assert table.filter(metric="psi")["performance"].abs().max() < 1e-4
    assert table.filter(metric="flag_rate")["mix"].sum() != 0


def test_only_the_changed_segment_has_a_performance_part():
    then = make_rows(6000, 0)
    gates = [{"metric": "roc_auc_change", "min": -0.01}]
    now = shuffle_labels(then, pl.col("g") == "c").with_columns(
        amount=pl.col("amount") * (1 + 99 * (pl.col("g") == "c"))
    )
    result = run_frames(
        {"then": then, "now": now}, segments=["region", "g"], features="amount", policy={"gates": gates}
    )
    performance = result.attribution.filter(segment_by="g", metric="roc_auc")["performance"].to_list()
    assert performance[:2] == pytest.approx([0, 0], abs=1e-12)
    assert performance[2] < -0.02
    (text,) = explain_failures(result)
    assert (
        "arises within g = c, and +0.000 from the mix of segments. Features that moved in g = c: amount (PSI " in text
    )


def test_new_and_vanished_segments_are_mix_and_the_parts_still_add_up():
    then = make_rows(3000, 0)
    now = then.with_columns(pl.col("g").replace({"c": "new"})).filter((pl.col("g") != "new") | (pl.col("s") > 0.2))
    result = run_frames({"then": then, "now": now}, segments="g", policy=THRESHOLD)
    assert result.attribution.filter(metric="tpr")["segment"].to_list() == ["a", "b", "new", "c"]
    parts = sum_parts(result, segment_by="g")
    current, baseline = (compute_metrics(rows.with_columns(w=1)) for rows in (now, then))
    for metric, value in current.items():
        assert parts[metric] == pytest.approx((value - baseline[metric], 0), abs=1e-12)


def test_a_shift_of_the_channel_mix_explains_the_psi_of_the_regions():
    frames = {"then": make_rows(8000, 0, (0.8, 0.1, 0.1)), "now": make_rows(8000, 1, (0.1, 0.1, 0.8))}
    gates = [{"metric": "psi", "max": 0.1, "over": "segments"}]
    result = run_frames(frames, segments=["region", "g"], policy={"gates": gates})
    assert set(result.gates.filter(outcome="fail")["segment_by"]) == {"region"}
    for text in explain_failures(result):
        assert text.startswith("The mix of g accounts for")
        assert "g = c went from" in text
        assert "region" not in text


def test_a_failure_without_evidence_says_so():
    frames = {"then": make_rows(3000, 1), "now": make_rows(3000, 0)}
    gates = [{"metric": "brier", "max": 0.01}]
    result = run_frames(frames, segments="g", features="amount", policy={"gates": gates})
    assert explain_failures(result) == [NO_EVIDENCE.format_text()]
    assert explain_failures(run_frames({"now": frames["now"]}, policy={"gates": gates})) == [""]
