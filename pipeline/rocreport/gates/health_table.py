"""The rows of the `health` table."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Literal

import polars as pl

from rocreport.config.policy import HealthCheckName
from rocreport.messages import Message, define_message
from rocreport.results.group_keys import OVERALL
from rocreport.results.schemas import COMPUTED_SCHEMAS

HEALTH_LEVEL = 0.005
"""The significance level of each default check, over all its spans and segments."""
NOTHING_UNUSUAL = define_message("health_passed", "Nothing unusual was found.")


@dataclass(frozen=True)
class HealthRow:
    """The outcome of one default check for one group of a dataset."""

    check: HealthCheckName
    outcome: Literal["pass", "warn", "undetermined"]
    reason: Message
    segment_by: str = OVERALL
    segment: str = OVERALL
    window: str | None = None
    gate: str | None = None
    value: float | None = None
    expected: float | None = None
    p_value: float | None = None
    failing_since: date | None = None


def build_health_table(rows: list[HealthRow], dataset: str, model: str) -> pl.DataFrame:
    records = [asdict(row) | {"dataset": dataset, "model": model, "reason": row.reason.encode()} for row in rows]
    return pl.DataFrame(records, schema=COMPUTED_SCHEMAS["health"])
