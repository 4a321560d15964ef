"""The roles that `init --data` infers, and the config that it writes for them."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rocreport
from rocreport.cli.column_inference import InferredColumns, infer_columns
from rocreport.errors import DataError
from tests.builders import make_synthetic_data
from tests.project.job import run_command

DATA = make_synthetic_data(120, decimals=4)
CLASSES = ["billing", "login", "login help"]
PROBABILITIES = np.random.default_rng(0).dirichlet([1, 1, 1], 120).round(3)
CLASS_INDICES = np.arange(120) % 3


def run_draft(file, **overrides):
    """Run `init --data` on `file`, and then its config with `overrides`."""
    assert run_command("init", file.parent / "draft", "--data", file).code == 0
    return rocreport.run(file.parent / "draft/config.yaml", overrides=overrides)


def get_headline_metric(result, name):
    return result.metrics.filter(metric=name, segment_by="overall")["value"].item()


def test_the_likely_columns_of_a_spreadsheet_export(write_file):
    rows = (f"{n};{'Yes' if n < 3 else 'no'};0,{n:02};{n % 2};{'ab'[n % 2]};25.03.2026;{n},5\n" for n in range(20))
    header = "Churn, March, draft\n\nCustomerID;churned;p_churn;predicted;region;scored_on;spend\n"
    assert infer_columns(write_file(header + "".join(rows))) == InferredColumns(
        names=("CustomerID", "churned", "p_churn", "predicted", "region", "scored_on", "spend"),
        has_header=True,
        row_count=20,
        label="churned",
        label_counts={"no": 17, "Yes": 3},
        label_alternatives=(),
        scores=("p_churn",),
        class_scores={},
        id="CustomerID",
        cluster=None,
        time="scored_on",
        segments=("region",),
    )


def test_roles_are_inferred_from_values_without_keywords(write_file):
    inferred = infer_columns(write_file("u,v,w\nm,1,0.75\nf,1,0.5\nf,0,0.125\nm,0,0.25\n"))
    assert (inferred.label, inferred.scores, inferred.segments) == ("v", ("w",), ("u",))


@pytest.mark.parametrize(
    ("header", "label", "score"),
    [
        ("y_pred,y_true,credit_score,p", "y_true", "p"),
        ("is_new,fraud_flag,amount,model_output", "fraud_flag", "model_output"),
        ("is_new,readmitted,amount,readmit_risk", "readmitted", "readmit_risk"),
        ("y_pred,has_late_payment,amount,score", None, "score"),
    ],
)
def test_a_feature_or_a_prediction_is_not_taken_for_the_label_or_the_score(write_file, header, label, score):
    inferred = infer_columns(write_file(f"{header}\n1,1,700,0.9\n1,1,650,0.7\n0,0,500,0.2\n1,0,610,0.6\n"))
    assert (inferred.label, inferred.scores[0]) == (label, score)


def test_an_encoding_can_be_named(write_file):
    inferred = infer_columns(write_file("正解,スコア\n不正,0.9\n正常,0.1\n".encode("cp932")), encoding="cp932")
    assert (inferred.label, inferred.scores, inferred.label_counts) == ("正解", ("スコア",), {"不正": 1, "正常": 1})


def test_a_file_that_cannot_be_read_is_a_data_error(write_file):
    with pytest.raises(DataError, match=r"a\.parquet"):
        infer_columns(write_file("junk", "a.parquet"))


def test_of_two_class_probabilities_the_second_is_the_score(write_file):
    assert infer_columns(write_file("y,proba_0,proba_1\n1,0.1,0.9\n0,0.7,0.3\n")).scores == ("proba_1",)
    assert infer_columns(write_file("y,p_old,p_new\n1,0.8,0.9\n0,0.2,0.3\n")).scores == ("p_old", "p_new")


@pytest.mark.parametrize(
    ("label_name", "scores"),
    [
        ("topic", {f"p_{name}": PROBABILITIES[:, index] for index, name in reversed(list(enumerate(CLASSES)))}),
        ("topic", {name: PROBABILITIES[:, index] * 3 for index, name in enumerate(CLASSES)}),
        ("label", {"probabilities": PROBABILITIES.tolist()}),
    ],
)
def test_multiclass_scores(write_file, label_name, scores):
    features = {"utilization": DATA["s"], "region": DATA["region"], "is_new": DATA["y"]}
    frame = pl.DataFrame({**features, label_name: np.array(CLASSES)[CLASS_INDICES], **scores})
    result = run_draft(write_file(frame, "scores.parquet"))
    expected = np.mean([roc_auc_score(index == CLASS_INDICES, PROBABILITIES[:, index]) for index in range(3)])
    assert get_headline_metric(result, "roc_auc_macro") == pytest.approx(expected)


def test_multiclass_scores_without_labels(write_file):
    frame = pl.DataFrame(PROBABILITIES, ["p_cat", "p_cow", "p_dog"]).with_columns(DATA["region"])
    columns = run_draft(write_file(frame)).config.columns
    assert (columns.label, columns.class_scores) == (None, {"cat": "p_cat", "cow": "p_cow", "dog": "p_dog"})


def test_data_without_labels(write_file):
    file = write_file(DATA.select("region", score="s", is_premium=pl.col("s") > 0.4, cabin_class="k"))
    result = run_draft(file)
    assert (result.config.columns.label, get_headline_metric(result, "scored_rows")) == (None, 120)
    assert "If one of [is_premium] is, name it." in (file.parent / "draft/config.yaml").read_text()


@pytest.mark.parametrize(
    ("nested", "path"),
    [
        (pl.concat_list(1 - pl.col("s"), "s"), "output[1]"),
        (pl.struct(scores=pl.struct(ok=1 - pl.col("s"), fraud="s")), "output.scores.fraud"),
        (pl.format("[{}, {}]", 1 - pl.col("s"), "s"), "output[1]"),
        (
            pl.struct(
                type=1,
                size=pl.lit(None, pl.Int32),
                indices=pl.lit(None, pl.List(pl.Int32)),
                values=pl.concat_list(1 - pl.col("s"), "s"),
            ),
            "output.values[1]",
        ),
    ],
)
def test_nested_scores(write_file, nested, path):
    file = write_file(DATA.select("y", "w", output=nested), "scores.parquet")
    result = run_draft(file, policy={"positive_class": 1})
    assert result.config.columns.score == (path,)
    assert get_headline_metric(result, "roc_auc") == pytest.approx(roc_auc_score(DATA["y"], DATA["s"]))


def test_a_file_without_a_header(write_file):
    rows = ["1,0.9,a,1", "0,0.2,a,1", "1,0.4,a,1", "0,0.6,a,1", "1,0.7,b,1", "0,0.1,b,1", "0,0.3,b,1", "1,0.8,b,1"]
    result = run_draft(write_file("\n".join(rows)), policy={"positive_class": 1})
    assert result.config.datasets["current"].header == ("column_1", "column_2", "column_3", "column_4")
    assert get_headline_metric(result, "roc_auc") == 0.9375


def make_monitoring_frame():
    index = pl.int_range(pl.len())
    dates = {"signup_date": pl.date(2020, 1, 1), "event_time": pl.date(2026, 1, 1 + index % 28)}
    return DATA.select("y", customer_id=index // 3, order_id=index, score="s", **dates)


def test_a_time_column_and_a_repeated_customer_id(write_file):
    config = run_draft(write_file(make_monitoring_frame()), policy={"positive_class": 1}).config
    assert (config.columns.id, config.columns.cluster, config.columns.time) == ("order_id", "customer_id", "event_time")
    assert not config.segments


def test_the_commented_baseline_and_late_labels_work_when_uncommented(write_file):
    frame = make_monitoring_frame()
    directory = write_file(frame).parent / "draft"
    run_command("init", directory, "--data", directory.parent / "scores.csv")
    frame.head(90).write_csv(directory / "reference.csv")
    frame.select("order_id", "y").write_csv(directory / "outcomes.csv")
    config_file = Path(directory, "config.yaml")
    keys = r"labels:|  path:|  unmatched:|  maturity_days:|reference:|baseline:|windows:"
    config_file.write_text(re.sub(rf"(?m)^( *)# (?={keys})", r"\1", config_file.read_text()))
    result = rocreport.run(config_file, overrides={"policy.positive_class": 1}, as_of="2026-03-15")
    assert (result.config.baseline, result.config.datasets["current"].labels.maturity_days) == ("reference", 30)


def test_a_wide_file_has_its_named_columns_found(write_file):
    features = {f"feature_{index}": DATA["w"].head(20) for index in range(1000)}
    frame = (
        pl.DataFrame(features).insert_column(400, DATA["y"].head(20)).insert_column(500, DATA["s"].head(20).alias("p"))
    )
    inferred = infer_columns(write_file(frame))
    assert (inferred.label, inferred.scores) == ("y", ("p",))


def test_a_label_is_recognized_by_its_values(write_file):
    assert infer_columns(write_file("product,status,score\ncard,good,700\nloan,Bad,520\n")).label == "status"
