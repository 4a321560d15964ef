"""Number formatting. Rounding never makes a value equal to 0, to 1, or to the bound that it is compared with."""

import math
from collections.abc import Callable, Iterable

MAX_DECIMALS = 17
MINUS_SIGN = "−"


def _format_distinct(
    formatter: Callable[[float, int], str], value: float, min_decimals: int, references: Iterable[float]
) -> str:
    """Format `value` with the fewest decimals, at least `min_decimals`, that distinguish it from all `references`.

    `formatter` takes a number and its decimals. A reference that equals `value` is ignored.
    """
    rounding_targets = [
        reference
        for reference in references
        if value * reference >= 0 and not math.isclose(reference, value, rel_tol=1e-13)
    ]
    for decimals in range(min_decimals, MAX_DECIMALS):
        text = formatter(value, decimals)
        if all(text.lstrip("-") != formatter(target, decimals).lstrip("-") for target in rounding_targets):
            return text.replace("-", MINUS_SIGN)
    return format_exact(value)


def format_decimal(value: float, decimals: int = 3, bound: float = 0) -> str:
    if value and not 1e-7 <= abs(value) < 1e15:
        return f"{value:.2e}".replace("-", MINUS_SIGN)
    # Adding 0.0 turns -0.0 into 0.0.
    return _format_distinct(lambda number, digits: f"{number + 0.0:,.{digits}f}", value, decimals, (0, 1, bound))


def format_percent(value: float, decimals: int = 1, bound: float = 0) -> str:
    return _format_distinct(lambda number, digits: f"{100 * number + 0.0:.{digits}f}%", value, decimals, (0, 1, bound))


def format_short_percent(value: float) -> str:
    """Format a rate with two significant digits, for tick labels that span several orders of magnitude."""
    return format_percent(value, max(0, -1 - math.floor(math.log10(value))) if value else 0)


def format_count(value: float, bound: float = 0, *, weighted: bool = False) -> str:
    """Format a row count or, with one decimal, a sum of weights."""
    return format_decimal(value, 1 if weighted or value % 1 else 0, bound)


def format_p_value(value: float, bound: float = 0.05) -> str:
    if value < 0.001 <= bound:
        return "< 0.001"
    return "> 0.999" if value > 0.999 >= bound else format_decimal(value, 3, bound)


def format_p_statement(value: float) -> str:
    """Return text such as `p = 0.012` or `p < 0.001`."""
    text = format_p_value(value)
    return f"p {text}" if text[0] in "<>" else f"p = {text}"


def format_exact(value: float) -> str:
    """Format `value` so that it round-trips through `float`: with every digit and an ASCII minus sign."""
    return "∞" if math.isinf(value) else repr(float(value)).removesuffix(".0")


def format_exact_percent(value: float) -> str:
    """Format a rate from the config with the digits that were written there."""
    return f"{100 * value:.12g}%".replace("-", MINUS_SIGN)
