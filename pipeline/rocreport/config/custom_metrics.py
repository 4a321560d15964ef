"""The config section that defines metrics as formulas over other metrics."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rocreport.config.base import AllowShorthand, AsText, ConfigModel, Keyword, Name, optional_field

MAX_CUSTOM_METRICS = 50
MAX_FORMULA_LENGTH = 1_000


class CustomMetric(ConfigModel):
    """A metric that is computed from a group's other metrics."""

    shorthand = "formula"

    formula: Annotated[str, Field(min_length=1, max_length=MAX_FORMULA_LENGTH), AsText] = Field(
        description="A SQL expression over metrics, such as `5 * fp + 100 * fn`."
    )
    label: Name | None = optional_field("The metric's name in the report. Default: its key.")
    better: Annotated[Literal["higher", "lower"], Keyword] | None = optional_field("Which values are better.")


def _validate_metric_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name):
        raise ValueError("must be up to 63 of a-z, 0-9 and _, starting with a letter. `label` takes any text.")
    return name


CustomMetrics = Annotated[
    dict[Annotated[str, AfterValidator(_validate_metric_name)], Annotated[CustomMetric, AllowShorthand]],
    Field(max_length=MAX_CUSTOM_METRICS),
]
