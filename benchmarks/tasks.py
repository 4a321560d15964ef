"""A job as rocreport's config, and as the task description that a peer's script takes."""

from pathlib import Path

from benchmarks.jobs import AS_OF, MATURITY_DAYS, THRESHOLD, Job


def _merge_mappings(base: dict, overrides: dict) -> dict:
    merged = dict(base)
    for key, value in overrides.items():
        merged[key] = _merge_mappings(base[key], value) if isinstance(base.get(key), dict) else value
    return merged


def build_config(job: Job, data_path: Path, source: dict) -> dict:
    """`source` is the config entry that reads the rows in `data_path`."""
    spec = job.data
    columns: dict = {"label": "label"}
    policy: dict = {"threshold": THRESHOLD, "fpr_limit": 0.05}
    if spec.class_count:
        columns["class_scores"] = dict(enumerate(spec.score_columns))
    else:
        columns["score"], policy["positive_class"] = spec.score_columns, 1
    optional_roles = {"weight": spec.has_weights, "time": spec.has_times, "id": spec.has_late_labels}
    columns |= {role: role for role, is_used in optional_roles.items() if is_used}
    if spec.has_late_labels:
        labels = {"path": str(data_path.with_name("labels.parquet")), "unmatched": "negative", "known_at": "reported"}
        source = source | {"labels": labels | {"maturity_days": MATURITY_DAYS}}
    if not spec.has_labels:
        source = source | {"columns": {"label": None}}
    config = {"datasets": {"current": source}, "columns": columns, "segments": job.segments, "policy": policy}
    if spec.has_times:
        config["windows"] = "month"
    if spec.baseline_row_count:
        config["datasets"]["baseline"], config["baseline"] = str(data_path.with_name("baseline.parquet")), "baseline"
    if spec.feature_count:
        config["features"] = spec.feature_columns
    return _merge_mappings(config, job.config)


def build_peer_task(job: Job, data_path: Path, source: dict, results_path: Path) -> dict:
    spec = job.data
    groupings = [list(columns) for columns in job.segments]
    if not (job.in_memory and groupings):
        groupings.insert(0, [])
    if spec.has_times:
        groupings += [[*columns, "window"] for columns in groupings]
    segment_columns = sorted({column for columns in job.segments for column in columns})
    return {
        "source": spec.source,
        "path": source.get("path"),
        "uri": source.get("sql", {}).get("uri"),
        "scan_options": {"storage_options": source["storage_options"]} if "storage_options" in source else {},
        "labels_path": str(data_path.with_name("labels.parquet")) if spec.has_late_labels else None,
        "columns": [*spec.score_columns, *segment_columns, *["weight"] * spec.has_weights, *["time"] * spec.has_times],
        "positive_labels": {
            column: index if spec.class_count else 1 for index, column in enumerate(spec.score_columns)
        },
        "baseline_path": str(data_path.with_name("baseline.parquet")),
        "features": spec.feature_columns,
        "groupings": groupings,
        "has_weights": spec.has_weights,
        "in_memory": job.in_memory,
        "threshold": THRESHOLD,
        "as_of": AS_OF,
        "maturity_days": MATURITY_DAYS,
        "results_path": str(results_path),
    }
