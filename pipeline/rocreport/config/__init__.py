"""Loads a YAML config into frozen, typed models."""

from rocreport.config.loading import apply_report_overrides, build_config, load_config
from rocreport.config.model import Config

__all__ = ["Config", "apply_report_overrides", "build_config", "load_config"]
