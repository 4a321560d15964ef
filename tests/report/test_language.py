"""The catalogs are complete, and a Japanese report has no English left in it."""

import re
from string import Formatter

import pytest
from babel.messages.pofile import read_po

from rocreport.messages import Message
from rocreport.report.i18n import LOCALE_DIRECTORY, translate_message, translate_reason, use_locale
from scripts.update_translations import extract_messages
from tests.report import cases
from tests.report.pages import render_page

NAMES = """
    ROC AUC AP TP FP FN TN KS PSI ECE PR TPR FPR NPV DeLong Wilson Holm Jeffreys McClish Hand Till SHA UTC pt rocreport
    verify recompute
    current dev test region east west north challenger class day Churn Retention Validator Spiegelhalter
"""
"""Abbreviations, people's names, commands, and the names in the cases' own data."""


def list_fields(text):
    """Unnamed fields count by position, so that a translation may reorder them."""
    names = [name for _text, name, _spec, _conversion in Formatter().parse(text) if name is not None]
    return {name or str(index) for index, name in enumerate(names)}


@pytest.mark.parametrize("file", sorted(LOCALE_DIRECTORY.glob("*.po")), ids=lambda file: file.stem)
def test_every_message_has_a_translation_with_the_same_fields(file):
    with file.open("rb") as stream:
        translations = {message.id: message.string for message in read_po(stream) if message.id}
    expected = {message.id for message in extract_messages() if message.id}
    assert expected == {english for english, text in translations.items() if any(text)}, "run `make messages`"
    for english, text in translations.items():
        english, text = (form if isinstance(form, str) else form[-1] for form in (english, text))
        assert list_fields(english) == list_fields(text), english


@pytest.mark.parametrize(
    "case",
    [
        cases.make_one_class_result,
        cases.make_ungated_result,
        cases.make_comparison_result,
        cases.make_monitoring_result,
        cases.make_twelve_class_result,
    ],
)
def test_a_japanese_report_is_japanese_throughout(case):
    result = cases.apply_overrides(case(), "report.language=ja")
    text = re.sub(r"[0-9a-f]{64}|\[\w+\]", "", render_page(result).text)  # Hashes and finding codes.
    for user_text in ["Picks whom to call", "First line", "Second line", "Head of risk", "Retraining is planned"]:
        text = text.replace(user_text, "")
    text = re.sub(r"[a-z_]+\.(parquet|csv|json)|[a-z]+(_[a-z]+)+( over \w+)?", "", text, flags=re.ASCII)
    assert sorted(set(re.findall("[A-Za-z]{2,}", text)) - set(NAMES.split())) == []


def test_japanese_uses_the_fields_own_terms():
    text = render_page(cases.apply_overrides(cases.make_six_row_result(), "report.language=ja")).text
    for term in ["しきい値", "陽性率", "真陽性率", "偽陽性率", "適合率", "再現率", "混同行列"]:
        assert term in text


def test_a_message_is_translated_by_its_code_and_parameters():
    message = Message("some_classes", {"used": 2, "total": 3})
    with use_locale("ja"):
        assert translate_message(message) == "3クラス中2クラスで算出"
    assert translate_message(message) == "over 2 of 3 classes"


def test_a_code_from_another_release_falls_back_to_its_stored_english():
    with use_locale("ja"):
        assert translate_reason("a newer reason", "newer_code", None) == "a newer reason"
