"""Publishes an output directory atomically.

A new directory is written under a staging name and renamed. An existing one may hold other files, be a mount point or
be a process's working directory, so it is kept and its files are switched together:

1. Each file becomes a symlink through `.rocreport-work/current`, which points to the same old content.
2. One rename points `current` to the new content.
3. Each symlink is replaced by its target.

A reader sees one complete run at every moment, and step 3 also cleans up after a killed run.
"""

import errno
import os
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from rocreport.errors import ConfigError
from rocreport.storage.filesystem import (
    lock_directory,
    lock_temporary_directory,
    sync_directory,
    translate_write_errors,
    write_directory,
    write_files,
)
from rocreport.storage.manifest import MANIFEST_FILE, SIGNED_PDF_FILE, hash_file, read_manifest

STAGING_DIRECTORY = ".rocreport-work"
_SYMLINKS_UNSUPPORTED = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)


def check_output_directory(directory: Path, file_names: Collection[str]) -> None:
    """Raise, before any work is done, if `file_names` could not be published to `directory`."""
    with translate_write_errors(directory):
        nearest_existing = next(path for path in (directory, *directory.parents) if path.exists())
        if not nearest_existing.is_dir():
            raise ConfigError(f"Cannot write to {directory}: {nearest_existing} is a file, not a directory.")
        if not os.access(nearest_existing, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if nearest_existing == directory and file_names:
            with lock_directory(directory, shared=True):
                _list_replaceable_files(directory, file_names)


def publish_files(
    directory: Path, files: Mapping[str, bytes], before_commit: Callable[[], object] = lambda: None
) -> None:
    """Replace the previous run's files in `directory` with `files`. If `before_commit` raises, nothing changes."""
    with translate_write_errors(directory):
        resolved = directory.resolve()
        if resolved.exists() or not _create_directory(resolved, files, before_commit):
            with lock_directory(resolved):
                _update_directory(directory, files, before_commit)


def _create_directory(directory: Path, files: Mapping[str, bytes], before_commit: Callable[[], object]) -> bool:
    """Return False if another run created `directory` first."""
    staging = directory.with_name(f".{directory.name}{STAGING_DIRECTORY}")
    with lock_temporary_directory(staging):
        if directory.exists():
            return False
        write_files(staging, files)
        before_commit()
        staging.rename(directory)
        sync_directory(directory.parent)
    return True


def _update_directory(directory: Path, files: Mapping[str, bytes], before_commit: Callable[[], object]) -> None:
    staging = directory / STAGING_DIRECTORY
    _finalize_symlinks(directory)
    previous_files = _list_replaceable_files(directory, files)
    try:
        write_directory(staging / "new", files, permissions_from=directory)
        supports_symlinks = _link_previous_files(directory, previous_files)
        before_commit()
        if supports_symlinks:
            for name in sorted({*previous_files, *files}):
                _replace_with_symlink(directory / name, Path(STAGING_DIRECTORY, "current", name), staging)
            sync_directory(directory)
            _replace_with_symlink(staging / "current", Path("new"), staging)
            sync_directory(staging)
        else:
            _move_files(directory, previous_files, files)
    finally:
        _finalize_symlinks(directory)


def _list_replaceable_files(directory: Path, file_names: Collection[str]) -> list[str]:
    """Return the previous run's files. Raises `ConfigError` if the run would replace or outdate someone's work."""
    manifest = read_manifest(directory)
    checksums = {MANIFEST_FILE: "", **manifest.outputs} if manifest else {}
    unlisted = sorted(
        name
        for name in file_names
        if (directory / name).is_dir() or (name not in checksums and (directory / name).exists())
    )
    if unlisted:
        raise ConfigError(
            f"{directory} holds {', '.join(unlisted)}, which no manifest.json there lists as a run's output. "
            "Move that away, or choose another --out."
        )
    existing = [name for name in checksums if (directory / name).is_file()]
    changed = [name for name in existing if name != MANIFEST_FILE and hash_file(directory / name) != checksums[name]]
    if (directory / SIGNED_PDF_FILE).exists():
        changed.append(SIGNED_PDF_FILE)
    if changed:
        raise ConfigError(
            f"{directory} holds {', '.join(changed)}, which was signed or edited after the run. "
            "Archive the directory or move that file away, or choose another --out."
        )
    return existing


def _link_previous_files(directory: Path, previous_files: Collection[str]) -> bool:
    """Point `current` to links of `previous_files`. Return False on a file system without symlinks."""
    old_directory = directory / STAGING_DIRECTORY / "old"
    old_directory.mkdir()
    try:
        old_directory.with_name("current").symlink_to("old", target_is_directory=True)
    except OSError as error:
        if error.errno in _SYMLINKS_UNSUPPORTED:
            return False
        raise
    for name in previous_files:
        try:
            (old_directory / name).hardlink_to((directory / name).resolve())
        except OSError:  # Linux refuses a hard link to another user's file.
            shutil.copy2(directory / name, old_directory / name)
    sync_directory(old_directory)
    return True


def _replace_with_symlink(path: Path, target: Path, staging: Path) -> None:
    (staging / "link").symlink_to(target)
    (staging / "link").replace(path)


def _move_files(directory: Path, previous_files: Collection[str], file_names: Collection[str]) -> None:
    """Replace the files one by one. After an interruption some are missing, and none contradicts the manifest."""
    for name in set(previous_files) - {MANIFEST_FILE}:
        (directory / name).unlink()
    for name in sorted(file_names, key=lambda name: name != MANIFEST_FILE):
        (directory / STAGING_DIRECTORY / "new" / name).replace(directory / name)


def _finalize_symlinks(directory: Path) -> None:
    """Replace each symlink through `current` with its target, and remove the staging directory."""
    for entry in directory.iterdir():
        if entry.is_symlink() and entry.readlink() == Path(STAGING_DIRECTORY, "current", entry.name):
            if entry.exists():
                entry.resolve().replace(entry)
            else:
                entry.unlink()
    sync_directory(directory)
    shutil.rmtree(directory / STAGING_DIRECTORY, ignore_errors=True)
