"""Facts that the run plan derives once, so that no two stages can disagree."""

from datetime import date

import polars as pl
import pytest

from rocreport import DataError
from tests.builders import evaluate_frame, make_synthetic_data, run_config
from tests.project.job import run_command


def test_a_dataset_that_only_chooses_a_challengers_threshold_must_still_be_fresh(tmp_path):
    rows = make_synthetic_data(200)
    datasets = {
        "current": rows.with_columns(day=date(2024, 12, 31)),
        "holdout": make_synthetic_data(200, seed=1).with_columns(day=date(2026, 12, 30)),
    }
    with pytest.raises(DataError, match=r"`expect\.max_age_days` is 30"):
        run_config(
            tmp_path,
            datasets,
            columns={"label": "y", "score": ["s", "t"], "time": "day"},
            expect={"max_age_days": 30},
            policy={"threshold": {"s": 0.5, "t": {"choose_on": "current", "rule": "f1"}}},
        )


def test_validate_refuses_what_run_refuses(job):
    pl.read_csv("scores.csv").with_columns(w=1e-200).write_csv("scores.csv")
    validated = run_command("validate", job, "--set", "columns.weight=w")
    ran = run_command("run", job, "--out", "out", "--set", "columns.weight=w")
    assert (validated.code, validated.err) == (3, ran.err)


def test_a_stated_curve_limit_applies_to_any_number_of_groups():
    rows = make_synthetic_data(4000).with_columns(site=(pl.int_range(4000) - 3400).clip(0))

    def count_points(**options):
        curves = evaluate_frame(rows, segments="site", **options).curves
        return curves.filter(segment="0").height

    assert count_points() < count_points(curves=999) <= count_points(curves=1000) <= 1000
