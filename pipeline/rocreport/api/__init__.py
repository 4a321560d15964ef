"""The entry points that Python callers and the command line share."""

from rocreport.api.evaluate import evaluate
from rocreport.api.result import Result, load
from rocreport.api.run import run

__all__ = ["Result", "evaluate", "load", "run"]
