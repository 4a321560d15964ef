"""Hashes that tell the configs of unnamed models apart."""

import hashlib
import json
import re

from rocreport.config.model import Config
from rocreport.config.secrets import dump_redacted_config

_DATE = re.compile(r"(?:19|20)\d\d(?:[-_/.]?[QW]?\d\d?){0,2}", re.IGNORECASE)


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def hash_sources(config: Config) -> str:
    """Return a hash of what the datasets read. Secrets and dates are masked, so next month's file has the same hash."""
    sources = {
        name: [dataset["path"], dataset["sql"] and dataset["sql"]["query"], dataset["where"]]
        for name, dataset in dump_redacted_config(config)["datasets"].items()
    }
    return hash_text(_DATE.sub("", json.dumps(sources, sort_keys=True, default=str)))


def get_model_id(config: Config) -> str:
    """Return `report.model.name` or, without one, an id of the data that the config reads.

    Without a title either, only the config's directory can tell two models with the same relative paths apart.
    """
    if config.report.model.name:
        return config.report.model.name
    parts = ["" if config.title else str(config.directory.resolve()), hash_sources(config), *config.columns.scores[:1]]
    return f"unnamed-{hash_text(json.dumps(parts))[:8]}"
