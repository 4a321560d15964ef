import re
from datetime import date

import numpy as np
import pandas as pd
import pandera.polars as pa
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import rocreport
from rocreport.results.validation import validate_tables
from tests.builders import evaluate_frame, get_metric_values, make_synthetic_data, run_config

DATA = make_synthetic_data(200)
OPTIONS = {"segments": ["region"], "threshold": np.float64(0.5)}


@pytest.mark.parametrize("convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_any_frame_gives_the_same_metrics(convert):
    assert_frame_equal(evaluate_frame(convert(DATA), **OPTIONS).metrics, evaluate_frame(DATA, **OPTIONS).metrics)


def test_a_file_gives_the_same_metrics(tmp_path):
    from_file = run_config(tmp_path, {"data": DATA}, segments=["region"], policy={"threshold": 0.5})
    assert_frame_equal(from_file.metrics, evaluate_frame(DATA, **OPTIONS).metrics, check_exact=True)


def test_unused_pandas_columns_may_have_any_type():
    frame = DATA.to_pandas().assign(notes=[object(), 1] * 100)
    assert get_metric_values(evaluate_frame(frame))["rows"] == 200


def test_only_the_requested_metrics_are_computed():
    result = evaluate_frame(DATA, metrics=["average_precision", "roc_auc"])
    assert result.metrics["metric"].to_list() == ["roc_auc", "average_precision"]
    with pytest.raises(rocreport.ConfigError, match="Did you mean `roc_auc`"):
        evaluate_frame(DATA, metrics=["rocauc"])


def test_a_value_that_is_not_a_frame_is_rejected():
    with pytest.raises(rocreport.DataError, match="cannot be read as a polars, pandas or Arrow table"):
        evaluate_frame(3.5)


@pytest.mark.parametrize(
    ("table", "fault", "rule"),
    [
        ("metrics", {"value": pl.col("value").fill_null(float("nan"))}, "no number is NaN"),
        ("metrics", {"reason": pl.lit(None, pl.String)}, "a null value has a reason"),
        ("metrics", {"value": pl.col("value") + (pl.col("segment") == "east")}, "rows add up"),
        ("curves", {"tpr": pl.col("tpr") * 2}, "rates lie between 0 and 1"),
    ],
)
def test_a_faulty_table_never_leaves(monkeypatch, table, fault, rule):
    monkeypatch.setenv("PANDERA_VALIDATION_ENABLED", "False")
    faulty = evaluate_frame(DATA, **OPTIONS).tables[table].with_columns(**fault)
    with pytest.raises(rocreport.RocreportError, match=rule):
        validate_tables({table: faulty})


def test_an_ordered_pandas_categorical_keeps_its_order():
    frame = DATA.to_pandas()
    frame["region"] = frame["region"].astype("category").cat.reorder_categories(["west", "east", "north"], ordered=True)
    segments = evaluate_frame(frame, segments="region").metrics["segment"].unique(maintain_order=True)
    assert segments.to_list() == ["overall", "west", "east", "north"]


def test_a_section_that_would_replace_the_arguments_is_refused():
    with pytest.raises(rocreport.ConfigError, match="policy: `evaluate` takes this section's keys as arguments"):
        evaluate_frame(DATA, policy={"threshold": 0.5})


def test_the_contract_reaches_pandas_columns_with_no_other_role():
    with pytest.raises(rocreport.DataError, match="k: 59 rows have a value above the expected maximum of 2"):
        evaluate_frame(DATA.to_pandas(), expect={"columns": {"k": {"max": 2}}})


def test_the_champion_is_gated_when_only_a_challenger_has_metrics():
    result = evaluate_frame(DATA, score=["s", "t"], metrics=["roc_auc_diff"])
    assert not any(record.gated for record in result.summary.records if record.model == "t")


def test_a_dataset_without_folds_has_a_reason(tmp_path):
    sources = {"a": {"path": "a.parquet", "columns": {"fold": "k"}}, "b": "a.parquet"}
    result = run_config(tmp_path, {"a": DATA}, sources=sources)
    assert get_metric_values(result, "reason", dataset="b")["roc_auc_fold_mean"] == "the dataset has no folds"


def test_column_names_match_as_in_a_file():
    frame = DATA.to_pandas().rename(columns={"s": "Fraud Score"}).assign(notes=[object(), 1] * 100)
    assert_frame_equal(
        evaluate_frame(frame, score="fraud_score").metrics.drop("model"), evaluate_frame(DATA).metrics.drop("model")
    )


def test_a_frame_without_labels():
    values = get_metric_values(evaluate_frame(DATA.drop("y"), label=None, threshold=0.5))
    assert (values["scored_rows"], values["roc_auc"]) == (200, None)
    assert values["flag_rate"] == (DATA["s"] >= 0.5).mean()


def test_history_gives_a_trend_and_is_not_written(tmp_path):
    options = {"history": str(tmp_path / "history"), "report": {"model": {"name": "churn"}}}
    run_config(tmp_path, {"data": DATA}, as_of="2026-11-30", out=tmp_path / "out", **options)
    files = set((tmp_path / "history").rglob("*"))
    trend = evaluate_frame(DATA, as_of="2026-12-31", **options).trend
    assert trend["as_of"].unique().sort().to_list() == [date(2026, 11, 30), date(2026, 12, 31)]
    assert set((tmp_path / "history").rglob("*")) == files


def test_a_named_pandas_index_is_a_column():
    frame = DATA.with_row_index("row").to_pandas().set_index(["row", "region"])
    assert_frame_equal(evaluate_frame(frame, id="row", **OPTIONS).metrics, evaluate_frame(DATA, **OPTIONS).metrics)


def test_pandas_cut_segments_keep_their_names_and_order():
    frame = DATA.to_pandas().assign(band=lambda rows: pd.cut(rows["w"] * 10, [0, 5, 10, 25]))
    rows = evaluate_frame(frame, segments="band").metrics.filter(segment_by="band", metric="rows")
    expected = [(f'"{band}"', count) for band, count in frame["band"].value_counts(sort=False).items()]
    assert rows.select("segment", "value").rows() == [*expected, ("(missing)", frame["band"].isna().sum())]


@pytest.mark.parametrize(
    "convert", [pl.Series.to_numpy, pl.Series.to_list, pl.Series.to_pandas, pl.Series.to_arrow, pl.Series.clone]
)
def test_arrays_give_the_same_metrics_as_a_frame(convert):
    y, s, t, w, region = (convert(DATA[name]) for name in ("y", "s", "t", "w", "region"))
    result = evaluate_frame(None, label=y, score={"s": s, "t": t}, weight=w, segments={"region": region})
    assert_frame_equal(result.metrics, evaluate_frame(DATA, score=["s", "t"], weight="w", segments="region").metrics)


def test_an_array_beside_a_frame_hides_none_of_its_columns():
    result = evaluate_frame(DATA.to_pandas().assign(Score="a"), score=DATA["t"].to_numpy()[:, None], segments="Score")
    assert result.metrics["segment"].unique().sort().to_list() == ["a", "overall"]
    assert get_metric_values(result)["roc_auc"] == pytest.approx(roc_auc_score(DATA["y"], DATA["t"]))


def test_class_scores_from_a_probability_matrix():
    probabilities = np.random.default_rng(0).dirichlet([1, 1, 1], 60)
    classes, labels = np.arange(3), np.arange(60) % 3
    result = evaluate_frame(None, label=labels, class_scores=dict(zip(classes, probabilities.T, strict=True)))
    macro_auc = result.metrics.filter(metric="roc_auc_macro")["value"].item()
    assert macro_auc == pytest.approx(roc_auc_score(labels, probabilities, multi_class="ovr"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"label": [1, 0], "score": [0.5, 0.2, 0.1]}, "different row counts: label has 2, score has 3."),
        ({"label": [1, 0], "score": np.eye(2)}, "score: must have one value for each row, but has the shape (2, 2)."),
        ({"label": pd.Series([1, 0]), "score": pd.Series([0.1, 0.9], index=[1, 0])}, "score: its index has the same"),
        ({"label": ["1", "0", float("nan")], "score": [0.5, 0.2, 0.1]}, "`missing='exclude'`"),
        ({"label": [1, 0, 1], "score": np.ma.array([0.5, 0.2, 0.1], mask=[0, 0, 1])}, "`missing='exclude'`"),
    ],
)
def test_invalid_arrays(arrays, message):
    with pytest.raises(rocreport.DataError, match=re.escape(message)):
        evaluate_frame(None, **arrays)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fpr_limit": 5}, "fpr_limit: must be at most 1."),
        ({"positive_class": None}, "positive_class: is required."),
        ({"windows": "month"}, "windows: needs `time`."),
        ({"missing": "drop"}, "missing: must be `error` or `exclude`."),
        ({"gates": ["roc_auc"]}, "gates.0: must be a mapping of keys to values."),
        ({"treshold": 0.5}, "treshold: is not an argument of `evaluate`. Did you mean `threshold`?"),
        ({"fpr_limit": 5, "threshold": "x"}, "The arguments have 2 problems:\n  fpr_limit: "),
    ],
)
def test_errors_name_arguments(options, message):
    with pytest.raises(rocreport.ConfigError) as caught:
        evaluate_frame(DATA, **options)
    assert str(caught.value).startswith(message)
    assert "indentation" not in str(caught.value)


def test_any_key_of_a_dataset_or_the_policy_is_an_argument():
    waiver = {"gate": "ks", "owner": "Risk", "reason": "Retraining", "until": "2027-01-01"}
    result = evaluate_frame(DATA, where={"plan": "a"}, gates=[{"metric": "ks", "min": 0.99}], waivers=[waiver])
    assert get_metric_values(result)["rows"] == (DATA["plan"] == "a").sum()
    assert result.gates["outcome"].to_list() == ["waived"]


def test_a_pandas_frame_supplies_the_columns_of_every_role_and_section():
    data = DATA.with_columns(customer=pl.int_range(pl.len()) // 2, flagged=pl.col("t") > 0.5)
    options = {"cluster": "customer", "grade": "k", "prediction": "flagged", "features": ["w"], "segments": "plan"}
    options["fairness"] = [{"segment_by": "plan"}]
    result = evaluate_frame(data.to_pandas().assign(notes=object()), **options)
    assert_frame_equal(result.metrics, evaluate_frame(data, **options).metrics)
    assert get_metric_values(result)["tp"] == data.filter("flagged", y=1).height


def test_a_pandera_model_checks_the_rows():
    class Orders(pa.DataFrameModel):
        k: int = pa.Field(le=2)

    with pytest.raises(rocreport.DataError, match="k: 59 rows"):
        evaluate_frame(DATA.to_pandas(), expect={"schema": Orders})
