"""The wheel works away from the checkout, and the pins match what the project declares."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rocreport import __version__
from tests.project.job import COMMAND

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_wheel_builds_a_project(tmp_path):
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path))
    shutil.unpack_archive(sdist, tmp_path)
    (wheel,) = WheelBuilder(str(tmp_path / f"rocreport-{__version__}")).build(directory=str(tmp_path))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    environment["PYTHONPATH"] = str(tmp_path / "site")
    script = """
from rocreport.cli.main import invoke_command
from rocreport.resources import get_resource_directory
assert {get_resource_directory(name).parents[1].name for name in ("templates", "configs")} == {"site"}
assert invoke_command(["init", "demo"]) == invoke_command(["init", "--project", "project"]) == 0
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    variables = [f"ROCREPORT={shlex.join(COMMAND)}", "ARGS=--format html --set report.language=ja"]
    command = ["make", "-j2", *variables, "INDEX_ARGS=--format html"]
    subprocess.run(command, cwd=tmp_path / "project", env=environment, check=True)
    assert "しきい値" in (tmp_path / "project/out/churn/report.html").read_text(encoding="utf-8")
    assert "All 2 models passed" in (tmp_path / "project/out/index.html").read_text(encoding="utf-8")


def test_every_declared_library_is_pinned_within_its_range():
    def read_pins(name):
        lines = map(Requirement, (ROOT / "requirements" / name).read_text().splitlines())
        return {pin.name: next(iter(pin.specifier)).version for pin in lines if not pin.marker or pin.marker.evaluate()}

    runtime = PROJECT["project"]["dependencies"]
    extras = [line for lines in PROJECT["project"]["optional-dependencies"].values() for line in lines]
    development = [*runtime, *extras, *PROJECT["dependency-groups"]["dev"]]
    for pinned, declared in [(read_pins("runtime.txt"), runtime), (read_pins("dev.txt"), development)]:
        for requirement in map(Requirement, declared):
            assert pinned[canonicalize_name(requirement.name)] in requirement.specifier
    assert read_pins("runtime.txt").items() <= read_pins("dev.txt").items()
