"""The days that a window covers. `Windows.get_window_name` is the inverse."""

import calendar
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

MAX_WINDOW_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}


@dataclass(frozen=True)
class DateRange:
    """The days from `start` to `end`, both included."""

    start: date
    end: date

    @property
    def day_count(self) -> int:
        return max((self.end - self.start).days + 1, 0)

    def intersect(self, start: date | None, end: date | None) -> DateRange:
        """Return the part between `start` and `end`, where None is no limit. It may have no days."""
        return DateRange(max(self.start, start or self.start), min(self.end, end or self.end))


def add_days(day: date, day_count: int) -> date:
    """Return `day` plus `day_count` days, limited to the range of `date`."""
    return date.fromordinal(min(max(day.toordinal() + day_count, 1), date.max.toordinal()))


def _get_month_range(year: int, first_month: int, last_month: int) -> DateRange:
    return DateRange(date(year, first_month, 1), date(year, last_month, calendar.monthrange(year, last_month)[1]))


@lru_cache(maxsize=4096)
def parse_window_name(name: str) -> DateRange:
    """Return the days of a window such as `2026`, `2026-Q1`, `2026-03`, `2026-W12` or `2026-03-31`."""
    year, suffix = int(name[:4]), name[5:]
    if not suffix:
        return _get_month_range(year, 1, 12)
    if suffix[0] == "Q":
        return _get_month_range(year, 3 * int(suffix[1]) - 2, 3 * int(suffix[1]))
    if suffix[0] == "W":
        monday = date.fromisocalendar(year, int(suffix[1:]), 1)
        return DateRange(monday, add_days(monday, 6))
    if len(suffix) == 2:
        return _get_month_range(year, int(suffix), int(suffix))
    return DateRange(date.fromisoformat(name), date.fromisoformat(name))


RELATIVE_DATES: dict[str, Callable[[date], date]] = {
    "today": lambda today: today,
    "yesterday": lambda today: today - timedelta(1),
    "end_of_last_month": lambda today: today - timedelta(today.day),
}
"""The keywords that `--as-of` accepts in place of a date, each as a function of the current date."""
