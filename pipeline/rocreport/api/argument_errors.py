"""Rewrites the options and YAML keys in an error as the Python arguments that the caller can change."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from rocreport.errors import RocreportError

_ARGUMENTS_BY_OPTION = {
    "--set": "overrides",
    "--format": "formats",
    "--as-of": "as_of",
    "--out": "output directory",
    "--depfile": "depfile",
}
_OPTION = re.compile(rf"(?<![\w/-])({'|'.join(_ARGUMENTS_BY_OPTION)})(?![\w-])")
_SECTION_PREFIX = re.compile(r"(?<![\w.])(?:columns|policy|datasets\.data)\.(?=(\w+))")
_YAML_ASSIGNMENT = re.compile(r"`(\w+): ([\w.%/-]+)`")
_PYTHON_LITERALS = {"null": "None", "true": "True", "false": "False"}


@contextmanager
def rewrite_errors(rewrite_message: Callable[[str], str]) -> Iterator[None]:
    """Apply `rewrite_message` to the message of a `RocreportError`, keeping its type, attributes and traceback."""
    try:
        yield
    except RocreportError as error:
        error.args = (rewrite_message(str(error)), *error.args[1:])
        raise


def replace_options(message: str) -> str:
    """Replace each command-line option in `message` with the argument of `run`."""
    return _OPTION.sub(lambda match: _ARGUMENTS_BY_OPTION[match[0]], message)


def replace_config_keys(message: str, argument_names: Collection[str]) -> str:
    """Rewrite the keys among `argument_names`: `policy.fpr_limit` as `fpr_limit`, and `label: null` as `label=None`."""

    def format_argument(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in argument_names:
            return match[0]
        is_number = re.fullmatch(r"-?[\d.]+", value)
        return f"`{name}={value if is_number else _PYTHON_LITERALS.get(value, repr(value))}`"

    message = _SECTION_PREFIX.sub(lambda match: "" if match[1] in argument_names else match[0], message)
    message = re.sub(r"^The config has (?=\d)", "The arguments have ", message)
    return _YAML_ASSIGNMENT.sub(format_argument, replace_options(message))
