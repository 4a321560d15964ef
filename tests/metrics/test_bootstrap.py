import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.builders import evaluate_frame, get_metric_values, make_frame, make_synthetic_data


@pytest.mark.parametrize(("decimals", "weight"), [(None, None), (1, None), (None, "w"), (1, "w")])
def test_it_agrees_with_resampling_the_rows(decimals, weight):
    data = make_synthetic_data(300, decimals=decimals)
    result = evaluate_frame(data, fpr_limit=0.2, weight=weight, uncertainty={"bootstrap": 4000})
    y, s, w = (data[name].to_numpy() for name in ("y", "s", "w"))
    generator, draws = np.random.default_rng(0), []
    for _ in range(300):
        rows = np.concatenate([generator.choice(np.flatnonzero(y == label), (y == label).sum()) for label in (0, 1)])
        sample = {"y_true": y[rows], "y_score": s[rows], "sample_weight": w[rows] if weight else None}
        draws.append([sk.roc_auc_score(**sample), sk.average_precision_score(**sample)])
    error, lower, upper = (get_metric_values(result, name) for name in ("standard_error", "lower", "upper"))
    names = ["roc_auc_bootstrap", "average_precision"]
    assert [error[name] for name in names] == pytest.approx(np.std(draws, axis=0), rel=0.1)
    assert [(lower[name] + upper[name]) / 2 for name in names] == pytest.approx(np.mean(draws, axis=0), abs=0.01)


def test_the_bootstrap_replaces_every_ranking_interval_but_the_aucs():
    plain, resampled = (
        evaluate_frame(make_synthetic_data(100)),
        evaluate_frame(make_synthetic_data(100), uncertainty={"bootstrap": 100}),
    )
    assert get_metric_values(plain, "lower")["roc_auc"] == get_metric_values(resampled, "lower")["roc_auc"]
    assert (
        get_metric_values(plain, "lower")["average_precision"]
        != get_metric_values(resampled, "lower")["average_precision"]
    )


def test_no_replicate_lacks_a_rare_class():
    result = evaluate_frame(make_frame([30.5, 20.5], list(range(38))), fpr_limit=0.3, uncertainty={"bootstrap": 500})
    for name in ("roc_auc_bootstrap", "average_precision", "partial_auc", "tpr_at_fpr_limit"):
        assert (
            get_metric_values(result, "lower")[name]
            <= get_metric_values(result)[name]
            <= get_metric_values(result, "upper")[name]
        )
    assert get_metric_values(result, "lower")["roc_auc_bootstrap"] > 0.3


def test_the_seed_decides_and_the_threads_do_not():
    script = (
        "import sys; from tests.builders import *;"
        "print(evaluate_frame(make_synthetic_data(9000), segments=['region'], score=['s', 't'], weight='w',"
        " fpr_limit=0.1, threshold=0.5, uncertainty={'bootstrap': 200, 'seed': int(sys.argv[1])}).digest)"
    )
    one, many, other = (
        subprocess.check_output([sys.executable, "-c", script, seed], env=os.environ | {"POLARS_MAX_THREADS": threads})
        for seed, threads in [("0", "1"), ("0", "5"), ("1", "1")]
    )
    assert one == many != other
