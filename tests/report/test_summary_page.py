"""Page 1 and the sign-off: what they state about the scope of a run."""

from dataclasses import replace

import polars as pl

from tests.report import cases
from tests.report.pages import render_page


def test_every_filter_and_the_excluded_share_are_named():
    frame = cases.make_scored_frame(600, list("abcdef")).with_columns(kind=pl.lit("retail"))
    datasets = {
        "dev": {"where": {"kind": "retail"}},
        "live": {"where": {"region": ["a", "b", "c"], "kind": "retail"}},
    }
    page = render_page(cases.evaluate_frame({"dev": frame[1:], "live": frame}, datasets=datasets, baseline="dev"))
    assert "Filter region = a, b, c (live); kind = retail Rows" in page.sections["front"]
    assert "Rows evaluated 300 300 left out (50.0% of those read)" in page.sections["front"]
    assert "Filter region = a, b, c (live); kind = retail" in page.sections["provenance"]


def test_a_long_filter_is_continued_in_the_provenance():
    names = [f"region {index}" for index in range(40)]
    result = cases.evaluate_frame(
        cases.make_scored_frame(200, names), datasets={"current": {"where": {"region": names}}}
    )
    page = render_page(result)
    assert "… See Provenance." in page.sections["front"]
    assert ", ".join(names) in page.sections["provenance"]


def test_the_first_paragraph_of_the_comments_is_the_conclusion():
    def render_front(comments):
        return render_page(cases.evaluate_frame(cases.make_scored_frame(20), report={"comments": comments})).sections[
            "front"
        ]

    assert "Reviewer's conclusion: Fit for use. What" in render_front("Fit for\nuse.\n")
    assert "conclusion: Fit for use. Continued under The model." in render_front("Fit for use.\n\nDetails follow.")
    assert "… Continued under The model." in render_front("word " * 100)
    assert "conclusion" not in render_page(cases.make_six_row_result()).sections["front"]


def test_the_sign_off_restates_the_model_its_version_and_the_verdict():
    sign_off = render_page(cases.make_comparison_result()).sections["sign_off"]
    assert "Model Churn · Version 2.1 As-of date 2026-07-15 Verdict Failed. The model does not meet" in sign_off


def test_the_sign_off_prints_the_presentation_hash_beside_the_digest():
    result = cases.make_comparison_result()
    expected = f"{result.digest} Hash of the comments and templates (SHA-256) {result.presentation_hash}"
    assert expected in render_page(result).sections["sign_off"]


def test_a_baseline_run_is_named_with_its_digest():
    result = cases.make_comparison_result()
    page = render_page(replace(result, summary=result.summary.model_copy(update={"baseline_digest": "ab" * 32})))
    assert f"Baseline dev Digest {'ab' * 8} " in page.sections["front"]
    assert f"Digest of the baseline {'ab' * 32}" in page.sections["provenance"]


def test_the_independent_unit_is_stated():
    frame = cases.make_scored_frame(200).with_columns(customer=pl.int_range(200) // 4)
    clustered = render_page(cases.evaluate_frame(frame, columns={"label": "y", "score": "p", "cluster": "customer"}))
    assert "95% confidence Rows are taken as independent" in render_page(cases.evaluate_frame(frame)).sections["front"]
    assert "95% confidence Rows are clustered by “customer”" in clustered.sections["front"]
    assert "takes rows as independent" not in clustered.text
