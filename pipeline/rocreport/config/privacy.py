"""The config section that hides small segments."""

from typing import Annotated

from pydantic import Field

from rocreport.config.base import AsCount, ConfigModel

DEFAULT_MIN_ROWS = 5
"""Applies to the HTML and the PDF when the config has no `privacy` section."""


class Privacy(ConfigModel):
    """Hides the values of small groups in every output."""

    min_rows: Annotated[int, Field(ge=1, le=1_000_000), AsCount] = Field(
        description="A group with fewer rows shows no value. 1 hides nothing, not even in the report."
    )
