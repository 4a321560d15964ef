"""The config section for notifications."""

from typing import Annotated, Literal

from pydantic import Field

from rocreport.config.base import AsNumber, ConfigModel, Keyword, OneOrMany, optional_field
from rocreport.config.sources import Secret

MAX_URLS = 20


class Notify(ConfigModel):
    """Where and when to send a run's summary."""

    shorthand = "urls"

    urls: Annotated[tuple[Secret, ...], Field(min_length=1, max_length=MAX_URLS), OneOrMany] = Field(
        description="Apprise URLs. They reach no output."
    )
    on: Annotated[Literal["change", "fail", "always"], Keyword] = optional_field(
        "`change` of the verdict or of the checks that do not pass, `fail` for any exit code but 0, or `always`.",
        "change",
    )
    timeout: Annotated[float, Field(gt=0, le=600), AsNumber] = optional_field("Seconds to wait for each URL.", 30.0)
