"""Read local data without a config, for column inference."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path

import polars as pl

from rocreport.config.sources import Source
from rocreport.issues import IssueCollector
from rocreport.readers.base import ReadOptions
from rocreport.readers.buffering import PersistedSplit
from rocreport.readers.checksums import ChecksumCache
from rocreport.readers.dispatch import open_paths


def iter_frames(path: Path, options: ReadOptions, batch_rows: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of the file, directory, glob or Delta table at `path`, in frames of about `batch_rows` rows."""
    source, collector = Source(path=(path.as_posix(),)), IssueCollector(path.stem, str(path))
    with closing(ChecksumCache(is_hashing=False)) as checksums:
        for split in open_paths(source, options, Path(), date.min, checksums, collector).splits:
            assert not isinstance(split, PersistedSplit)
            yield from (read_batch().frame for _, read_batch in split.iter_batch_readers(batch_rows))
