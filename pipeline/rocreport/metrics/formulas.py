"""Compiles a custom metric's formula to a polars expression.

`pl.sql_expr` runs subqueries and table functions while it parses, and accepts aggregates, which would mix groups.
So it never sees the user's text, only a statement rebuilt from allowed tokens.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import polars as pl

from rocreport.text import normalize_text, suggest_name

FUNCTIONS = ("abs", "exp", "greatest", "least", "ln", "log10", "power", "sqrt")
KEYWORDS = ("case", "when", "then", "else", "end", "and", "or", "not")
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)"
    r"|(?P<word>\w+)"
    r"|(?P<comment>--|/\*)"
    r"|(?P<operator><=|>=|<>|!=|[-+*/(),<>=])"
    r"|(?P<other>\S)"
)
_ADVICE_BY_CHARACTER = {"%": " Write a percentage as a decimal: 0.05.", "^": " Write power(x, y).", "×": " Write *."}


class FormulaError(ValueError):
    """The formula is not an arithmetic expression over metrics."""


@dataclass(frozen=True)
class Formula:
    expression: pl.Expr
    """A Float64 expression that reads one column for each of `metric_names`."""
    metric_names: tuple[str, ...]


@dataclass(frozen=True)
class _Token:
    kind: Literal["number", "metric", "function", "keyword", "operator"]
    text: str

    @property
    def starts_operand(self) -> bool:
        return self.kind in ("number", "metric", "function") or self.text in ("(", "case")

    @property
    def ends_operand(self) -> bool:
        return self.kind in ("number", "metric") or self.text in (")", "end")

    def to_sql(self) -> str:
        """Quote a metric, whose name may be a SQL keyword, and make a number a float, which cannot overflow."""
        if self.kind == "number":
            return f"{float(self.text):.17e}"
        return f'"{self.text}"' if self.kind == "metric" else self.text


def compile_formula(text: str, known_names: Collection[str]) -> Formula:
    """Compile `text`, which may read the metrics `known_names`. Raises `FormulaError` with a message for the user."""
    tokens = list(_tokenize_formula(normalize_text(text).replace("\N{MINUS SIGN}", "-"), known_names))
    for previous, token in pairwise(tokens):
        if previous.ends_operand and token.starts_operand:  # SQL would read `fp fn` as an alias.
            raise FormulaError(f"needs an operator between `{previous.text}` and `{token.text}`.")
    metric_names = tuple(dict.fromkeys(token.text for token in tokens if token.kind == "metric"))
    if not metric_names:
        raise FormulaError("reads no metric. Write it over metrics, such as `5 * fp + 100 * fn`.")
    try:
        expression = pl.sql_expr(" ".join(token.to_sql() for token in tokens))
        (dtype,) = pl.DataFrame(dict.fromkeys(metric_names, 1.0)).select(expression).dtypes
    except pl.exceptions.PolarsError:
        raise FormulaError(
            "is not a valid expression. Check its brackets, operators and function arguments, "
            "and write numbers with a decimal point and no thousands separator."
        ) from None
    if dtype != pl.Float64:
        raise FormulaError("must give a number. For a condition, write `case when ... then 1 else 0 end`.")
    return Formula(expression, metric_names)


def _tokenize_formula(text: str, known_names: Collection[str]) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match.lastgroup == "number":
            if not math.isfinite(float(token)):
                raise FormulaError(f"has the number {token}, which is too large.")
            yield _Token("number", token)
        elif match.lastgroup == "operator":
            yield _Token("operator", token)
        elif match.lastgroup != "word":
            raise FormulaError(f"may not contain `{token}`.{_ADVICE_BY_CHARACTER.get(token, '')}")
        elif token in KEYWORDS:
            yield _Token("keyword", token)
        elif token in known_names:
            yield _Token("metric", token)
        elif not text[match.end() :].lstrip().startswith("("):
            advice = suggest_name(token, known_names) or " A formula reads built-in metrics and custom ones above it."
            raise FormulaError(f"there is no metric `{token}`.{advice}")
        elif token in FUNCTIONS:
            yield _Token("function", token)
        else:
            raise FormulaError(f"there is no function `{token}`. The functions are {', '.join(FUNCTIONS)}.")
