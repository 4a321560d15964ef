"""manifest.json: what a run read, what it wrote, and with which settings and libraries."""

import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from rocreport.config import Config, secrets
from rocreport.config.source_map import SourceMap
from rocreport.errors import ConfigError
from rocreport.results.digest import compute_presentation_hash
from rocreport.results.summary import FrozenModel, InputChecksum
from rocreport.storage.migration import migrate_config
from rocreport.version import __version__

MANIFEST_FILE = "manifest.json"
SIGNED_PDF_FILE = "report-signed.pdf"
FORMAT_VERSION = 2
_LIBRARIES = ("polars", "pandera", "numpy", "scipy", "pydantic", "jinja2", "weasyprint", "fonttools", "pillow", "babel")

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class ConfigDirectory(FrozenModel):
    """The directory that the config's paths are relative to."""

    relative: str = Field(description="From the output directory, for when the two move together.")
    absolute: str = Field(description="For when the output directory moves alone.")


class Manifest(FrozenModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["run", "validation"] = "run"
    digest: str | None = None
    presentation_hash: str | None = None
    versions: dict[str, str]
    rendered_with: dict[str, str] | None = None
    home: ConfigDirectory
    config: dict[str, Any]
    config_files: tuple[InputChecksum, ...] = ()
    inputs: dict[str, tuple[InputChecksum, ...]] = Field(default={})
    baseline_digest: str | None = None
    history_runs: tuple[FileName, ...] = ()
    outputs: dict[FileName, str]

    def restore_config(self, output_directory: Path) -> Config:
        """Return the config as the run resolved it, with its secrets masked."""
        config = migrate_config(self.config, self.format_version)
        return Config.from_values(config, SourceMap(self._find_config_directory(output_directory)))

    def _find_config_directory(self, output_directory: Path) -> Path:
        """Return the recorded directory that still holds the config file, or else one that exists."""
        relative = Path(os.path.normpath(output_directory.resolve() / self.home.relative))
        absolute = Path(self.home.absolute)
        for directory in (relative, absolute):
            if self.config_files and (directory / self.config_files[0].name).is_file():
                return directory
        return next((directory for directory in (absolute, relative) if directory.is_dir()), output_directory)

    def add_checksums(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return `files` and a manifest.json that lists their checksums."""
        manifest = self.model_copy(update={"outputs": {name: hash_bytes(files[name]) for name in sorted(files)}})
        return {**files, MANIFEST_FILE: f"{manifest.model_dump_json(indent=2)}\n".encode()}


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_file(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def get_library_versions(formats: Collection[str]) -> dict[str, str]:
    """Return the versions that decide the bytes of the tables and of the report `formats`."""
    versions = {"rocreport": __version__, "python": platform.python_version()}
    for library in (*_LIBRARIES, *(["xlsxwriter"] if "xlsx" in formats else [])):
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions | {"fonts": _hash_font_environment()} if "pdf" in formats else versions


def _hash_font_environment() -> str:
    """Return a short hash of the operating system's release and the installed fonts, which shape a PDF's text."""
    lines = [platform.system(), platform.mac_ver()[0]]
    with suppress(OSError):
        lines.append(platform.freedesktop_os_release()["PRETTY_NAME"])
    with suppress(OSError):
        command = ["fc-list", "--format", "%{postscriptname} %{fontversion}\n"]
        lines += sorted(subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines())
    return hash_bytes("\n".join(lines).encode())[:16]


def build_manifest(config: Config, output_directory: Path, **fields: Any) -> Manifest:
    """Return a manifest for `output_directory` with these `fields` and no outputs."""
    config_directory = config.directory.resolve()
    return Manifest(
        presentation_hash=compute_presentation_hash(config),
        versions=get_library_versions(config.report.formats),
        home=ConfigDirectory(
            relative=_format_relative_path(config_directory, output_directory.resolve()),
            absolute=config_directory.as_posix(),
        ),
        config=secrets.dump_redacted_config(config),
        config_files=tuple(
            InputChecksum(name=_format_relative_path(file, config.directory), sha256=checksum)
            for file, checksum in config.source_map.file_hashes.items()
        ),
        outputs={},
        **fields,
    )


def _format_relative_path(path: Path, start: Path) -> str:
    with suppress(ValueError):  # No relative path exists between two Windows drives.
        path = Path(os.path.relpath(path, start))
    return path.as_posix()


def check_format_version(version: int, directory: Path) -> None:
    if version > FORMAT_VERSION:
        raise ConfigError(f"{directory} is in format {version}, which a newer rocreport wrote. Upgrade rocreport.")


def read_manifest(directory: Path) -> Manifest | None:
    """Return the manifest in `directory`, or None if it has none that rocreport wrote."""
    try:
        values = json.loads((directory / MANIFEST_FILE).read_bytes())
        if "rocreport" in values["versions"]:
            check_format_version(values["format_version"], directory)
        return Manifest.model_validate(values)
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError:
        return None
