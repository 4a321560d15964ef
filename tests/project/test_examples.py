"""The examples tell the stories that their comments promise."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rocreport
from rocreport.resources import get_resource_directory
from scripts import make_examples

CONFIGS = get_resource_directory("configs")


@pytest.mark.parametrize(
    "name", sorted({file.parent.name for file in CONFIGS.glob("*/config.yaml")} - {"incident", "monitoring"})
)
def test_an_example_passes_on_any_day(name):
    config, quick = CONFIGS / name / "config.yaml", ["uncertainty.bootstrap=0"]
    early, late = (rocreport.run(config, as_of=day, overrides=quick) for day in ("2025-01-01", "2099-01-01"))
    assert early.summary.exit_code == 0
    assert_frame_equal(early.gates, late.gates)


def test_monitoring_fails_once_septembers_labels_are_in():
    config = CONFIGS / "monitoring/config.yaml"
    assert rocreport.run(config, as_of="2024-09-30").summary.exit_code == 0
    for as_of in ("2024-10-31", None):
        failed = rocreport.run(config, as_of=as_of).gates.filter("decisive", outcome="fail")
        assert set(failed["segment"]) == {"marketplace"}


def test_the_script_makes_the_examples_data(tmp_path):
    make_examples.main(tmp_path)
    made = sorted(file.relative_to(tmp_path) for file in tmp_path.rglob("*.*"))
    assert made == sorted(file.relative_to(CONFIGS) for file in CONFIGS.glob("*/data/**/*.*"))
    for file in made:
        if file.suffix == ".parquet":
            assert_frame_equal(pl.read_parquet(tmp_path / file), pl.read_parquet(CONFIGS / file))
        else:
            assert (tmp_path / file).read_bytes() == (CONFIGS / file).read_bytes()
