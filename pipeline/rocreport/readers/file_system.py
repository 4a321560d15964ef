"""The few operations that listing and reading need from a store, and their implementation for the local disk."""

import errno
import os
import stat
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal, Protocol

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.base import InputFile, Split
from rocreport.readers.checksums import ChecksumCache, FileSnapshot, VerifiedSplit

EntryKind = Literal["file", "directory", "other"]
""""other" is a dangling symlink, a pipe or a device."""

_NOT_FOUND_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


@dataclass(frozen=True)
class FetchedFile:
    file: InputFile
    get_checksum: Callable[[], str]
    """Blocks until the SHA-256 of the file's bytes is available."""
    snapshot: FileSnapshot | None = None

    def guard_split(self, split: Split) -> Split:
        """Return `split`, set up to fail if the file changes before it is read."""
        return VerifiedSplit(split, self.snapshot) if self.snapshot else split


class FileSystem(Protocol):
    """A tree of files. A name is a path as the config writes it, with / between directories."""

    def get_kind(self, name: str) -> EntryKind | None:
        """Return the kind of the entry `name`, or None if it does not exist."""

    def has_directory(self, name: str) -> bool:
        """Return whether the directory `name` exists. False if access to it is denied."""

    def list_directory(self, name: str, *, is_recursive: bool = False) -> Mapping[str, EntryKind]:
        """Return the direct entries of `name`, if it is a directory. `is_recursive` says that subdirectories follow."""

    def resolve_name(self, name: str) -> Hashable:
        """Return a key that is equal for all names of one entry."""

    def list_ancestors(self, name: str) -> list[str]:
        """Return the directories that contain the file `name`, innermost first."""

    def fetch_files(self, names: Sequence[str], checksums: ChecksumCache) -> list[FetchedFile]:
        """Make the files `names` available on the local disk, and start hashing them."""

    def mirror_files(self, directory: str, relative_names: Sequence[str], checksums: ChecksumCache) -> Path:
        """Return a local directory that has at least the files `relative_names` of `directory`."""


def join_name(directory: str, relative_name: str) -> str:
    return directory + relative_name if directory.endswith("/") or not directory else f"{directory}/{relative_name}"


@dataclass(frozen=True)
class LocalFileSystem:
    root_directory: Path
    """The base of relative names."""

    def get_kind(self, name: str) -> EntryKind | None:
        path = self.root_directory / name
        try:
            mode = path.stat().st_mode
        except ValueError:
            return None
        except OSError as error:
            if error.errno not in _NOT_FOUND_ERRNOS:
                raise _build_access_error(name, error) from error
            return "other" if os.path.lexists(path) else None
        return "directory" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other"

    def has_directory(self, name: str) -> bool:
        return (self.root_directory / name).is_dir()

    def list_directory(self, name: str, *, is_recursive: bool = False) -> dict[str, EntryKind]:
        if self.get_kind(name) != "directory":
            return {}
        try:
            with os.scandir(self.root_directory / name) as entries:
                return {entry.name: _get_entry_kind(entry) for entry in entries}
        except OSError as error:
            raise _build_access_error(name or ".", error) from error

    def resolve_name(self, name: str) -> Path:
        return (self.root_directory / name).resolve()

    def list_ancestors(self, name: str) -> list[str]:
        """The ancestors as `name` spells them come first, so that messages can use those names."""
        return [str(parent) for parent in (*PurePath(name).parents, *self.resolve_name(name).parents)]

    def fetch_files(self, names: Sequence[str], checksums: ChecksumCache) -> list[FetchedFile]:
        files = [InputFile(name, (self.root_directory / name).absolute()) for name in names]
        tracked_files = [checksums.track_file(file.name, file.local_path) for file in files]
        return [
            FetchedFile(file, tracked.digest.result, tracked.snapshot)
            for file, tracked in zip(files, tracked_files, strict=True)
        ]

    def mirror_files(self, directory: str, relative_names: Sequence[str], checksums: ChecksumCache) -> Path:
        return self.resolve_name(directory)


def _get_entry_kind(entry: os.DirEntry[str]) -> EntryKind:
    try:
        return "file" if entry.is_file() else "directory" if entry.is_dir() else "other"
    except OSError:  # A symlink whose target cannot be examined.
        return "other"


def _build_access_error(name: str, error: OSError) -> FatalReadError:
    advice = "Its rows would be left out. Make it readable, or narrow `path`."
    return FatalReadError(DataIssue(None, f"{name} cannot be listed: {error.strerror}", advice))
