"""The `fairness` key: which segmentations are compared, and with which reference."""

from typing import Annotated

from pydantic import Field

from rocreport.config import scalars
from rocreport.config.base import ConfigModel, Name, Names, optional_field


class FairnessComparison(ConfigModel):
    """Compares each segment of one segmentation with a reference segment."""

    shorthand = "segment_by"

    segment_by: Annotated[Names, Field(min_length=1)] = Field(
        description="The column, or the columns of a crossing. It is added to `segments` if it is not there."
    )
    reference: Name = optional_field("A segment, `largest` or `highest`.", "largest")

    @property
    def segmentation(self) -> str:
        """The `segment_by` key of the output tables."""
        return ",".join(self.segment_by)

    @property
    def rule(self) -> str | None:
        """`largest` or `highest`, or None if `reference` names a segment."""
        keyword = scalars.normalize_key(self.reference)
        return keyword if keyword in ("largest", "highest") else None
