"""Validate a classifier's scored data and report on it."""

from rocreport.errors import ConfigError, DataError, RocreportError
from rocreport.version import __version__

# polars and pandera are imported on first use, so that `rocreport --help` starts quickly.
lazy from rocreport.api import Result, evaluate, load, run

__all__ = ["ConfigError", "DataError", "Result", "RocreportError", "__version__", "evaluate", "load", "run"]
