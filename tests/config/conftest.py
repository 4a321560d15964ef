from pathlib import Path

import pytest

from rocreport import ConfigError
from rocreport.config import load_config

MINIMAL_CONFIG = """\
datasets:
  current: scores.csv
columns: {label: churned, score: p_churn}
segments: [region]
policy: {positive_class: yes, fpr_limit: 0.05, threshold: 0.5}
"""


@pytest.fixture
def minimal_config():
    return MINIMAL_CONFIG


@pytest.fixture
def load_yaml(tmp_path, monkeypatch):
    """A function that writes `text` to config.yaml, and loads it with the `--set` values `overrides`."""
    monkeypatch.chdir(tmp_path)

    def write_and_load(*overrides, text=MINIMAL_CONFIG):
        Path("config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(Path("config.yaml"), overrides)

    return write_and_load


@pytest.fixture
def capture_error(load_yaml):
    """A function that calls `load_yaml`, and returns the message of the `ConfigError` that it must raise."""

    def capture_message(*overrides, **options):
        with pytest.raises(ConfigError) as caught:
            load_yaml(*overrides, **options)
        return str(caught.value)

    return capture_message
