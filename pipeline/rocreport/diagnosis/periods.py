"""Ranges of days to estimate, and the earlier ranges on which the estimates are backtested."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

from rocreport.config.data import Windows
from rocreport.dataset import EPOCH

MAX_BACKTESTS = 6


class Period(NamedTuple):
    """An inclusive range of row dates, and the date up to which labels are known. All are days since 1970."""

    first_day: int
    last_day: int
    as_of_day: int


@dataclass(frozen=True)
class Calendar:
    """The dates of one dataset. A dataset without times has all its rows on day 0."""

    all_rows: Period
    maturity_days: int
    windows: dict[str, Period]

    @staticmethod
    def build(all_rows: Period, maturity_days: int, windows: Windows | None) -> Calendar:
        periods = {}
        if windows is not None:
            all_days = range(all_rows.first_day, all_rows.last_day + 1)
            for name, window_days in groupby(all_days, lambda day: windows.get_window_name(EPOCH + timedelta(day))):
                days = list(window_days)
                periods[name] = Period(days[0], days[-1], all_rows.as_of_day)
        return Calendar(all_rows, maturity_days, periods)

    @property
    def last_mature_day(self) -> int:
        return self.all_rows.as_of_day - self.maturity_days

    def list_mature_periods(self, by_window: bool) -> list[Period]:
        """Return the latest mature windows, or else blocks of `maturity_days`, oldest first.

        Each has its own last day as its as-of day.
        """
        if by_window:
            ranges = [period[:2] for period in self.windows.values() if period.last_day <= self.last_mature_day]
        elif self.maturity_days:
            last_days = range(self.last_mature_day, self.all_rows.first_day - 1, -self.maturity_days)
            ranges = [(last_day - self.maturity_days + 1, last_day) for last_day in reversed(last_days)]
        else:
            ranges = []
        return [Period(first_day, last_day, last_day) for first_day, last_day in ranges[-MAX_BACKTESTS:]]

    def find_immature_period(self, window: str | None) -> Period | None:
        """Return the immature days of `window`, or of the whole dataset for None."""
        period = self.all_rows if window is None else self.windows[window]
        first_day = max(period.first_day, self.last_mature_day + 1)
        return period._replace(first_day=first_day) if first_day <= period.last_day else None

    def list_replays(self, immature: Period, window: str | None) -> list[Period]:
        """Return `immature` shifted into each earlier mature period, so that its rows have the same ages there."""
        start_day = self.last_mature_day + 1 if window is None else self.windows[window].first_day
        replays = []
        for earlier in self.list_mature_periods(by_window=window is not None):
            first_day, last_day, as_of_day = (day - (start_day - earlier.first_day) for day in immature)
            if first_day <= earlier.last_day:
                replays.append(Period(first_day, min(last_day, earlier.last_day), as_of_day))
        return replays
