"""A mutated config loads or raises ConfigError, and never raises another exception."""

import random
import re
from collections import Counter

import pytest

from rocreport import ConfigError
from rocreport.config import Config, secrets
from rocreport.resources import get_resource_directory

EXAMPLE_CONFIGS = [
    file.read_text(encoding="utf-8") for file in sorted(get_resource_directory("configs").glob("*/config.yaml"))
]
FRAGMENTS = [
    *"{}[],:-#&*!|>'\"%@`?\t\n\0 ",
    *["", "null", "~", "${A}", "${", "<<", "&a ", "*a", "---", "1e999", "-1", "0", "9" * 5000, "²", "٣", "\ufeff"],
    *["{a: b}", "[[]]", "[a, {b: c}]", "{}", "[]", "policy", "rule", "all", "0,5", '"\\0"', '"\\ud800"', "~nobody9"],
]
KEYS = [
    *Config.model_fields,
    *["current", "path", "labels", "where", "columns", "score", "gates", "threshold", "rule", "over", "breaks"],
    *["formats", "encoding", "time_zone", "memory_limit", "waivers", "until", "0", "1", "²"],
]


def mutate_config(rng):
    tokens = re.findall(r"[\w./]+|.", rng.choice(EXAMPLE_CONFIGS), re.S)
    for _ in range(rng.randint(1, 3)):
        indices = [index for index, token in enumerate(tokens) if len(token) > 1 or rng.random() < 0.1]
        tokens[rng.choice(indices)] = rng.choice(rng.choice([FRAGMENTS, KEYS, tokens]))
    return "".join(tokens)


@pytest.mark.parametrize("seed", range(2))
def test_mutated_configs_and_overrides(load_yaml, seed):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(600):
        override = f"{'.'.join(rng.choices(KEYS, k=rng.randint(1, 3)))}={rng.choice(FRAGMENTS)}"
        try:
            loaded = (
                load_yaml(text=mutate_config(rng))
                if rng.random() < 0.6
                else load_yaml(override, text=rng.choice(EXAMPLE_CONFIGS))
            )
        except ConfigError:
            outcomes["refused"] += 1
        else:
            assert Config.model_validate(secrets.dump_redacted_config(loaded)).model_dump(
                mode="json"
            ) == loaded.model_dump(mode="json")
            outcomes["loaded"] += 1
    assert min(outcomes["refused"], outcomes["loaded"]) > 30
