"""Time `evaluate` for AUC and AP on a loaded frame, and print the seconds. Usage: in_memory.py TASK_JSON OUT_PATH."""

import json
import sys
import time

import polars as pl

import rocreport

if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    rows = pl.read_parquet(task["path"], columns=[*task["columns"], "label"])
    segments = [columns for columns in task["groupings"] if columns]
    options = {"label": "label", "score": "score_0", "positive_class": 1, "metrics": ["roc_auc", "average_precision"]}
    rocreport.evaluate(rows.head(1000), segments=segments, **options)  # Triggers the lazy imports.
    start_time = time.perf_counter()
    result = rocreport.evaluate(rows, segments=segments, **options)
    print(time.perf_counter() - start_time)
    result.metrics.write_parquet(sys.argv[2])
