"""The peers that do more than point estimates. Usage: monitors.py PEER TASK_JSON."""

import json
import sys
from pathlib import Path


def read_rows(task, path_key="path"):
    import pandas as pd

    rows = pd.read_parquet(task[path_key], columns=[*task["columns"], *task["features"], "label"])
    return rows.assign(flagged=(rows["score_0"] >= task["threshold"]).astype("int8"))


def run_evidently(task):
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.presets import ClassificationPreset

    classification = BinaryClassification(target="label", prediction_probas="score_0", pos_label=1)
    data = Dataset.from_pandas(read_rows(task)[["label", "score_0"]], DataDefinition(classification=[classification]))
    snapshot = Report([ClassificationPreset(probas_threshold=task["threshold"])]).run(data)
    snapshot.save_html(str(Path(task["results_path"]).with_name("evidently.html")))
    metrics = snapshot.dict()["metrics"]
    return {"roc_auc": [next(metric["value"] for metric in metrics if metric["metric_name"].startswith("RocAuc("))]}


def run_nannyml(task):
    import nannyml

    calculator = nannyml.PerformanceCalculator(
        metrics=["roc_auc", "average_precision", "confusion_matrix"],
        y_true="label",
        y_pred="flagged",
        y_pred_proba="score_0",
        timestamp_column_name="time",
        chunk_period="M",
        problem_type="classification_binary",
    )
    # Fitting measures the reference data's windows, so fitting on all rows is the least work that gives all twelve.
    results = calculator.fit(read_rows(task)).result.to_df()
    peer_names = {
        "roc_auc": "roc_auc",
        "average_precision": "average_precision",
        "tp": "true_positive",
        "fp": "false_positive",
    }
    return {name: results[peer_name, "value"].astype(float).tolist() for name, peer_name in peer_names.items()}


def run_nannyml_drift(task):
    """NannyML's default method is the Jensen-Shannon distance, so no value is comparable with a PSI."""
    import nannyml

    calculator = nannyml.UnivariateDriftCalculator(task["features"], timestamp_column_name="time", chunk_period="M")
    results = calculator.fit(read_rows(task, "baseline_path")).calculate(read_rows(task))
    return {"scored_rows": count_chunk_rows(results.filter(period="analysis").to_df(), ("chunk", "chunk"))}


def run_nannyml_cbpe(task):
    import nannyml

    estimator = nannyml.CBPE(
        metrics=["roc_auc", "average_precision", "recall", "specificity", "precision"],
        y_true="label",
        y_pred="flagged",
        y_pred_proba="score_0",
        timestamp_column_name="time",
        chunk_period="M",
        problem_type="classification_binary",
    )
    results = estimator.fit(read_rows(task, "baseline_path")).estimate(read_rows(task).drop(columns="label"))
    return {"estimated_roc_auc": results.filter(period="analysis").to_df()["roc_auc", "value"].astype(float).tolist()}


def count_chunk_rows(results, column_prefix):
    return (results[(*column_prefix, "end_index")] - results[(*column_prefix, "start_index")] + 1.0).tolist()


def run_rapidstats_bootstrap(task):
    import polars as pl
    from rapidstats import Bootstrap

    rows = pl.read_parquet(task["path"], columns=["label", "score_0"])
    lower, auc, upper = Bootstrap(400, sampling_method="poisson", seed=0).roc_auc(rows["label"] == 1, rows["score_0"])
    return {"roc_auc": [auc], "lower": [lower], "upper": [upper]}


PEERS = {
    "evidently": run_evidently,
    "nannyml": run_nannyml,
    "nannyml-drift": run_nannyml_drift,
    "nannyml-cbpe": run_nannyml_cbpe,
    "rapidstats-bootstrap": run_rapidstats_bootstrap,
}
"""Each function returns columns of overall values: one row, or one for each month."""

if __name__ == "__main__":
    import pyarrow.parquet

    task = json.loads(sys.argv[2])
    results = PEERS[sys.argv[1]](task)
    row_count = len(next(iter(results.values())))
    months = range(1, 13) if row_count > 1 else [0]
    keys = {"scorer": ["score_0"] * row_count, "segment": ["overall"] * row_count, "month": months}
    pyarrow.parquet.write_table(pyarrow.table(results | keys), task["results_path"])
