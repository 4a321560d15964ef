"""Metrics, and the statistics that they read. Importing a module registers its declarations, in table order."""

# ruff: noqa: F401, I001
from rocreport.metrics import common_statistics
from rocreport.metrics import confusion
from rocreport.metrics import classification
from rocreport.metrics import ranking
from rocreport.metrics import calibration
from rocreport.metrics import recalibration
from rocreport.metrics import net_benefit
from rocreport.metrics import gains
from rocreport.metrics import comparison
from rocreport.metrics import folds
from rocreport.metrics import multiclass
from rocreport.metrics import drift
from rocreport.metrics import fairness
from rocreport.metrics.change import register_change_metrics
from rocreport.metrics import data_health
from rocreport.metrics.registry import REGISTRY, Metric

register_change_metrics()

__all__ = ["REGISTRY", "Metric"]
