"""The `reason` columns of the output tables."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from rocreport.messages import Message
from rocreport.results.schemas import REASON_COLUMNS


def expand_reasons(table: pl.DataFrame) -> pl.DataFrame:
    """Replace the encoded messages in `reason` with their English, and add `reason_code` and `reason_params`."""

    def decode_reason(encoded: str) -> tuple[Message, str]:
        message = Message.decode(encoded)
        return message, message.format_text()

    return attach_reasons(table, decode_reason)


def attach_reasons(table: pl.DataFrame, parse_reason: Callable[[str], tuple[Message, str]]) -> pl.DataFrame:
    """Set the three reason columns. `parse_reason` maps each distinct `reason` to a message and its English."""
    distinct_values = table["reason"].drop_nulls().unique()
    parsed = [parse_reason(value) for value in distinct_values]
    columns: dict[str, list[str | None]] = {
        "reason": [english for _, english in parsed],
        "reason_code": [message.code for message, _ in parsed],
        "reason_params": [_encode_params(message) for message, _ in parsed],
    }
    indices = table["reason"].cast(pl.Enum(distinct_values)).to_physical()
    return table.with_columns(pl.Series(name, values, pl.String).gather(indices) for name, values in columns.items())


def get_reason(row: Mapping[str, Any]) -> Message | None:
    """Return the message in the reason columns of one table row."""
    code, params = (row[name] for name in REASON_COLUMNS)
    return None if code is None else Message.from_json(code, params)


def _encode_params(message: Message) -> str | None:
    return json.dumps(message.to_json()["params"], ensure_ascii=False, sort_keys=True) if message.params else None
