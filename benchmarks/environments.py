"""The virtual environments of rocreport and of its peers."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).with_name("peers")
PROJECT_DIRECTORY = Path(__file__).parents[1]
CACHE_DIRECTORY = PROJECT_DIRECTORY / "build" / "bench"

_MONITOR_ENVIRONMENTS = {"evidently": "evidently", "rapidstats-bootstrap": "tabular"} | dict.fromkeys(
    ["nannyml", "nannyml-drift", "nannyml-cbpe"], "nannyml"
)
"""The environment of each peer in peers/monitors.py. All other peers are in peers/tabular.py."""
_PYTHON_VERSIONS = {"tabular": "3.14", "evidently": "3.14", "nannyml": "3.12"}
"""The newest Python that each environment has wheels for. rapidstats, pandas 2 and numpy 1 set these."""
_ROCREPORT_EXTRAS = "dask,excel,postgres"


@cache
def _create_environment(name: str) -> Path:
    """Install one set of pinned peers, or rocreport as users do, and return the environment's Python."""
    directory, uv = CACHE_DIRECTORY / f"env-{name}", [sys.executable, "-m", "uv", "--quiet"]
    if not directory.exists():
        subprocess.run([*uv, "venv", "--python", _PYTHON_VERSIONS.get(name, sys.executable), directory], check=True)
    packages = ["--no-deps", "-r", PEERS_DIRECTORY / f"{name}.txt"]
    if name == "rocreport":
        constraints = PROJECT_DIRECTORY / "requirements" / "dev.txt"
        packages = ["-c", constraints, "-e", f"{PROJECT_DIRECTORY}[{_ROCREPORT_EXTRAS}]"]
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", directory, *packages], check=True)
    return directory / "bin" / "python"


def find_rocreport_python(use_current_environment: bool) -> Path:
    return Path(sys.executable) if use_current_environment else _create_environment("rocreport")


def build_peer_command(peer: str, task: dict, use_current_environment: bool) -> list:
    """Return the command in which `peer` runs `task`. The peer `imports` only imports rocreport's libraries."""
    if peer == "imports":
        return [find_rocreport_python(use_current_environment), "-c", "import polars, pandera.polars"]
    script = "monitors.py" if peer in _MONITOR_ENVIRONMENTS else "tabular.py"
    python = _create_environment(_MONITOR_ENVIRONMENTS.get(peer, "tabular"))
    return [python, PEERS_DIRECTORY / script, peer, json.dumps(task)]
