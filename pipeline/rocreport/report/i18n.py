"""Translation. The source holds the English messages, and `locale/` a .po catalog for each other language."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

lazy from babel.messages.pofile import read_po

from rocreport.messages import TEMPLATES, Message
from rocreport.results.summary import StoredMessage

LOCALE_DIRECTORY = Path(__file__).parent / "locale"
_FULL_STOPS = (".", "。")
_language = ContextVar("language", default="en")


@contextmanager
def use_locale(language: str) -> Iterator[None]:
    """Translate into `language` within the `with` block."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


@cache
def _load_catalog(language: str) -> dict[str, str]:
    """Map each English message to its translation. Every supported language has a single plural form."""
    if language == "en":
        return {}
    with (LOCALE_DIRECTORY / f"{language}.po").open("rb") as file:
        entries = [entry for entry in read_po(file) if entry.id]
    catalog: dict[str, str] = {}
    for entry in entries:
        if translation := _list_plural_forms(entry.string or "")[0]:
            catalog |= dict.fromkeys(_list_plural_forms(entry.id), translation)
    return catalog


def _list_plural_forms(text: str | Iterable[str]) -> list[str]:
    return [text] if isinstance(text, str) else list(text)


def _(message: str, /, **values: object) -> str:
    """Translate `message` and substitute `values` for its `{fields}`."""
    text = _load_catalog(_language.get()).get(message, message)
    return text.format(**values) if values else text


def n_(singular: str, plural: str, n: int, /, **values: object) -> str:
    """Translate a message whose field `{n}` is the count `n`."""
    return _(singular if n == 1 else plural, n=f"{n:,}", **values)


def translate_message(message: Message, stored_english: str = "") -> str:
    """Translate `message` by its code, or return `stored_english` if this release does not define the code."""
    return message.format_text(_) if message.code in TEMPLATES else stored_english


def translate_stored_message(stored: StoredMessage) -> str:
    return translate_message(stored.to_message(), stored.message)


def translate_reason(reason: str | None, code: str | None, params: str | None) -> str | None:
    """Translate the `reason`, `reason_code` and `reason_params` of one table row."""
    return reason if code is None else translate_message(Message.from_json(code, params), reason or "")


def format_sentence(clause: str) -> str:
    """Capitalize the translated `clause` and end it with a full stop, unless it has one."""
    return clause if clause.endswith(_FULL_STOPS) else terminate_sentence(clause[:1].upper() + clause[1:])


def terminate_sentence(text: str) -> str:
    """End `text` with a full stop, unless it has one."""
    return text if text.endswith(_FULL_STOPS) else _("{clause}.", clause=text)


def join_sentences(*sentences: str | None) -> str:
    """Join the non-empty `sentences` into one paragraph."""
    return ("" if _language.get() == "ja" else " ").join(filter(None, sentences))


def join_list(items: Iterable[str]) -> str:
    return ("、" if _language.get() == "ja" else ", ").join(items)
