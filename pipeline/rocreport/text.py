"""Text operations that every layer shares."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def N_(message: str) -> str:
    """Mark a label for the translation catalogs. The report translates it; tables and JSON keep the English."""
    return message


def normalize_text(text: str) -> str:
    """Return the form in which names and labels are compared: NFKC, stripped and case-folded."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return " Did you mean `x`?" for the closest of `known_names`, or "" if none is close."""
    by_normalized_name = {normalize_text(candidate): candidate for candidate in known_names}
    matches = difflib.get_close_matches(normalize_text(name), by_normalized_name, n=1)
    return f" Did you mean `{by_normalized_name[matches[0]]}`?" if matches else ""


def escape_control_characters(text: str) -> str:
    """Show as `\\x1b` the control, bidirectional and non-XML characters, except tab and line feed."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
