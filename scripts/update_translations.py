"""Brings the catalogs up to date with the source and the templates: `make messages`."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

from rocreport.report.i18n import LOCALE_DIRECTORY
from rocreport.resources import get_resource_directory

KEYWORDS = {"_": None, "N_": None, "define_message": (2,), "n_": (1, 2)}


def _extract_calls(
    file: IO[bytes], *_settings: Any, **_options: Any
) -> Iterator[tuple[int, str, list[Any], list[str]]]:
    """A Babel extractor that, unlike its own, sees every call however it is nested."""
    calls = (node for node in ast.walk(ast.parse(file.read())) if isinstance(node, ast.Call))
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        if isinstance(call.func, ast.Name) and call.func.id in KEYWORDS:
            texts = [argument.value if isinstance(argument, ast.Constant) else None for argument in call.args]
            yield call.lineno, call.func.id, texts, []


def extract_messages() -> Catalog:
    """Return every English message that can reach a report."""
    catalog = Catalog()
    sources: dict[Path, Any] = {
        LOCALE_DIRECTORY.parents[1]: [("**.py", _extract_calls)],
        get_resource_directory("templates"): [("**.html", "jinja2.ext:babel_extract")],
    }
    for directory, methods in sources.items():
        for _file, _line, message, *_rest in extract_from_dir(directory, methods, keywords=KEYWORDS):
            catalog.add(message)
    return catalog


def update_catalog(file: Path) -> list[str]:
    """Add the new messages to a catalog and drop the unused ones. Returns those that lack a translation."""
    with file.open("rb") as stream:
        catalog = read_po(stream)
    catalog.update(extract_messages(), no_fuzzy_matching=True, update_creation_date=False)
    for message in catalog:
        message.flags.clear()  # Babel would take "5% of" for a printf format
    with file.open("wb") as stream:
        write_po(stream, catalog, width=120, no_location=True, ignore_obsolete=True)
    return [str(message.id) for message in catalog if not any(message.string or "")]


if __name__ == "__main__":
    for file in sorted(LOCALE_DIRECTORY.glob("*.po")):
        missing = update_catalog(file)
        print(f"{file.name}: {len(missing)} messages to translate", *missing, sep="\n  ")
