"""The setup of the job that times `rocreport index`."""

import shutil
import subprocess
from pathlib import Path

RUN_COUNT = 500


def prepare_index_arguments(run_command: list, output_directory: Path) -> list:
    """Run `run_command` once, copy its output `RUN_COUNT` times, and return the arguments that index the copies."""
    subprocess.run(run_command, check=True, capture_output=True)
    root = output_directory.with_name("index-runs")
    shutil.rmtree(root, ignore_errors=True)
    directories = [shutil.copytree(output_directory, root / f"model-{number}") for number in range(RUN_COUNT)]
    return ["index", *directories, "--out", root, "--format", "html", "--exit-zero"]
