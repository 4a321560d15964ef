"""Rules that tell make when a run is out of date."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from rocreport.storage import staleness
from rocreport.storage.filesystem import lock_directory, translate_write_errors

ALWAYS_OUT_OF_DATE = Path("rocreport-source-outside-make")
"""Names no file, so make runs the job every time."""

_ESCAPES = {" ": "\\ ", "#": "\\#", "$": "$$"} | {character: f"[{character}]" for character in "[*?"}
_PLAIN_ARGUMENT = re.compile(r"[\w/.+-]+", re.ASCII)
_UNESCAPABLE = re.compile(r"[:;=%|\\\x00-\x1f]|[ &]$|^~")


def escape_path(path: Path) -> str:
    """Return `path` in make's syntax. A character that make cannot escape becomes the wildcard `?`."""
    parts = _UNESCAPABLE.split(path.as_posix())
    text = "?".join(part.translate(str.maketrans(_ESCAPES)) for part in parts)
    if text.endswith(")") and path.is_dir():  # make takes `a(b)` for a member of an archive.
        text += "/."
    return f"./{text}" if text.isalpha() else text  # A bare word may be a directive, such as `define`.


@dataclass(frozen=True)
class Prerequisites:
    """Everything on which a run's outputs depend."""

    paths: Sequence[Path]
    """May include `ALWAYS_OUT_OF_DATE`."""
    valid_on: date | None = None
    """The only day on which the outputs are current, if they depend on the date."""
    history: tuple[Path, date] | None = None
    """The history's `runs` directory, and the run's as-of date."""


def _describe_state(outputs: Sequence[Path], prerequisites: Prerequisites) -> bytes:
    """Return the file that `staleness.is_unchanged` reads. It covers the outputs, which another run may replace."""
    history = None
    if prerequisites.history:
        directory, as_of = map(str, prerequisites.history)
        history = {"directory": directory, "as_of": as_of, "runs": staleness.list_earlier_runs(directory, as_of)}
    paths = {str(path): staleness.describe_path(str(path)) for path in (*prerequisites.paths, *outputs)}
    valid_on = prerequisites.valid_on and prerequisites.valid_on.isoformat()
    return json.dumps({"date": valid_on, "paths": paths, "history": history}).encode()


def _format_staleness_check(state_file: Path) -> str:
    """Return make text that expands to a missing prerequisite unless `state_file` describes the present.

    The arguments are octal escapes for printf, so no character of a path has a meaning to make or to the shell.
    """
    arguments = [
        argument if _PLAIN_ARGUMENT.fullmatch(argument) else f"\"$$(printf '{_escape_bytes(argument)}')\""
        for argument in (sys.executable, "-I", "-S", staleness.__file__, str(state_file))
    ]
    return f"$(shell {' '.join(arguments)} 2>/dev/null || echo {ALWAYS_OUT_OF_DATE})"


def _escape_bytes(text: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(text))


def _replace_file(file: Path, content: bytes) -> None:
    staging_file = file.with_name(f".{file.name}.new")
    staging_file.write_bytes(content)
    staging_file.replace(file)


def write_depfile(file: Path, outputs: Sequence[Path], prerequisites: Prerequisites) -> None:
    """Write the rule `outputs: prerequisites` to `file`, and the state that the rule checks to `<file>.json`.

    Each prerequisite also gets an empty rule, so that make reruns the job if it is deleted.
    """
    state_file = file.with_name(f"{file.name}.json")
    names = sorted(set(map(escape_path, prerequisites.paths)))
    rule = " \\\n  ".join([f"{' '.join(map(escape_path, outputs))}:", *names, _format_staleness_check(state_file)])
    empty_rules = [f"{name}:" for name in dict.fromkeys([*names, str(ALWAYS_OUT_OF_DATE)])]
    with translate_write_errors(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with lock_directory(file.parent):
            # Until its content is written below, the state file is invalid, and so the outputs are out of date.
            _replace_file(state_file, b"")
            _replace_file(file, os.fsencode("\n".join([rule, *empty_rules, ""])))
            for output in outputs:  # Writing may have updated the mtime of a prerequisite directory.
                os.utime(output)
            state_file.write_bytes(_describe_state(outputs, prerequisites))
