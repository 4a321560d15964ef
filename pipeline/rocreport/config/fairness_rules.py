"""Cross-key rules for `fairness`."""

from rocreport.config.model import Config
from rocreport.config.rules import Violations, find_duplicates


def check_fairness(config: Config) -> Violations:
    if config.fairness and config.columns.class_scores:
        yield ("fairness",), "needs one positive class, so it cannot be combined with `columns.class_scores`."
    for name in find_duplicates(comparison.segmentation for comparison in config.fairness):
        yield ("fairness",), f"lists `segment_by: {name}` twice. A segmentation has one reference."
