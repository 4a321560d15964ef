"""Messages survive serialization, and the digest depends on their codes but not on their English."""

from dataclasses import replace

import polars as pl
import pytest

from rocreport import messages
from rocreport.messages import Message, define_message
from tests.builders import SET_B, evaluate_frame, make_frame


@pytest.fixture
def template_registry(monkeypatch):
    monkeypatch.setattr(messages, "TEMPLATES", dict(messages.TEMPLATES))
    return messages.TEMPLATES


@pytest.mark.usefixtures("template_registry")
def test_nested_parameters_are_formatted_translated_and_serialized():
    inner = define_message("example_inner", "all rows")
    message = define_message("example", "{count:,} in {groups}").with_params(count=1200, groups=[inner, 'a "{b}"'])
    assert message.format_text() == '1,200 in all rows; a "{b}"'
    assert message.format_text(lambda template: template.replace("all", "ALL")) == '1,200 in ALL rows; a "{b}"'
    assert Message.decode(message.encode()) == message


def test_an_expression_encodes_one_message_for_each_row():
    expression = Message("example", {"unit": "rows"}).to_expr(name=pl.col("name"))
    encoded = pl.DataFrame({"name": ['a"', "大阪"]}).select(expression).to_series()
    assert [Message.decode(text).params for text in encoded] == [{"unit": "rows", "name": n} for n in ('a"', "大阪")]


@pytest.mark.usefixtures("template_registry")
def test_a_code_has_one_template():
    define_message("example", "first")
    with pytest.raises(ValueError, match="already defined"):
        define_message("example", "second")


def test_rewording_changes_no_digest(template_registry):
    def evaluate_example():
        return evaluate_frame(make_frame(*SET_B), gates=[{"metric": "roc_auc", "min": 0.9}])

    original = evaluate_example()
    template_registry.update({code: f"Reworded: {template}" for code, template in template_registry.items()})
    reworded = evaluate_example()
    assert reworded.gates["reason"][0].startswith("Reworded")
    assert reworded.findings[0].message.startswith("Reworded")
    assert reworded.digest == original.digest
    assert replace(original, gates=original.gates.with_columns(reason_code=pl.lit("other"))).digest != original.digest
