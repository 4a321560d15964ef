import numpy as np
import pytest

import rocreport
from tests.builders import evaluate_frame, make_synthetic_data


@pytest.mark.parametrize(
    ("groups", "options", "limit"),
    [
        (90_000, {"score": ["s", "t", "w", "n", "k", "g"]}, "500,000"),
        (90_000, {"fold": "f"}, "5,000,000"),
        (1000, {"uncertainty": {"bootstrap": 100_000}}, "25,000,000"),
        (2, {"uncertainty": {"bootstrap": 100_000}}, "5,000,000,000"),
    ],
)
def test_work_beyond_a_limit_is_refused(groups, options, limit):
    rows = make_synthetic_data(100_000).with_columns(g=np.arange(100_000) % groups, f=np.arange(100_000) % 60)
    with pytest.raises(rocreport.ConfigError, match=rf"the limit is {limit}\."):
        evaluate_frame(rows.with_columns(unit="g"), segments=["unit"], **options)
