"""The sorting of a chunk into a shard."""

import numpy as np

from rocreport.dataset import UNLABELLED, Chunk, CodeArray
from rocreport.ranking.grouping import Grouping
from rocreport.ranking.score_spec import ScoreSpec
from rocreport.ranking.segmented_array import (
    BLOCK_LENGTH,
    Floats,
    Ints,
    SegmentedArray,
    Side,
    compute_offsets,
    iter_blocks,
    iter_nonempty_slices,
)
from rocreport.ranking.shard import ClassSegments, Shard, get_row_weights

SIDES: tuple[Side, Side] = ("left", "right")


def _compute_segment_indices(chunk: Chunk, groups: CodeArray, group_count: int, positive_label: int) -> CodeArray:
    """Return each row's segment. The negatives' groups come first, then the positives', then the unlabelled rows'."""
    class_stride = np.min_scalar_type(3 * group_count).type(group_count)
    segments: CodeArray = (chunk.label == positive_label) * class_stride
    segments += groups
    if chunk.label.max(initial=0) == UNLABELLED:
        segments += (chunk.label == UNLABELLED) * (2 * class_stride)
    return segments


def _partition_keys(chunk: Chunk, score_spec: ScoreSpec, grouping: Grouping, tag_bits: int) -> tuple[Floats, Ints]:
    """Return the keys partitioned into segments, and the segments' offsets.

    This is a counting sort, block by block, which is three times as fast as one argsort of the segment indices. The
    lowest `tag_bits` bits of each key are replaced by its index in the concatenated score columns.
    """
    groups, segment_count = grouping.get_group_indices(chunk), 3 * grouping.size
    block_length = max(BLOCK_LENGTH // 4, 4 * segment_count)
    blocks = [
        (column_index * segments.size + block.start, segments[block], chunk.scores[column][block])
        for column_index, (column, positive_label) in enumerate(score_spec.columns)
        for segments in [_compute_segment_indices(chunk, groups, grouping.size, positive_label)]
        for block in iter_blocks(segments.size, block_length)
    ]
    sizes_by_block = [np.bincount(segments, minlength=segment_count) for _, segments, _ in blocks]
    starts = compute_offsets(sum(sizes_by_block, np.zeros(segment_count, np.int64)))
    keys = np.empty(starts[-1])
    write_offsets, block_offsets = starts[:-1].copy(), np.arange(min(block_length, groups.size))
    for (start, segments, scores), block_sizes in zip(blocks, sizes_by_block, strict=True):
        order = np.argsort(segments, kind="stable")
        block = score_spec.to_keys(scores.take(order))
        if tag_bits:
            bits = block.view(np.int64)
            bits &= -1 << tag_bits
            bits |= order + start
        keys[
            np.repeat(write_offsets - compute_offsets(block_sizes)[:-1], block_sizes) + block_offsets[: segments.size]
        ] = block
        write_offsets += block_sizes
    return keys, starts


def _restore_keys(
    tagged: Floats, starts: Ints, tag_bits: int, chunk: Chunk, score_spec: ScoreSpec
) -> tuple[Floats, Ints]:
    """Return the exact keys and their row indices, given sorted segments of `tagged` keys, which are overwritten.

    Sorting tagged keys and restoring them is several times as fast as an argsort.
    """
    columns = [chunk.scores[column] for column, _ in score_spec.columns]
    scores = columns[0] if len(columns) == 1 else np.concatenate(columns)
    keys, row_indices = np.empty_like(tagged), tagged.view(np.int64)
    for block in iter_blocks(keys.size):
        row_indices[block] &= (1 << tag_bits) - 1
        keys[block] = score_spec.to_keys(scores.take(row_indices[block]))
    # Keys that differ only in the bits that the tags replaced are still in row order, and are sorted again.
    inversions = np.flatnonzero(keys[1:] < keys[:-1]) + 1
    segments = np.searchsorted(starts, inversions, "right") - 1
    inversions, segments = inversions[inversions != starts[segments]], segments[inversions != starts[segments]]
    prefixes = keys.view(np.int64)[inversions] & (-1 << tag_bits)
    ends = np.sort(np.column_stack([prefixes, prefixes | ((1 << tag_bits) - 1)]).view(np.float64))
    first, stop = (
        SegmentedArray(keys, starts).search_sorted(
            SegmentedArray(end.copy(), np.searchsorted(segments, np.arange(starts.size))), side
        )
        for end, side in zip(ends.T, SIDES, strict=True)
    )
    first, range_indices = np.unique(first, return_index=True)
    sizes = stop[range_indices] - first
    unsorted = np.repeat(first - compute_offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())
    order = unsorted[np.lexsort((keys[unsorted], np.repeat(first, sizes)))]
    keys[unsorted], row_indices[unsorted] = keys[order], row_indices[order]
    return keys, row_indices if len(columns) == 1 else row_indices % chunk.label.size


def _accumulate_per_segment(values: Floats, starts: Ints) -> Floats:
    """Return cumulative sums that restart at each of `starts`. Extended precision bounds the rounding error."""
    totals = np.empty_like(values)
    for key_slice in iter_nonempty_slices(starts):
        totals[key_slice] = np.cumsum(values[key_slice], dtype=np.longdouble)
    return totals


def build_shard(chunk: Chunk, score_spec: ScoreSpec, grouping: Grouping, keep_row_indices: bool) -> Shard:
    """Sort the rows of `chunk` within each class of each group. `keep_row_indices` records each key's row."""
    has_weights = chunk.weight is not None or chunk.count is not None
    tag_bits = (chunk.label.size * len(score_spec.columns)).bit_length() if keep_row_indices or has_weights else 0
    keys, starts = _partition_keys(chunk, score_spec, grouping, tag_bits)
    for key_slice in iter_nonempty_slices(starts):
        keys[key_slice].sort()
    keys, row_indices = (
        _restore_keys(keys, starts, tag_bits, chunk, score_spec) if keep_row_indices or has_weights else (keys, None)
    )

    def build_class_segments(class_index: int) -> ClassSegments:
        class_starts = starts[class_index * grouping.size : (class_index + 1) * grouping.size + 1]
        key_slice, class_starts = slice(class_starts[0], class_starts[-1]), class_starts - class_starts[0]
        if row_indices is None:
            return ClassSegments(keys[key_slice], class_starts)
        row_weights = get_row_weights(chunk, row_indices[key_slice])
        cumulative_weights = {
            suffix: _accumulate_per_segment(values, class_starts) for suffix, values in row_weights.items()
        }
        return ClassSegments(
            keys[key_slice],
            class_starts,
            row_indices[key_slice] if keep_row_indices else None,
            row_weights,
            cumulative_weights,
        )

    return Shard(*map(build_class_segments, range(3)))
