"""Compute each local file's SHA-256, and verify that the file did not change between hashing and reading."""

import hashlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rocreport.errors import RocreportError
from rocreport.readers.base import BatchReader, SplitWrapper

_HASH_BUFFER_BYTES = 1 << 22


def build_changed_file_error(name: str) -> RocreportError:
    return RocreportError(f"{name} changed while it was being read. Run again once it is complete.")


def _read_stat_signature(path: Path) -> tuple[int, ...] | None:
    """Return the size, mtime and ctime of `path`, or None if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class FileSnapshot:
    """A file's stat signature from before it was first read."""

    name: str
    path: Path
    stat_signature: tuple[int, ...] | None

    def require_unchanged(self) -> None:
        if _read_stat_signature(self.path) != self.stat_signature:
            raise build_changed_file_error(self.name)


@dataclass(frozen=True)
class VerifiedSplit(SplitWrapper):
    """Verifies `snapshot` after each read, because a cluster reads a file again later if it loses a worker."""

    snapshot: FileSnapshot

    def iter_batch_readers(self, max_rows: int) -> Iterator[BatchReader]:
        if not self.snapshot.path.exists():
            raise RocreportError(
                f"{self.snapshot.path} was removed, or is not in a directory that every worker shares."
            )
        yield from self.split.iter_batch_readers(max_rows)
        self.snapshot.require_unchanged()


@dataclass(frozen=True)
class TrackedFile:
    snapshot: FileSnapshot
    digest: Future[str]


class ChecksumCache:
    """Hashes each file once, on a background thread, and owns the temporary copies of remote files."""

    def __init__(self, *, is_hashing: bool = True) -> None:
        self._thread_pool = ThreadPoolExecutor(1)
        self._files: dict[Path, TrackedFile] = {}
        self._is_closed = not is_hashing
        self._temporary_directories = ExitStack()

    def create_temporary_directory(self) -> Path:
        """Return a private directory that `close` removes."""
        directory = tempfile.TemporaryDirectory(prefix="rocreport-", ignore_cleanup_errors=True)
        return Path(self._temporary_directories.enter_context(directory))

    def track_file(self, name: str, path: Path) -> TrackedFile:
        """Snapshot the file at `path` and start hashing it, unless that was already done."""
        if path not in self._files:
            snapshot = FileSnapshot(name, path, _read_stat_signature(path))
            self._files[path] = TrackedFile(snapshot, self._thread_pool.submit(self._hash_file, path))
        return self._files[path]

    def _hash_file(self, path: Path) -> str:
        """Unlike `hashlib.file_digest`, this stops on `close`, and its large buffer seldom waits for the GIL."""
        digest = hashlib.sha256()
        buffer = memoryview(bytearray(min(path.stat().st_size + 1, _HASH_BUFFER_BYTES)))
        with path.open("rb", buffering=0) as file:
            while not self._is_closed and (byte_count := file.readinto(buffer)):
                digest.update(buffer[:byte_count])
        return digest.hexdigest()

    def close(self) -> None:
        self._is_closed = True
        self._thread_pool.shutdown(cancel_futures=True)
        self._temporary_directories.close()

    def require_unchanged(self) -> None:
        for file in self._files.values():
            file.snapshot.require_unchanged()
