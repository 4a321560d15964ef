"""An output table that violates an invariant stops the run."""

import polars as pl
import pytest

from rocreport import RocreportError
from rocreport.results.validation import validate_tables
from tests.builders import SET_B, evaluate_frame, make_frame


@pytest.mark.parametrize(
    ("change", "failed_check"),
    [
        (pl.col("threshold").cast(pl.Float32), "the columns are as declared"),
        (pl.lit(None, pl.String).alias("segment"), "no required key is null"),
        (pl.col("tpr") + 1, "rates lie between 0 and 1"),
    ],
)
def test_a_violation_names_its_check(change, failed_check):
    curves = evaluate_frame(make_frame(*SET_B), metrics="roc_auc").curves
    with pytest.raises(RocreportError, match=f"`curves` failed schema validation .*{failed_check}"):
        validate_tables({"curves": curves.with_columns(change)})
