"""Locates the packaged templates and example configs."""

from pathlib import Path
from typing import Literal


def get_resource_directory(name: Literal["templates", "configs"]) -> Path:
    """Return the directory inside an installed package or, in a checkout, at the repository's root."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
