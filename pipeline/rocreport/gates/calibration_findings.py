"""The finding that scores are not the probabilities that they appear to be."""

import polars as pl

from rocreport.gates.findings import FindingContext, Params, register_finding
from rocreport.messages import define_message
from rocreport.results.group_keys import IS_OVERALL

_SIGNIFICANCE_LEVEL = 0.01
"""Half of it goes to the whole dataset, and the segments share the other half."""


@register_finding(
    define_message(
        "miscalibrated",
        "The scores of {model} are too high or too low to be read as probabilities in {groups}{total}. "
        "See Calibration, and recalibrate them if they are used as probabilities.",
    )
)
def detect_miscalibration(context: FindingContext) -> Params | None:
    if "miscalibration_p" not in context.groups.columns:
        return None
    test_count = pl.when(IS_OVERALL).then(1).otherwise(pl.len() - 1)
    groups = context.groups.filter(pl.col("miscalibration_p") * test_count <= _SIGNIFICANCE_LEVEL / 2)
    whole_dataset = groups.filter(IS_OVERALL)
    return context.list_groups(
        whole_dataset if whole_dataset.height else groups.sort("miscalibration_p", maintain_order=True)
    )
