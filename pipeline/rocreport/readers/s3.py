"""Amazon S3 and compatible stores as a file system.

The run's process downloads each object to a temporary directory, so that it is hashed and read like a local file.
A cluster worker has no such copy, and reads byte ranges. Every request for content requires the listed ETag.
"""

import io
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

lazy import botocore.exceptions

from rocreport.config.sources import Source
from rocreport.errors import ConfigError, RocreportError
from rocreport.readers.base import InputFile
from rocreport.readers.checksums import ChecksumCache
from rocreport.readers.file_system import EntryKind, FetchedFile, join_name
from rocreport.readers.s3_client import S3Client, get_status_code
from rocreport.readers.threads import submit_to_daemon_thread

_RANGE_BYTES = 1 << 24
_DOWNLOAD_THREAD_COUNT = 8
_STREAM_BUFFER_BYTES = 1 << 20


def _split_name(name: str) -> tuple[str, str]:
    """Return the bucket and the key of the address `name`."""
    bucket, _, key = name[len("s3://") :].partition("/")
    if "@" in bucket:
        raise ConfigError("An `s3://` address cannot hold credentials. Put them in `storage_options`.")
    return bucket, key


@dataclass(frozen=True)
class _ObjectVersion:
    client: S3Client
    name: str
    size: int
    etag: str

    def read_range(self, offset: int, byte_count: int) -> bytes:
        if (byte_count := min(byte_count, self.size - offset)) <= 0:
            return b""
        bucket, key = _split_name(self.name)
        request = {
            "Bucket": bucket,
            "Key": key,
            "IfMatch": self.etag,
            "Range": f"bytes={offset}-{offset + byte_count - 1}",
        }

        def fetch_body() -> bytes:
            body: bytes = self.client.api.get_object(**request, **self.client.object_parameters)["Body"].read()
            if len(body) != byte_count:
                raise RocreportError(f"Cannot read {self.name}: the server sent {len(body)} bytes for {byte_count}.")
            return body

        with self.client.translate_errors(self.name):
            for _ in range(self.client.max_attempts - 1):  # botocore retries a request, but not an interrupted body.
                with suppress(botocore.exceptions.ResponseStreamingError, botocore.exceptions.IncompleteReadError):
                    return fetch_body()
            return fetch_body()


class _RangeStream(io.RawIOBase):
    """A seekable stream in which each read is one range request."""

    def __init__(self, version: _ObjectVersion) -> None:
        self._version, self._offset = version, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._version.size}[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._version.read_range(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


@dataclass(frozen=True)
class S3File(InputFile):
    version: _ObjectVersion

    @property
    def is_remote(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """The downloaded copy does not go to another process."""
        return S3File, (self.name, None, self.version)

    def open_stream(self) -> BinaryIO:
        if self.path:
            return self.path.open("rb")
        return io.BufferedReader(_RangeStream(self.version), _STREAM_BUFFER_BYTES)


class S3FileSystem:
    """A key that ends in / is a directory marker, and so is an object that has the name of a directory."""

    def __init__(self, source: Source) -> None:
        self._client = S3Client.from_source(source)
        self._versions: dict[str, _ObjectVersion] = {}
        self._entries: dict[str, dict[str, EntryKind]] = {}
        """The complete listing of each directory that was listed, by its name with a final /."""

    def _iter_pages(self, directory: str, **parameters: Any) -> Iterator[dict[str, Any]]:
        bucket, prefix = _split_name(directory)
        paginator = self._client.api.get_paginator("list_objects_v2")
        yield from paginator.paginate(Bucket=bucket, Prefix=prefix, **self._client.list_parameters, **parameters)

    def _probe_directory(self, name: str) -> bool:
        directory = join_name(name, "")
        parent, _, base_name = directory[:-1].rpartition("/")
        if (siblings := self._entries.get(f"{parent}/")) is not None:
            return siblings.get(base_name) == "directory"
        return bool(next(self._iter_pages(directory, MaxKeys=1)).get("Contents"))

    def has_directory(self, name: str) -> bool:
        with self._client.translate_errors(name):
            try:
                return self._probe_directory(name)
            except botocore.exceptions.ClientError as error:
                if get_status_code(error) not in (403, 404):
                    raise
                return False

    def get_kind(self, name: str) -> EntryKind | None:
        bucket, key = _split_name(name)
        with self._client.translate_errors(name):
            if not key or key.endswith("/"):
                return "directory" if self._probe_directory(name) else None
            try:
                head = self._client.api.head_object(Bucket=bucket, Key=key, **self._client.object_parameters)
            except botocore.exceptions.ClientError as error:
                status_code = get_status_code(error)
                # A role that may list only some prefixes gets 403 for a key that does not exist.
                if status_code in (403, 404) and self._probe_directory(name):
                    return "directory"
                if status_code == 404 or (status_code == 403 and any(sign in key for sign in "*?[")):
                    return None
                raise
        self._versions[name] = _ObjectVersion(self._client, name, head["ContentLength"], head["ETag"])
        return "directory" if not head["ContentLength"] and self.has_directory(name) else "file"

    def list_directory(self, name: str, *, is_recursive: bool = False) -> dict[str, EntryKind]:
        directory = join_name(name, "")
        if directory not in self._entries:
            with self._client.translate_errors(directory):
                self._entries |= self._fetch_entries(directory, is_recursive)
        return self._entries[directory]

    def _fetch_entries(self, directory: str, is_recursive: bool) -> dict[str, dict[str, EntryKind]]:
        """Return the entries of `directory` and, if `is_recursive`, of every directory below it."""
        entries: dict[str, dict[str, EntryKind]] = {directory: {}}
        prefix_length = len(_split_name(directory)[1])
        for page in self._iter_pages(directory, **({} if is_recursive else {"Delimiter": "/"})):
            for item in page.get("CommonPrefixes", ()):
                entries[directory][item["Prefix"][prefix_length:-1] or "/"] = "directory"
            for item in page.get("Contents", ()):
                parent = directory
                *components, base_name = item["Key"][prefix_length:].split("/")
                for component in components:  # An empty one, from // in a key, is named "/".
                    entries[parent][component or "/"] = "directory"
                    entries.setdefault(parent := f"{parent}{component}/", {})
                if base_name:
                    entries[parent].setdefault(base_name, "file")
                    name = parent + base_name
                    self._versions[name] = _ObjectVersion(self._client, name, item["Size"], item["ETag"])
        return entries

    def resolve_name(self, name: str) -> str:
        return name

    def list_ancestors(self, name: str) -> list[str]:
        return [name[:index] for index in range(len(name) - 1, len("s3://"), -1) if name[index] == "/"]

    def fetch_files(self, names: Sequence[str], checksums: ChecksumCache) -> list[FetchedFile]:
        directory = checksums.create_temporary_directory()
        paths = [directory / str(index) for index in range(len(names))]
        self._download_objects(names, paths)
        return [
            FetchedFile(S3File(name, path, self._versions[name]), checksums.track_file(name, path).digest.result)
            for name, path in zip(names, paths, strict=True)
        ]

    def mirror_files(self, directory: str, relative_names: Sequence[str], checksums: ChecksumCache) -> Path:
        mirror = checksums.create_temporary_directory()
        # A key may contain "..", which must not lead out of the mirror.
        relative_names = [name for name in relative_names if ".." not in name.split("/") and not name.startswith("/")]
        self._download_objects(
            [join_name(directory, name) for name in relative_names], [mirror / name for name in relative_names]
        )
        return mirror

    def _download_objects(self, names: Sequence[str], paths: Sequence[Path]) -> None:
        """Download the listed objects `names` to `paths`, several byte ranges at a time."""
        tasks: deque[tuple[_ObjectVersion, Path, int]] = deque()
        for name, path in zip(names, paths, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            tasks += [
                (self._versions[name], path, offset) for offset in range(0, self._versions[name].size, _RANGE_BYTES)
            ]

        def download_ranges() -> None:
            try:
                while True:
                    version, path, offset = tasks.popleft()
                    _write_range(path, offset, version.read_range(offset, _RANGE_BYTES))
            except IndexError:
                pass
            finally:
                tasks.clear()  # After a failure, the other threads stop too.

        try:
            futures = [submit_to_daemon_thread(download_ranges) for _ in range(min(len(tasks), _DOWNLOAD_THREAD_COUNT))]
            for future in futures:
                future.result()
        finally:
            tasks.clear()


def _write_range(path: Path, offset: int, data: bytes) -> None:
    try:
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(data)
    except OSError as error:
        raise RocreportError(
            f"Cannot write a download to {path.parent}: {error.strerror}. Set TMPDIR to a directory with enough space."
        ) from error
