"""What the report says, read back from its HTML."""

import re
from dataclasses import replace
from datetime import date
from html import unescape

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rocreport
from rocreport import report
from tests.report import cases
from tests.report.pages import Page, render_html, render_page


def test_the_first_page_holds_the_verdict_and_the_record():
    result = cases.make_six_row_result()
    front = render_page(result).sections["front"]
    lower, upper = result.metrics.filter(metric="roc_auc").select("lower", "upper").row(0)
    for text in [
        "Failed The model does not meet the policy. 1 check: 1 failed.",
        "✕ Fail All rows: FPR is 33.3%, above the maximum of 30%.",
        f"ROC AUC 0.778 rule of thumb: moderate {lower:.3f} to {upper:.3f}",
        "Positive class 1 Positive rate 50.0% Positives 3, negatives 3 Threshold 0.5 Fixed by the policy.",
        "3 TP · caught 0 FN · missed Negative 1 FP · false alarms 2 TN · cleared",
    ]:
        assert text in front


def test_a_section_without_content_is_omitted():
    always = [
        "front",
        "contents",
        "performance",
        "threshold",
        "segments",
        "data",
        "definitions",
        "provenance",
        "sign_off",
    ]
    assert list(render_page(cases.make_ungated_result()).sections) == always


def test_a_run_with_no_gates_is_not_called_a_pass():
    front = render_page(cases.make_ungated_result()).sections["front"]
    assert "Not gated" in front
    assert "Pass" not in front
    assert "Low scores are positive" in front


def test_an_undefined_value_is_a_dash_with_its_reason():
    page = render_page(cases.make_one_class_result())
    assert "Undetermined The data could not decide at least one gate. This is not a pass." in page.text
    assert "ROC AUC – No positives." in page.sections["front"]
    assert "? Undetermined All rows: ROC AUC has no value. No positives." in page.sections["gates"]


def test_the_segment_table_agrees_with_counting_the_rows():
    frame = cases.make_scored_frame(900, ["a", "b", "c"])
    shown = render_page(cases.evaluate_frame(frame, segments=["region"])).get_records("By region")
    assert [row["Segment"] for row in shown] == ["a", "b", "c"]
    for row in shown:
        pairs = [(y, p >= 0.5) for y, p in frame.filter(region=row["Segment"]).select("y", "p").iter_rows()]
        tp, fp, fn = (pairs.count(kind) for kind in [(1, True), (0, True), (1, False)])
        assert [row[name] for name in ("TP", "FP", "FN")] == [str(tp), str(fp), str(fn)]
        assert row["Precision"] == f"{tp / (tp + fp):.1%}"


def test_a_printed_threshold_typed_back_in_gives_the_printed_counts():
    frame = cases.make_scored_frame(500)
    rows = render_page(cases.evaluate_frame(frame)).get_records("Other thresholds")
    assert len(rows) > 3
    for row in rows:
        flagged = frame.filter(pl.col("p") >= float(row["Threshold"]))["y"]
        assert (row["TP"], row["FP"]) == (str(flagged.sum()), str(len(flagged) - flagged.sum()))


def test_a_value_that_barely_fails_is_not_rounded_onto_its_bound():
    frame = pl.DataFrame({"y": [1, 0, 0], "p": [0.9, 0.8, 0.1], "n": [50, 30_001, 69_999]})
    front = render_page(cases.evaluate_frame(frame, columns={"label": "y", "score": "p", "count": "n"})).sections[
        "front"
    ]
    assert "FPR is 30.001%, above the maximum of 30%." in front
    assert "False positive rate 30.001%" in front
    assert "Rows evaluated 3 standing for 100,050 by their counts" in front


def test_gates_state_their_evidence_and_the_waiver_owner():
    page = render_page(cases.make_comparison_result())
    gates = page.sections["gates"]
    assert re.search(r"✕ Fail region = west: AUC change is −0\.3\d\d, below the minimum of −0\.02\.", gates)
    assert "lies wholly on that side. Chance is an unlikely cause (adjusted p < 0.001)." in gates
    assert "Waived by Head of risk until 2026-12-31." in gates
    assert [row["State"] for row in page.get_records("Waivers")] == ["In use", "Expired"]


def test_a_gate_says_when_its_metric_has_no_test():
    policy = cases.POLICY | {"gates": [{"metric": "tp", "min": 1, "over": "segments"}]}
    gates = render_page(
        cases.evaluate_frame(cases.make_scored_frame(300), segments=["region"], policy=policy)
    ).sections["gates"]
    assert "This metric has no sampling test, so it is judged on the observed value." in gates


def test_a_chosen_threshold_states_its_rule_rows_and_risk():
    result = cases.make_comparison_result()
    threshold, text = result.summary.thresholds[0], render_page(result).sections["threshold"]
    assert "Chosen on “dev” for an FPR within 5%, with 95% assurance." in text
    assert f"Positives {threshold.positives:,}, negatives {threshold.negatives:,}" in text
    assert f"Chance of breaking the limit {threshold.chance_over_limit:.1%}" in text
    assert "in-sample: these rows chose the threshold" in text


@pytest.mark.parametrize(
    ("rule", "aim"),
    [
        ({"rule": "min_tpr", "min_tpr": 0.8}, "a TPR of at least 80%"),
        ({"rule": "min_precision", "min_precision": 0.625}, "a precision of at least 62.5%"),
        ({"rule": "max_flagged", "max_flagged": 20}, "at most 20 flagged"),
        (
            {"rule": "cost", "cost": {"fp": 1, "fn": 7.5}},
            "the lowest cost, at 1 a false positive and 7.5 a false negative",
        ),
        ({"rule": "youden"}, "the widest gap between TPR and FPR (Youden)"),
        ({"rule": "f1"}, "the highest F1"),
    ],
)
def test_each_threshold_rule_is_put_in_words(rule, aim):
    policy = {"positive_class": "1", "threshold": {"choose_on": "current", **rule}}
    front = render_page(cases.evaluate_frame(cases.make_scored_frame(200), policy=policy)).sections["front"]
    assert f"Chosen on “current” for {aim}. These rows chose it, so the results are in-sample." in front


def test_models_are_ranked_against_the_champion_and_across_folds():
    page = render_page(cases.make_comparison_result())
    assert [(row["Model"], row["Rank"]) for row in page.get_records("Ranking by AUC · test")] == [
        ("challenger", "1"),
        ("p a", "2"),
    ]
    assert "“challenger” cannot be told apart from the champion" in page.sections["comparison"]
    assert [row["Fold"] for row in page.get_records("AUC in each fold · test")][4:6] == ["4", "Mean AUC of the folds"]


def test_the_organisations_part_and_the_digest():
    result = cases.make_comparison_result()
    page = render_page(result)
    assert "Churn Version 2.1 · Owner: Retention" in page.sections["front"]
    assert "Picks whom to call. Reviewer's comments First line. Second line." in page.sections["about"]
    assert f"{result.presentation_hash} Validator Full name Signature Date Head of risk" in page.sections["sign_off"]
    assert "Confusion matrix (weighted)" in page.sections["front"]


def test_trends_keep_an_empty_window_and_mark_breaches_with_signs():
    page = render_page(cases.make_monitoring_result())
    march = page.get_records("Each window")[2]
    assert (march["Window"], march["Rows"], march["AUC"]) == ("2026-03", "0", "– a")
    north = page.get_records("ROC AUC by segment and window")[0]
    assert (north["Segment"], north["2026-02"][0], north["2026-03"]) == ("region = north", "✕", "–")
    assert "By run Each point is one run" in page.sections["trends"]


def test_the_confusion_matrix_of_classes_is_the_tables():
    result = cases.make_three_class_result()
    counts = result.confusion.filter(segment_by="overall", actual="class 1")["rows"]
    assert [cell.split()[0] for cell in render_page(result).tables["Confusion matrix"][2][1:]] == [
        f"{n:.0f}" for n in counts
    ]


def test_data_with_no_labels_yet_reports_drift_and_row_counts(tmp_path):
    page = render_page(cases.make_unlabelled_result(tmp_path))
    assert "No row has a label yet." in page.sections["front"]
    assert "Flag rate" in page.sections["front"]
    assert "reference: AUC" in page.sections["performance"]  # the only curve is not the headline's, and says so
    assert page.tables["From rows read to rows evaluated"][1:4] == [
        ["Rows read", "500", "500"],
        ["Drift and flag rate only: not mature yet", "−500", "0"],
        ["Rows evaluated", "0", "500"],
    ]


def test_2000_segments_are_capped_with_the_failing_ones_first():
    result = cases.make_many_segment_result()
    html = render_html(result)
    page = Page(html)
    rows = page.get_records("By region")
    failed = set(result.gates.filter(outcome="fail")["segment"].str.slice(1, 4))
    assert failed
    assert {row["Segment"][:4] for row in rows[: len(failed)]} == failed
    assert f"Showing {len(rows)} of 2,000. All are in segments.csv." in page.sections["segments"]
    assert "Rows evaluated 500,000" in page.sections["front"]
    assert len(html.encode()) < 500_000


def test_138_groups_are_all_listed_in_under_500_kb():
    index = pl.int_range(60_000)
    frame = cases.make_scored_frame(60_000).with_columns(
        region=index % 20, product=index // 20 % 5, channel=index // 100 % 12
    )
    html = render_html(cases.evaluate_frame(frame, segments=["region", "product", "channel", ["region", "product"]]))
    assert sum(len(rows) - 1 for title, rows in Page(html).tables.items() if re.match("By [rpc]", title)) == 137
    assert len(html.encode()) < 500_000


def test_text_from_the_data_stays_text():
    page = render_page(cases.make_special_name_result())
    assert {row["Segment"] for row in page.get_records("By region")} >= {*cases.MARKUP, cases.LONG_NAME, 'a, "b"'}
    assert "<i>T</i> {{ 6*7 }}" in page.sections["front"]
    assert "region = $a_b$" in page.sections["segments"]


def test_every_metric_that_is_shown_is_defined():
    definitions = render_page(cases.make_comparison_result()).sections["definitions"]
    assert "Population stability index" in definitions
    assert "Macro AUC" not in definitions


def test_a_result_of_a_few_metrics_shows_those():
    result = rocreport.evaluate(cases.make_scored_frame(200), label="y", score="p", positive_class=1, metrics=["brier"])
    assert f"Brier score {result.metrics['value'][0]:.3f}" in render_page(result).sections["front"]


def test_a_notebook_gets_the_report_in_a_frame():
    frame = cases.make_six_row_result()._repr_html_()
    assert Page(frame).tags == {"div", "iframe"}
    assert "The record" in frame


def test_rendering_leaves_the_digest_to_the_results_alone():
    result = cases.make_six_row_result()
    assert result.digest in render_html(cases.apply_overrides(result, "report.language=ja"))
    assert result.digest not in render_html(replace(result, metrics=result.metrics.with_columns(pl.col("value") / 2)))


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.floats(allow_nan=False, allow_infinity=False), st.text(max_size=4)),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(["en", "ja"]),
)
def test_any_scores_and_names_give_a_page_with_sound_charts(rows, language):
    frame = pl.DataFrame([(1, rows[0][1], "a"), *rows], schema=["y", "p", "region"], orient="row")
    html = render_html(cases.evaluate_frame(frame, segments=["region"], report={"language": language}))
    coordinates = re.findall(r"-?[\d.]+(?:e[-+]\d+)?|nan|inf", " ".join(re.findall(r' d="([^"]*)"', html)))
    assert all(-20 <= float(number) <= 340 for number in coordinates)
    assert not re.search(r">(None|nan)\b", html)


def test_the_problems_page_lists_each_problem_as_text():
    problems = pl.DataFrame(
        [("live", "a.csv", "<b>p</b>", "2 rows have no score", 2, "lines 3, 9", "Fill them in.")],
        schema=["dataset", "source", "column", "problem", "count", "lines", "advice"],
        orient="row",
    )
    page = Page(report.render_problems_page(problems, "en"))
    assert "1 problem in the data" in page.text
    assert page.tables["a.csv (dataset live)"][1] == [
        "<b>p</b>",
        "2 rows have no score",
        "lines 3, 9",
        "Fill them in.",
    ]
    assert "データに1件の問題があります" in report.render_problems_page(problems, "ja")
    assert "No problems in the data" in report.render_problems_page(problems.clear(), "en")


def test_a_weight_on_one_dataset_only_is_stated():
    frame = cases.make_scored_frame(200).with_columns(w=1.5)
    datasets = {"dev": {}, "live": {"columns": {"weight": "w"}}}
    page = render_page(cases.evaluate_frame({"dev": frame, "live": frame[10:]}, datasets=datasets, baseline="dev"))
    assert re.search(r"negatives [\d.]+ \(weighted\)", page.sections["front"])
    assert "Confusion matrix (weighted)" in page.sections["front"]
    assert "a weighted" in page.sections["performance"]
    assert "Sampling weights w (live)" in page.sections["provenance"]


def test_the_grid_shows_the_30_worst_segments_of_a_metric_that_is_better_when_low():
    # Segment `index` has `index` false positives among its 50 negatives in each month.
    rows = [
        (f"s{index:02}", date(2026, month, 28), int(row >= 50), 0.9 if row < index or row >= 50 else 0.1)
        for index in range(40)
        for month in (5, 6)
        for row in range(60)
    ]
    result = cases.evaluate_frame(
        pl.DataFrame(rows, schema=["g", "day", "y", "p"], orient="row"),
        columns={"label": "y", "score": "p", "time": "day"},
        segments=["g"],
        windows="month",
        policy={"positive_class": "1", "threshold": 0.5, "gates": [{"metric": "fpr", "max": 0.9, "over": "g"}]},
    )
    rows = render_page(result).get_records("FPR by segment and window")
    assert [row["Segment"] for row in rows] == [f"g = s{index}" for index in range(39, 9, -1)]


def test_a_multiclass_result_of_one_metric_is_shown_in_a_notebook():
    frame = pl.DataFrame(
        {"y": list("aabbcc"), "a": [6, 5, 1, 2, 3, 1], "b": [1, 2, 6, 5, 1, 3], "c": [3, 3, 3, 3, 6, 2]}
    )
    result = rocreport.evaluate(frame, label="y", class_scores={name: name for name in "abc"}, metrics=["roc_auc"])
    assert "Weakest class c AUC 0.500" in Page(unescape(result._repr_html_().split('srcdoc="')[1])).text


def test_a_segment_column_with_a_comma_is_not_titled_as_a_crossing():
    frame = cases.make_scored_frame(200).rename({"region": "City, State"})
    policy = cases.POLICY | {"gates": [cases.SEGMENT_GATE | {"over": ["City, State"]}]}
    page = render_page(cases.evaluate_frame(frame, segments=["City, State"], policy=policy))
    assert "By City, State" in page.tables
    assert "for each City, State" in page.sections["gates"]
    assert "City, State = east" in page.sections["segments"]
    assert "×" not in page.sections["segments"] + page.sections["gates"]


def test_a_hidden_segment_shows_dashes_with_the_reason_and_no_curve():
    frame = cases.make_scored_frame(400).with_columns(day=date(2026, 6, 30))
    frame = frame.with_columns(region=pl.when(pl.int_range(400) < 3).then(pl.lit("tiny")).otherwise("region"))
    settings = {"columns": {"label": "y", "score": "p", "time": "day"}, "segments": ["region"], "windows": "month"}
    for privacy in ({}, {"privacy": {"min_rows": 11}}):
        policy = cases.POLICY | {"gates": [cases.SEGMENT_GATE]}
        page = render_page(cases.evaluate_frame(frame, policy=policy, **settings, **privacy))
        (row,) = (row for row in page.get_records("By region") if row["Segment"] == "tiny")
        assert all(re.fullmatch("–( [a-z])?", text) for name, text in row.items() if name not in ("Segment", "Outcome"))
        assert row["Rows"] != "–"  # It has a footnote.
        assert "region = tiny" not in page.sections["segments"]
