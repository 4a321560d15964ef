"""Tell the code of a SQL query from its strings, quoted names and comments."""

import re
from collections.abc import Sequence

_NON_CODE = re.compile(
    r"""(?<!\w)[eE]'(?:[^'\\]|\\.)*' | '[^']*' | "[^"]*" | `[^`]*` | (?P<comment>--[^\n]* | /\*.*?\*/)
    | (?P<tag>\$\w*\$).*?(?P=tag)""",
    re.DOTALL | re.VERBOSE,
)
_AS_OF = re.compile(r"(?<!:):as_of\b")


def mask_non_code(query: str) -> str:
    """Return `query` at the same length, with spaces for each comment and `'` for each string and quoted name."""
    return _NON_CODE.sub(lambda match: (" " if match["comment"] else "'") * len(match[0]), query)


def uses_as_of(query: str) -> bool:
    return bool(_AS_OF.search(mask_non_code(query)))


def substitute_as_of_parameter(query: str, expression: str) -> str:
    """Return `query` with `expression` for each `:as_of`, and without a final semicolon."""
    code = mask_non_code(query)
    if code.rstrip().endswith(";"):
        query = query[: code.rindex(";")]
    for match in reversed(list(_AS_OF.finditer(code))):
        query = query[: match.start()] + expression + query[match.end() :]
    return query


def has_folded_comment(query: str, source_lines: Sequence[str]) -> bool:
    """Return whether a `--` comment in `query` extends over several of the YAML lines that it was folded from."""
    comments = (match[0].rstrip() for match in _NON_CODE.finditer(query) if match[0].startswith("--"))
    return any(all(comment not in line for line in source_lines) for comment in comments)
