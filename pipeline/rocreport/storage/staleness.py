"""Records what a run read, and tells make whether that has changed.

make compares modification times only, so it misses a file that was replaced by an older one, and the date. A depfile
therefore runs this module as a script whenever make reads it. It imports the standard library only, to start quickly.
"""

import json
import os
import sys
import time


def describe_path(path: str) -> list[int] | None:
    """Return what identifies the file or directory at `path`, or None if there is none. No tool can set a ctime."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def list_earlier_runs(runs_directory: str, as_of: str) -> list[str]:
    """Return the history's runs before the date `as_of`. A run's own entry and later ones cannot change its verdict."""
    try:
        return sorted(name for name in os.listdir(runs_directory) if name < as_of)  # noqa: PTH208
    except OSError:
        return []


def get_current_date() -> str:
    return time.strftime("%Y-%m-%d")


def is_unchanged(state_file: str) -> bool:
    with open(state_file, encoding="utf-8") as stream:  # noqa: PTH123
        state = json.load(stream)
    history = state["history"]
    return (
        state["date"] in (None, get_current_date())
        and all(describe_path(path) == description for path, description in state["paths"].items())
        and (history is None or list_earlier_runs(history["directory"], history["as_of"]) == history["runs"])
    )


if __name__ == "__main__":
    sys.exit(0 if is_unchanged(sys.argv[1]) else 1)
