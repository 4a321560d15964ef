"""Directory locks and durable writes."""

import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
lazy import fcntl

from rocreport.errors import RocreportError

LOCK_TIMEOUT_SECONDS = 60
_LOCK_POLL_SECONDS = 0.01


@contextmanager
def translate_write_errors(target: Path) -> Iterator[None]:
    """Raise an `OSError`, such as a full disk or a denied permission, as a `RocreportError` that names `target`."""
    try:
        yield
    except OSError as error:
        raise RocreportError(f"Cannot write to {target}: {error.strerror or error}.") from None


@contextmanager
def _open_directory(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def lock_directory(directory: Path, *, shared: bool = False) -> Iterator[os.stat_result]:
    """Hold `flock` on `directory`, and yield its status. The lock leaves no file, and ends with the process."""
    if sys.platform == "win32":
        yield directory.stat()
        return
    with _open_directory(directory) as descriptor:
        _acquire_lock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, directory)
        yield os.fstat(descriptor)


def _acquire_lock(descriptor: int, operation: int, directory: Path) -> None:
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
        time.sleep(_LOCK_POLL_SECONDS)
    raise RocreportError(
        f"Timed out after {LOCK_TIMEOUT_SECONDS} seconds waiting for the lock on {directory}. rocreport locks this "
        "directory itself, so a `flock` around the command must name another path."
    )


def sync_directory(directory: Path) -> None:
    """Flush the directory's entries to the disk, on file systems that support it."""
    with suppress(OSError), _open_directory(directory) as descriptor:
        os.fsync(descriptor)


def write_directory(directory: Path, files: Mapping[str, bytes], permissions_from: Path | None = None) -> None:
    """Create `directory` with `files`, and flush both to the disk."""
    directory.mkdir(parents=True)
    write_files(directory, files, permissions_from)


def write_files(directory: Path, files: Mapping[str, bytes], permissions_from: Path | None = None) -> None:
    """Create `files`. Each takes the mode and group of its namesake in the directory `permissions_from`, if any."""
    for name, content in files.items():
        with (directory / name).open("xb") as stream:
            if permissions_from is not None:
                copy_permissions(permissions_from / name, directory / name)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
    sync_directory(directory)


def replace_file(file: Path, content: bytes) -> None:
    """Create or replace `file` atomically, keeping its permissions."""
    staging_file = file.with_name(f".{file.name}.new")
    staging_file.unlink(missing_ok=True)
    staging_file.write_bytes(content)
    copy_permissions(file, staging_file)
    staging_file.replace(file)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode of `source`, if that exists, and its group, if this user may."""
    if source.is_file():
        shutil.copymode(source, target)
        with suppress(PermissionError):
            os.chown(target, -1, source.stat().st_gid)


@contextmanager
def use_staging_directory(directory: Path) -> Iterator[Path]:
    """Remove `directory` before and after the block. The caller must hold the lock that guards it."""
    shutil.rmtree(directory, ignore_errors=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def lock_temporary_directory(directory: Path) -> Iterator[None]:
    """Lock `directory`, created or emptied of a killed process's files, and remove it after the block."""
    while True:
        directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # The previous holder removes or renames the directory, possibly while this process waits for its lock.
            try:
                if not os.path.samestat(stack.enter_context(lock_directory(directory)), directory.stat()):
                    continue
            except FileNotFoundError:
                continue
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            for file in directory.iterdir():
                file.unlink()
            yield
            return
