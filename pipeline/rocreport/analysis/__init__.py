"""Validated datasets to one frozen result."""

from rocreport.analysis.pipeline import analyze_datasets, prepare_datasets

__all__ = ["analyze_datasets", "prepare_datasets"]
