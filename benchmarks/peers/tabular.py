"""AUC, AP and confusion counts for each group, by one of the libraries that compute metrics from a table.

Usage: tabular.py PEER TASK_JSON. Each peer reads only the columns that it needs.
"""

import json
import sys
import time
from datetime import datetime, timedelta

import polars as pl

METRICS = ("roc_auc", "average_precision", "tp", "fp", "fn", "tn")
SCANNERS = {"csv": pl.scan_csv, "csv.gz": pl.scan_csv, "arrow": pl.scan_ipc, "jsonl": pl.scan_ndjson}


def read_rows(task):
    columns = [*task["columns"], "id" if task["labels_path"] else "label"]
    source, path = task["source"], task["path"]
    if source in ("sqlite", "postgresql"):
        return pl.read_database_uri("select * from scores", task["uri"], engine="adbc")
    if source == "xlsx":
        return pl.read_excel(path)
    rows = SCANNERS.get(source, pl.scan_parquet)(path, **task["scan_options"]).select(columns)
    if task["labels_path"]:
        cutoff = datetime.fromisoformat(task["as_of"]) + timedelta(1)
        labels = pl.scan_parquet(task["labels_path"]).filter(pl.col("reported") < cutoff).select("id", "label")
        rows = rows.filter(pl.col("time") < cutoff - timedelta(task["maturity_days"])).join(labels, "id", "left")
        rows = rows.with_columns(pl.col("label").fill_null(0))
    return (rows.with_columns(window=pl.col("time").dt.month()) if "time" in columns else rows).collect()


def build_confusion_expressions(is_positive, score, task):
    if task["in_memory"]:
        return {}
    is_flagged = score >= task["threshold"]
    masks = {
        "tp": is_flagged & is_positive,
        "fp": is_flagged & ~is_positive,
        "fn": ~is_flagged & is_positive,
        "tn": ~is_flagged & ~is_positive,
    }
    return {name: (mask * pl.col("weight") if task["has_weights"] else mask).sum() for name, mask in masks.items()}


def aggregate_groups(rows, group_columns, expressions):
    return rows.group_by(group_columns).agg(**expressions) if group_columns else rows.select(**expressions)


def run_polars_ds(rows, group_columns, is_positive, score, task):
    import polars_ds

    expressions = build_confusion_expressions(is_positive, score, task)
    expressions["metrics"] = polars_ds.query_binary_metrics(is_positive, score, task["threshold"])
    results = aggregate_groups(rows, group_columns, expressions).unnest("metrics")
    return results.rename({"avg_precision": "average_precision"}, strict=False)


def run_polarbearings(rows, group_columns, is_positive, score, task):
    import polarbearings

    weight = "weight" if task["has_weights"] else None
    areas = {
        name: getattr(polarbearings, name)(is_positive, score, weight=weight, pos_label=True)
        for name in ("roc_auc", "average_precision")
    }
    return aggregate_groups(rows, group_columns, areas | build_confusion_expressions(is_positive, score, task))


def run_rapidstats(rows, group_columns, is_positive, score, task):
    from rapidstats import metrics

    def compute_areas(group):
        columns = [group["is_positive"], group["score"], group["weight"] if task["has_weights"] else None]
        return {"roc_auc": metrics.roc_auc(*columns), "average_precision": metrics.average_precision(*columns)}

    frame = rows.select(*group_columns, *["weight"] * task["has_weights"], is_positive=is_positive, score=score)
    groups = frame.partition_by(group_columns, as_dict=True) if group_columns else {(): frame}
    areas = pl.DataFrame(
        [dict(zip(group_columns, key, strict=True)) | compute_areas(group) for key, group in groups.items()]
    )
    if task["in_memory"]:
        return areas
    counts = aggregate_groups(rows, group_columns, build_confusion_expressions(is_positive, score, task))
    return areas.join(counts, group_columns) if group_columns else areas.hstack(counts)


def run_scikit_learn(rows, group_columns, is_positive, score, task):
    from sklearn import metrics

    def compute_metrics(group):
        labels, scores = group["is_positive"], group["score"]
        counts = metrics.confusion_matrix(labels, scores >= task["threshold"]).ravel().tolist()
        areas = {
            "roc_auc": metrics.roc_auc_score(labels, scores),
            "average_precision": metrics.average_precision_score(labels, scores),
        }
        return areas | dict(zip(("tn", "fp", "fn", "tp"), counts, strict=True))

    frame = rows.select(*group_columns, is_positive=is_positive, score=score).to_pandas()
    groups = frame.groupby(group_columns) if group_columns else [((), frame)]
    return pl.DataFrame([dict(zip(group_columns, key, strict=True)) | compute_metrics(group) for key, group in groups])


PEERS = {
    "polars-ds": run_polars_ds,
    "polarbearings": run_polarbearings,
    "rapidstats": run_rapidstats,
    "scikit-learn": run_scikit_learn,
}


def iter_results(run_peer, rows, task):
    """Yield a frame of `METRICS` and their keys for each score column and grouping."""
    for score_column, positive_label in task["positive_labels"].items():
        for group_columns in task["groupings"]:
            results = run_peer(rows, group_columns, pl.col("label") == positive_label, pl.col(score_column), task)
            segment_columns = [column for column in group_columns if column != "window"]
            yield results.select(
                pl.selectors.by_name(METRICS, require_all=False).cast(pl.Float64),
                scorer=pl.lit(score_column),
                segment=pl.concat_str(segment_columns, separator=",") if segment_columns else pl.lit("overall"),
                month=pl.col("window").cast(pl.Int64) if "window" in group_columns else pl.lit(0, pl.Int64),
            )


if __name__ == "__main__":
    run_peer, task = PEERS[sys.argv[1]], json.loads(sys.argv[2])
    rows = read_rows(task)
    if task["in_memory"]:  # Triggers the lazy imports.
        list(iter_results(run_peer, rows.head(1000).with_columns(pl.col(pl.String).first()), task))
    start_time = time.perf_counter()
    results = pl.concat(iter_results(run_peer, rows, task))
    if task["in_memory"]:
        print(time.perf_counter() - start_time)
    results.write_parquet(task["results_path"])
