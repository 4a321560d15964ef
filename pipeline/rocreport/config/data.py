"""The config sections that describe the data: datasets, late labels, contracts, segments and windows."""

import warnings
import zoneinfo
from collections.abc import Callable
from datetime import date, timedelta
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, Field, PlainSerializer, WithJsonSchema, create_model, field_validator

from rocreport.config import limits
from rocreport.config.base import (
    AllowShorthand,
    AlternativeInput,
    AsCount,
    AsNumber,
    ConfigModel,
    Count,
    Day,
    Days,
    Keyword,
    Name,
    Names,
    Number,
    OneOrMany,
    optional_field,
)
from rocreport.config.sources import Source
from rocreport.text import normalize_text, suggest_name


def _normalize_time_zone(name: str) -> str:
    if normalize_text(name) == "utc":
        return "UTC"
    zones = {normalize_text(zone): zone for zone in zoneinfo.available_timezones() - {"localtime", "Factory"}}
    if normalize_text(name) not in zones:
        raise ValueError(f"is not a time zone, such as Europe/Berlin.{suggest_name(name, zones.values())}")
    return zones[normalize_text(name)]


TimeZone = Annotated[Name, AfterValidator(_normalize_time_zone)]

# `from` is a Python keyword, so a class body cannot declare it.
_PERIOD_FIELDS: dict[str, Any] = {
    "from": (Day | None, optional_field("The first day.")),
    "to": (Day | None, optional_field("The last day.")),
}


class Period(create_model("PeriodFields", __base__=ConfigModel, **_PERIOD_FIELDS)):  # type: ignore[misc]
    """An inclusive range of `columns.time`."""

    @property
    def start(self) -> date | None:
        return cast("date | None", getattr(self, "from"))

    @property
    def end(self) -> date | None:
        return cast("date | None", self.to)


def _normalize_decimal_mark(value: Any) -> Any:
    return {".": "point", ",": "comma"}.get(value, value) if isinstance(value, str) else value


DecimalMark = Annotated[
    Literal["point", "comma"], Keyword, AlternativeInput(_normalize_decimal_mark, lambda _: [{"enum": [".", ","]}])
]


class ParsedSource(Source):
    """A source, and how its values are parsed."""

    decimal_mark: DecimalMark | None = optional_field("`point` or `comma`, for numbers like 1.050 that read two ways.")
    missing_values: Names = optional_field("More values that mean missing, such as -999.", ())
    time_zone: TimeZone | None = optional_field("The time zone of times that have no offset.")


class Labels(ParsedSource):
    """Outcomes that arrive later, joined on `columns.id`."""

    unmatched: Annotated[Literal["negative", "exclude"], Keyword] = Field(
        description="What a row with no outcome is: `negative`, or `exclude` to leave it out."
    )
    known_at: Name | None = optional_field("The column with the date on which an outcome became known.")
    maturity_days: Days = optional_field("Rows younger than this count for drift and the flag rate only.", 0)


class Dataset(ParsedSource):
    """Scored rows."""

    missing: Annotated[Literal["error", "exclude"], Keyword] = optional_field(
        "For rows without a label or a score.", "error"
    )
    labels: Annotated[Labels, AllowShorthand] | None = optional_field(
        "Outcomes that arrive later, from a second source."
    )
    period: Period | None = optional_field("Keep only rows from `from` to `to`.")
    duplicates: Annotated[Literal["error", "exclude"], Keyword] = optional_field(
        "For rows that repeat an id with the same values.", "error"
    )


class ColumnContract(ConfigModel):
    """What every value of a column must meet."""

    min: Number | None = optional_field("The lowest value allowed.")
    max: Number | None = optional_field("The highest value allowed.")
    values: Names | None = optional_field("The only values allowed.")
    nullable: bool = optional_field("Whether a value may be blank.", True)
    unique: bool = optional_field("Whether each value may occur only once.", False)
    max_failure_rate: Annotated[float, Field(ge=0, le=1), AsNumber] = optional_field(
        "The share of rows that may fail each check of this column. They are counted and reported.", 0
    )
    severity: Annotated[Literal["error", "warn"], Keyword] = optional_field(
        "`warn` counts and reports any number of failures, and does not stop the run.", "error"
    )


def _validate_schema_source(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if (isinstance(value, str) and value) or hasattr(value, "to_schema") or hasattr(value, "select_columns"):
        return value
    raise ValueError("must be the path of a YAML or JSON file or, from Python, a pandera schema or model.")


PYTHON_SCHEMA = "(a pandera schema from Python)"
"""What a saved config has in place of a schema object."""

SchemaSource = Annotated[
    Any,
    AfterValidator(_validate_schema_source),
    PlainSerializer(lambda value: value if isinstance(value, str) else PYTHON_SCHEMA, when_used="json"),
    WithJsonSchema({"type": "string"}),
]

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", 'Field name "schema"')  # It shadows a deprecated method of pydantic.

    class Expect(ConfigModel):
        """Your own data contract."""

        min_rows: Count | None = optional_field("The fewest rows that a dataset may have.")
        max_age_days: Days | None = optional_field("The most days between the newest row and the as-of date.")
        columns: dict[Name, ColumnContract] = optional_field("Rules for single columns.", dict)
        schema: SchemaSource | None = optional_field("A pandera schema, saved as YAML or JSON.")  # type: ignore[assignment]

        @property
        def schema_path(self) -> str | None:
            """The schema file, relative to the config, if `schema` names one."""
            return self.schema if isinstance(self.schema, str) else None


class SegmentColumn(ConfigModel):
    """A column whose values, or whose ranges between `breaks`, are segments."""

    shorthand = "column"

    column: Name = Field(description="The column.")
    breaks: Annotated[tuple[Number, ...], Field(max_length=limits.MAX_BREAKS), OneOrMany] = optional_field(
        "Rising numbers that cut a numeric column into ranges.", ()
    )

    @field_validator("breaks")
    @classmethod
    def _validate_breaks(cls, breaks: tuple[float, ...]) -> tuple[float, ...]:
        if any(low >= high for low, high in pairwise(breaks)):
            raise ValueError("must rise from each number to the next. Inside [...], write decimals with a point.")
        return breaks


_WINDOW_NAME_FORMATTERS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{:04}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: day.isoformat()[:7],
    "quarter": lambda day: f"{day.year:04}-Q{(day.month + 2) // 3}",
    "year": lambda day: f"{day.year:04}",
}

_WINDOW_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MAX_LAST_WINDOWS = 1000


class Windows(ConfigModel):
    """Calendar periods of `columns.time`."""

    shorthand = "every"

    every: Annotated[Literal["day", "week", "month", "quarter", "year"], Keyword] = Field(description="The period.")
    time_zone: TimeZone = optional_field("The time zone in which periods begin, such as Europe/Berlin.", "UTC")
    last: Annotated[int, Field(ge=1, le=_MAX_LAST_WINDOWS), AsCount] | None = optional_field(
        "Judge only this many windows, ending with the as-of date's. Older rows are excluded and counted."
    )

    def get_window_start(self, day: date, windows_back: int = 0) -> date:
        """Return the first day of the window that is `windows_back` windows before the one that contains `day`."""
        if self.every == "day":
            return day - timedelta(days=windows_back)
        if self.every == "week":
            return day - timedelta(days=day.weekday(), weeks=windows_back)
        months = _WINDOW_MONTHS[self.every]
        year, month_index = divmod(((day.year * 12 + day.month - 1) // months - windows_back) * months, 12)
        return date(year, month_index + 1, 1) if year >= date.min.year else date.min

    def get_window_name(self, day: date) -> str:
        """Return the name of the window that contains `day`. Names sort in chronological order."""
        return _WINDOW_NAME_FORMATTERS[self.every](day)
