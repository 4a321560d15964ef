"""The migration from format version 1, applied in memory when a run is loaded. No stored file is rewritten."""

import hashlib
from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic_core import to_json

from rocreport.messages import Message
from rocreport.results.reasons import attach_reasons
from rocreport.results.schemas import KEYS, create_empty_table
from rocreport.storage.version_1_messages import parse_version_1_message

type JsonObject = dict[str, Any]

VERSION_1_CHANGED_METRICS = ("ece", "psi")
VERSION_1_UNCHANGED_TABLES = ("curves", "histogram", "tradeoff", "projection", "confusion", "folds", "mistakes")
VERSION_1_REDEFINED = (
    "the metrics ece and psi; intervals and standard errors; the tables calibration, deciles, drift and trend; "
    "the gates, the findings and the verdict; the checksums of S3 objects and of queries"
)
"""What a recomputation of a version 1 run cannot compare."""

_DIGEST_COLUMNS = {
    "metrics": ("metric", "value", "lower", "upper", "reason"),
    "gates": ("gate", "metric", "bound", "value", "p_value", "outcome", "reason"),
}
_OPTIONAL_FIELDS = {
    "thresholds": {"class", "chosen_on", "positives", "negatives", "assurance", "chance_over_limit"},
    "records": {"class"},
    "findings": {"values"},
    "datasets": {"inputs", "excluded", "unlabelled", "unused_labels", "labels", "checks"},
}
"""The fields of each list in summary.json that the version 1 digest omits when they are null or empty."""
_DEFAULT_CURVE_POINTS = 1000


def compute_version_1_digest(summary: JsonObject, tables: Mapping[str, pl.DataFrame]) -> str:
    """Return the digest that version 1 gives to its stored `summary` and `tables`, before migration."""
    covered = {name: value for name, value in summary.items() if name not in ("format_version", "digest")}
    for name, optional in _OPTIONAL_FIELDS.items():
        covered[name] = [
            {field: value for field, value in entry.items() if field not in optional or value not in (None, {}, [])}
            for entry in covered[name]
        ]
    parts = [to_json(covered).decode()]
    parts += [tables[name].select(*KEYS, *columns).write_csv() for name, columns in _DIGEST_COLUMNS.items()]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def migrate_config(config: JsonObject, format_version: int) -> JsonObject:
    """Return a manifest's `config` with the values that give it the same meaning in the current version."""
    if format_version > 1:
        return config
    return config | {
        "curves": None if config["curves"] == _DEFAULT_CURVE_POINTS else config["curves"],
        "uncertainty": config["uncertainty"] | {"auc_interval": "delong"},
    }


def migrate_summary(summary: JsonObject, format_version: int) -> JsonObject:
    """Return the content of summary.json in the current version."""
    if format_version > 1:
        return summary
    return summary | {
        "gated": bool(summary["outcomes"]),
        "findings": [_migrate_finding(finding) for finding in summary["findings"]],
        "datasets": [_migrate_dataset_summary(dataset) for dataset in summary["datasets"]],
    }


def migrate_table(table: pl.DataFrame, name: str, format_version: int) -> pl.DataFrame:
    """Return the stored table `name` with every column of the current version. Extra columns are kept, last."""
    if format_version == 1 and "reason" in table.columns:
        table = attach_reasons(table, lambda text: (parse_version_1_message(text), text))
    return pl.concat([create_empty_table(name), table], how="diagonal")


def _migrate_message(text: str, **fields: Any) -> JsonObject:
    return parse_version_1_message(text).to_json() | {"message": text} | fields


def _migrate_dataset_summary(dataset: JsonObject) -> JsonObject:
    row_counts = [
        _migrate_message(reason, kind=kind, rows=rows)
        for kind in ("excluded", "unlabelled", "unused_labels")
        for reason, rows in dataset[kind].items()
    ]
    passed_checks = [_migrate_message(check, column=column) for column, check in dataset["checks"]]
    return dataset | {"row_counts": row_counts, "passed_checks": passed_checks}


def _migrate_finding(finding: JsonObject) -> JsonObject:
    params = dict(finding["values"])
    if "groups" in params:
        names = params["groups"].split("; ")
        params["groups"] = [Message("whole_dataset") if name == "the whole dataset" else name for name in names]
        params["total"] = params["total"] and Message("total_count", {"count": params["count"]})
    return finding | Message(finding["code"], params).to_json()
