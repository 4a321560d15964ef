"""Parsers for config scalars. The YAML parser returns strings, and each field's type selects a parser here."""

import re
from datetime import date
from decimal import Decimal
from typing import Any

from rocreport.text import normalize_text

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_DECIMAL_COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+(e[+-]?\d{1,3})?")
_GROUPED_INTEGER = re.compile(r"[+-]?[1-9]\d{0,2}(?P<separator>[,.' _])\d{3}(?P<more_groups>(?P=separator)\d{3})*")
_YEAR_FIRST_DATE = re.compile(r"(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?")


def normalize_key(text: str) -> str:
    """Return the canonical form of a key or keyword: `FPR-limit` becomes `fpr_limit`."""
    return re.sub(r"[-\s]+", "_", normalize_text(text))


def normalize_keyword(value: Any) -> Any:
    """Apply `normalize_key` to a string, and return any other value unchanged."""
    return normalize_key(value) if isinstance(value, str) else value


def parse_number(value: Any) -> Any:
    """Parse `0.05`, `5e-2`, `5%` or `0,05` as a float. A value that is not a string is left to pydantic."""
    if isinstance(value, bool):
        raise ValueError("must be a number.")
    if not isinstance(value, str):
        return value
    text = normalize_text(value).replace("\N{MINUS SIGN}", "-")
    digits = _remove_thousands_separators(text.removesuffix("%").rstrip())
    if _DECIMAL_COMMA_NUMBER.fullmatch(digits):
        digits = digits.replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(digits):
        raise ValueError("must be a number, such as 0.05 or 5%.")
    # Scaling in decimal arithmetic makes 0.7% the same float as 0.007.
    return float(Decimal(digits).scaleb(-2)) if text.endswith("%") else float(digits)


def _remove_thousands_separators(digits: str) -> str:
    """Return `digits` without grouping. `1.500` is read as a decimal, and `1,500` is rejected as ambiguous."""
    match = _GROUPED_INTEGER.fullmatch(digits)
    if match is None:
        return digits
    separator, has_one_separator = match["separator"], not match["more_groups"]
    if has_one_separator and separator == ".":
        return digits
    if has_one_separator and separator == ",":
        raise ValueError(f"could mean {digits.replace(',', '')} or {digits.replace(',', '.')}. Write one of those.")
    return digits.replace(separator, "")


def parse_integer(value: Any) -> Any:
    """Parse `100000`, `1e5`, `100,000` or `100.000` as an int. Neither separator can be a decimal mark here."""
    if isinstance(value, str):
        text = normalize_text(value)
        if match := _GROUPED_INTEGER.fullmatch(text):
            text = text.replace(match["separator"], "")
        if _PLAIN_NUMBER.fullmatch(text) and (number := Decimal(text)) == number.to_integral_value():
            return int(number)
    if isinstance(value, str | bool):
        raise ValueError("must be a whole number.")
    return value


def parse_date(value: Any) -> date:
    """Parse a date. A string must have the year first, which is the only unambiguous order."""
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, str) and (match := _YEAR_FIRST_DATE.fullmatch(normalize_text(value))):
        try:
            return date(*map(int, match.groups()))
        except ValueError:
            raise ValueError("is not a valid calendar date.") from None
    raise ValueError("must be a date with the year first, such as 2026-03-31.")


def format_boolean(value: Any) -> Any:
    """Convert Python's `True` and `False` to the labels `true` and `false`, and return any other value unchanged."""
    return str(value).lower() if isinstance(value, bool) else value
