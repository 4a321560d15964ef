"""Each scalar is parsed by its field's type, in every accepted format."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest

from rocreport import ConfigError, config


@pytest.mark.parametrize("label", ["yes", "NO", "010", "1.10", "off", "1e3", "2026-01-01", "0x1F", "12:30", "True"])
def test_a_label_stays_as_written(load_yaml, minimal_config, label):
    assert load_yaml(text=minimal_config.replace("yes", label)).policy.positive_class == label


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        ("1e-3", 1 / 1000),
        ("1E-3", 1 / 1000),
        (".05", 0.05),
        ("5%", 0.05),
        ("5 %", 0.05),
        ("５％", 0.05),
        ("0.7%", 0.007),
        ("0,05", 0.05),
        ("0,050", 0.05),
        ("2,5%", 0.025),
        ("'0.05'", 0.05),
    ],
)
@pytest.mark.parametrize("policy", ["{{fpr_limit: {}, positive_class: a}}", "\n  positive_class: a\n  fpr_limit: {}"])
def test_number_formats(load_yaml, minimal_config, policy, literal, value):
    text = minimal_config[: minimal_config.index("policy")] + "policy: " + policy.format(literal)
    assert load_yaml(text=text).policy.fpr_limit == value


@pytest.mark.parametrize("literal", ["100000", "1e5", "100,000", "100.000", "100 000", "100_000", "0100000"])
def test_integer_formats(load_yaml, minimal_config, literal):
    assert load_yaml(text=f"{minimal_config}expect: {{min_rows: {literal}}}").expect.min_rows == 100_000


def test_thousands_inside_braces(load_yaml, minimal_config):
    assert load_yaml(text=f"{minimal_config}expect: {{min_rows: 1,000,000}}").expect.min_rows == 1_000_000


def test_an_ambiguous_number_is_rejected(capture_error):
    message = "--set: policy.threshold: could mean 1500 or 1.500. Write one of those."
    assert capture_error("policy.threshold=1,500") == message


@pytest.mark.parametrize("literal", ["nan", ".inf", "inf", "1e999", "half", "0.5.1", "true"])
def test_a_threshold_is_a_finite_number(capture_error, literal):
    assert "policy.threshold: must be a" in capture_error(f"policy.threshold={literal}")


@pytest.mark.parametrize("literal", ["2026-03-31", "2026/3/31", "2026.03.31", "2026年3月31日"])
def test_dates_start_with_the_year(load_yaml, literal):
    assert load_yaml(f"as_of={literal}").as_of == date(2026, 3, 31)


@pytest.mark.parametrize("literal", ["03/04/2026", "86400", "2026-02-30"])
def test_other_dates_are_refused(capture_error, literal):
    assert capture_error(f"as_of={literal}").startswith("--set: as_of: ")


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "  \n\n").encode(),
        lambda text: f"---\n{text}...\n".encode(),
        lambda text: f"{text}---\n".encode(),
        lambda text: text.replace("policy", "Policy").replace("fpr_limit", "FPR-Limit").encode(),
    ],
)
def test_encodings_and_line_endings_give_the_same_config(load_yaml, minimal_config, encode):
    assert load_yaml(text=encode(minimal_config)).model_dump() == load_yaml().model_dump()


def test_keywords_take_any_letter_case(load_yaml):
    loaded = load_yaml(
        "columns.time=day",
        "windows={every: Month, time_zone: europe/berlin}",
        "policy.positive_scores=LOW",
        "policy.gates={metric: ROC-AUC, min: 80%, over: Segments}",
        "report.formats=HTML, Pdf",
        "curves=All",
    )
    assert (loaded.windows.every, loaded.windows.time_zone) == ("month", "Europe/Berlin")
    assert (loaded.policy.positive_scores, loaded.report.formats, loaded.curves) == ("low", ("html", "pdf"), "all")
    assert loaded.policy.gates[0].title == "roc_auc over segments"


def test_a_blank_section_is_empty_and_a_blank_scalar_is_an_error(load_yaml, capture_error, minimal_config):
    assert load_yaml(text=f"{minimal_config}expect:\nreport:\n").expect.columns == {}
    blank = "has no value. Give one, or remove the key if it is optional."
    assert capture_error(text=minimal_config.replace("0.05", "")) == f"config.yaml:5: policy.fpr_limit: {blank}"
    assert capture_error("datasets.current.where={split: }") == f"--set: datasets.current.where.split: {blank}"
    assert capture_error("datasets.current.where={split: null}") == f"--set: datasets.current.where.split: {blank}"


def test_null_unsets_a_key(load_yaml):
    assert load_yaml("policy.threshold=null").policy.threshold is None


def test_review_capacity_is_rows_or_a_share(load_yaml, capture_error):
    rule = "policy.threshold={choose_on: current, rule: max_flagged, max_flagged: %s}"
    assert [load_yaml(rule % text).policy.threshold.max_flagged for text in ("1,500", "2%")] == [1500, 0.02]
    assert "must be a whole number of rows, or a share below 100%." in capture_error(rule % "100%")


def build_from_python(**policy):
    return config.build_config(
        {"datasets": {"a": Path("a.csv")}, "columns": {"label": "y", "score": "s"}, "policy": policy}
    )


@pytest.mark.parametrize(
    ("value", "label"), [(True, "true"), (False, "false"), (np.True_, "true"), (0, "0"), (np.int8(1), "1")]
)
def test_python_labels(value, label):
    assert build_from_python(positive_class=value).policy.positive_class == label


def test_python_numbers():
    assert build_from_python(positive_class=1, threshold=np.float32(0.5)).policy.threshold == 0.5
    with pytest.raises(ConfigError, match=r"policy\.threshold: must be a number"):
        build_from_python(positive_class=1, threshold=True)


def test_an_fpr_limit_of_one_needs_its_sign(load_yaml, capture_error):
    assert capture_error("policy.fpr_limit=1") == "--set: policy.fpr_limit: could mean 1% or 100%. Write one of those."
    assert load_yaml("policy.fpr_limit=100%").policy.fpr_limit == 1


def test_indentation_and_colon_errors_in_the_policy(capture_error, minimal_config):
    config_start = minimal_config[: minimal_config.index("policy")]
    assert capture_error(text=f"{config_start}policy:\n  positive_class: a\nthreshold: 0.5\n") == (
        "config.yaml:7: threshold: belongs under `policy`. Check the indentation."
    )
    assert capture_error(text=f"{config_start}policy:\n  positive_class:a\n") == (
        "config.yaml:5: policy: needs a plain colon and a plain space after each of its keys."
    )
