"""The types and helpers of cross-key rules. Each section's rules are in a module named `*_rules`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from rocreport.config.base import KeyPath
from rocreport.config.model import Config
from rocreport.text import suggest_name

Violations = Iterator[tuple[KeyPath, str]]
"""The key path and the message of each violation of a rule."""
ConfigRule = Callable[[Config], Violations]


def check_known_name(key_path: KeyPath, name: str | None, known_names: Collection[str], kind: str) -> Violations:
    """Report `name` unless it is None or in `known_names`. `kind` is the message's noun, such as `dataset`."""
    if name is not None and name not in known_names:
        choices = f" There are: {', '.join(f'`{known_name}`' for known_name in known_names)}." if known_names else ""
        yield key_path, f"there is no {kind} `{name}`.{suggest_name(name, known_names) or choices}"


def find_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
