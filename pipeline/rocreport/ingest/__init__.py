"""Turns the batches that readers produce into typed, validated datasets."""

from rocreport.ingest.pipeline import list_required_columns, load_datasets
from rocreport.issues import InvalidData

__all__ = ["InvalidData", "list_required_columns", "load_datasets"]
