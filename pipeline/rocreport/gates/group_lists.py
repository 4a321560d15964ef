"""The message parameters that name a list of groups."""

from collections.abc import Sequence

import polars as pl

from rocreport.config import Config
from rocreport.messages import Message, Parameter, define_message
from rocreport.results.group_keys import OVERALL, format_segment

WHOLE_DATASET = define_message("whole_dataset", "the whole dataset")
TOTAL_COUNT = define_message("total_count", " ({count} in all)")
ELLIPSIS = "…"
MAX_NAMED_GROUPS = 5


def list_group_params(names: Sequence[str | Message], group_count: int) -> dict[str, Parameter]:
    """Return `count`, `groups` (the first `names`) and `total`, which is empty unless the list is truncated."""
    count = f"{group_count:,}"
    groups: list[Parameter] = [*names[:MAX_NAMED_GROUPS]]
    if group_count <= MAX_NAMED_GROUPS:
        return {"count": count, "groups": groups, "total": ""}
    return {"count": count, "groups": [*groups, ELLIPSIS], "total": TOTAL_COUNT.with_params(count=count)}


def format_groups(config: Config, groups: pl.DataFrame) -> dict[str, Parameter]:
    """Return `list_group_params` for the `segment_by` and `segment` columns of `groups`."""
    names = [
        WHOLE_DATASET if segment_by == OVERALL else format_segment(config, segment_by, segment)
        for segment_by, segment in groups.select("segment_by", "segment").head(MAX_NAMED_GROUPS).iter_rows()
    ]
    return list_group_params(names, groups.height)
