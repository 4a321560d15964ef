"""The `report` section of the config."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from rocreport.config import limits, scalars
from rocreport.config.base import (
    AlternativeInput,
    AsCount,
    Confidence,
    ConfigModel,
    Keyword,
    Name,
    Names,
    OneOrMany,
    Text,
    optional_field,
)
from rocreport.text import N_

DEFAULT_SIGNER_ROLES = (N_("Model owner"), N_("Reviewer"))
Format = Literal["html", "pdf", "xlsx", "junit", "prometheus", "markdown"]


def parse_formats(value: Any) -> Any:
    """Parse a string such as `html,pdf` as a list, and `none` as the empty list."""
    names = re.findall(r"[^,\s]+", value) if isinstance(value, str) else value
    if not isinstance(names, list | tuple):
        return value
    names = [scalars.normalize_keyword(name) for name in names]
    return [] if names == ["none"] else names


Formats = Annotated[tuple[Format, ...], AlternativeInput(parse_formats, lambda _: [{"type": "string"}])]


class ModelCard(ConfigModel):
    """The model under review, as the report names it."""

    name: Text | None = optional_field("The model's name.")
    version: Text | None = optional_field("Its version.")
    owner: Text | None = optional_field("Who answers for it.")
    purpose: Text | None = optional_field("What it is used for.")


class ReportConfig(ConfigModel):
    """What to write beside the tables, and how it looks."""

    formats: Formats = optional_field(
        "Any of html, pdf, xlsx, junit, prometheus and markdown, or `none`.", ("html", "pdf")
    )
    language: Annotated[Literal["en", "ja"], Keyword] = optional_field("The report's language.", "en")
    templates: Name | None = optional_field("A directory of templates that override the built-in ones.")
    logo: Name | None = optional_field("An image for the report's first page.")
    model: ModelCard = optional_field("The model's name, version, owner and purpose.", ModelCard)
    comments: Text | None = optional_field("A reviewer's comments.")
    sign_off: Names | None = optional_field("The roles that sign. Default: owner and reviewer.")
    positive_rates: Annotated[tuple[Confidence, ...], Field(max_length=20), OneOrMany] = optional_field(
        "Other positive rates at which to show precision and false alarms.", ()
    )
    mistakes: Annotated[int, Field(ge=0, le=limits.MAX_MISTAKES), AsCount] = optional_field(
        "List the ids of this many false positives and false negatives, the most confident first.", 0
    )

    @property
    def signer_roles(self) -> tuple[str, ...]:
        """The roles of `sign_off` or, if it is not set, the default roles in English."""
        return DEFAULT_SIGNER_ROLES if self.sign_off is None else self.sign_off
