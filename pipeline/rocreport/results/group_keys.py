"""The keys that identify a group in the output tables."""

import csv
import io
import re
from collections.abc import Sequence

import polars as pl

from rocreport.config import Config

OVERALL = "overall"
IS_OVERALL = pl.col("segment_by") == OVERALL
"""Selects the rows of all segments together, in any window."""
IS_WHOLE_DATASET = IS_OVERALL & pl.col("window").is_null()
"""Selects the rows of all segments and all windows together."""

_MAX_KEY_LENGTH = 100_000
"""Below the field size limit of the csv module."""
_RANGE = re.compile(r"(<|>=)-?\d")


def parse_segment_key(segment: str) -> list[str]:
    """Return the column values in `segment`, which is one CSV record."""
    return next(csv.reader([segment[:_MAX_KEY_LENGTH]]), None) or [segment]


def encode_segment_key(values: Sequence[str]) -> str:
    """Return the `segment` key of the column values `values`."""
    record = io.StringIO()
    csv.writer(record).writerow(values)
    return record.getvalue().removesuffix("\r\n")


def list_segment_columns(config: Config, segment_by: str) -> list[str]:
    """Return the columns of a segmentation. A column name may contain a comma, so `segment_by` is never split."""
    return [part.column for part in config.segmentations.get(segment_by, ())] or [segment_by]


def format_segment_condition(columns: Sequence[str], values: Sequence[str]) -> str:
    """Return a condition such as `region = east, age <25`. An open range includes its operator."""
    return ", ".join(
        f"{column} {value}" if _RANGE.match(value) else f"{column} = {value}"
        for column, value in zip(columns, values, strict=False)
    )


def format_segment(config: Config, segment_by: str, segment: str) -> str:
    """Return the condition that the keys `segment_by` and `segment` stand for."""
    return format_segment_condition(list_segment_columns(config, segment_by), parse_segment_key(segment))
