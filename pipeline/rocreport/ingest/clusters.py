"""Encodes cluster keys as dense codes that are the same in every chunk."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.execution import Executor
from rocreport.ingest.column_specs import ColumnSpec
from rocreport.ingest.partition import Partition
from rocreport.ingest.source import LoadedSource

_MAX_LOOKUP_SLOTS_PER_CLUSTER = 16


@dataclass(frozen=True)
class ClusterEncoder:
    spec: ColumnSpec
    hashes: NDArray[np.int64]
    """The distinct key hashes, ascending. A cluster's code is its index here, so it does not depend on row order."""

    def encode_rows(self, partition: Partition) -> NDArray[np.uint32]:
        row_hashes = partition.arrays[self.spec.parsed_name]
        codes = np.arange(len(self.hashes), dtype=np.uint32)
        lowest, highest = int(self.hashes[0]), int(self.hashes[-1])
        # An integer key is its own hash, so sequential keys fit a lookup table.
        if highest - lowest < _MAX_LOOKUP_SLOTS_PER_CLUSTER * len(self.hashes):
            lookup_table = np.zeros(highest - lowest + 1, np.uint32)
            lookup_table[self.hashes - lowest] = codes
            row_codes: NDArray[np.uint32] = lookup_table[row_hashes - lowest]
            return row_codes
        return pl.Series(row_hashes).replace_strict(pl.Series(self.hashes), pl.Series(codes)).to_numpy()


def build_cluster_encoder(source: LoadedSource, spec: ColumnSpec, executor: Executor) -> ClusterEncoder:
    hashes = pl.Series(dtype=pl.Int64)
    for partition_hashes in executor.map_collect(_find_distinct_hashes, source.partitions, spec):
        hashes = pl.concat([hashes, partition_hashes]).unique() if len(hashes) else partition_hashes
    return ClusterEncoder(spec, hashes.sort().to_numpy())


def _find_distinct_hashes(partition: Partition, spec: ColumnSpec) -> pl.Series:
    return pl.Series(partition.arrays[spec.parsed_name]).unique()
