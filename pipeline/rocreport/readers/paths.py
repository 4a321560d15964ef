"""The syntax of a source's `path`."""

import os
import re
from datetime import date

from rocreport.config.sources import Source


def substitute_as_of(path: str, as_of: date) -> str:
    """Return `path` with `as_of` in place of `{as_of}` and `{as_of:FORMAT}`."""
    return re.sub(r"\{as_of(?::([^{}]*))?\}", lambda match: format(as_of, match[1] or ""), path)


def is_remote(path: str) -> bool:
    return path.lower().startswith("s3://")


def expand_source_paths(source: Source, as_of: date) -> list[str]:
    """Return the paths of `source` with the date and the home directory filled in."""
    return [os.path.expanduser(substitute_as_of(path, as_of)) for path in source.path]  # noqa: PTH111
