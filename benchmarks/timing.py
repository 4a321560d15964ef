"""The elapsed time and peak memory of a command."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 3600
_REPEAT_BUDGET_SECONDS = 15
_ENVIRONMENT_OVERRIDES = {
    "DO_NOT_TRACK": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "NML_DISABLE_USAGE_LOGGING": "1",
    "PYTHONWARNINGS": "ignore",
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    failure: str | None = None
    """`timed out` or `failed`."""

    def __str__(self) -> str:
        if self.failure:
            return f"{self.failure} after {self.seconds:.1f} s"
        return f"{self.seconds:7.2f} s {self.peak_bytes / 1e9:5.2f} GB"


def time_command(command: list, repeats: int, *, self_timed: bool = False, timeout: float = TIMEOUT_SECONDS) -> Timing:
    """Return the fastest of up to `repeats` runs of `command`. No run starts after `_REPEAT_BUDGET_SECONDS`.

    A `self_timed` command prints its own elapsed seconds.
    """
    timings, total_seconds = [], 0.0
    wrapper = [sys.executable, "-S", Path(__file__).with_name("process.py"), str(timeout), *command]
    while len(timings) < repeats and total_seconds < _REPEAT_BUDGET_SECONDS:
        process = json.loads(subprocess.check_output(wrapper, env=os.environ | _ENVIRONMENT_OVERRIDES))
        seconds, peak_bytes = process["seconds"], process["peak_bytes"]
        if process["stdout"] is None:
            return min(timings, key=lambda timing: timing.seconds, default=Timing(seconds, peak_bytes, "timed out"))
        if process["exit_code"]:
            return Timing(seconds, peak_bytes, "failed")
        total_seconds += seconds
        timings.append(Timing(float(process["stdout"]) if self_timed else seconds, peak_bytes))
    return min(timings, key=lambda timing: timing.seconds)
