"""The bins of one feature: deciles or distinct numbers, frequent texts, and rare, unseen and missing values."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.dataset import Chunk, ValidatedDataset
from rocreport.diagnosis.row_weights import RowWeights
from rocreport.execution import Executor, ResultHandle
from rocreport.feature_column import FeatureColumn
from rocreport.parsing.categoricals import NULL_TOKENS
from rocreport.ranking.segmented_array import Floats

type Float32s = NDArray[np.float32]

MISSING_BIN, UNSEEN_BIN, RARE_BIN, FIRST_VALUE_BIN = range(4)

_DECILES = np.arange(1, 10) / 10
_MAX_DISCRETE_NUMBERS = 30
_MAX_SINGLETON_SHARE = 0.005
_MAX_FREQUENT_TEXTS = 30
_MIN_TEXT_SHARE, _MIN_ROWS_PER_VALUE = 0.01, 5
_MAX_RARE_TEXTS = 3000
"""With more rare texts than this, none is remembered, and unseen texts count as rare."""
_MAX_DISTINCT_TEXTS = 100_000
"""With more texts than this, the feature is an identifier or free text, and all its texts count as rare."""
_SIGN_BIT = 1 << 31
_INFINITY_BITS = 0x7F800000


def _hash_text(text: str) -> str:
    """Rare texts may be personal data, so a saved baseline holds only their checksums."""
    return f"{zlib.crc32(text.encode()):08x}"


def _is_null_token(texts: pl.Expr) -> pl.Expr:
    return texts.str.to_lowercase().is_in(NULL_TOKENS)


@dataclass(frozen=True)
class FeatureBins:
    """The three fixed bins come first, then one for each of `numbers`, then one for each of `texts`."""

    numbers: Float32s
    """Ascending: the distinct numbers if `is_discrete`, else the inclusive upper edges, the last of them infinite."""
    is_discrete: bool
    texts: tuple[str, ...]
    rare_hashes: frozenset[str] | None
    singleton_hashes: frozenset[str] = frozenset()
    """The rare texts that occur once. They are not saved."""

    @property
    def bin_count(self) -> int:
        return FIRST_VALUE_BIN + self.numbers.size + len(self.texts)

    def drop_singletons(self) -> FeatureBins:
        """Return bins in which singletons are unseen. Their share predicts the unseen share (Good-Turing)."""
        return replace(self, rare_hashes=None if self.rare_hashes is None else self.rare_hashes - self.singleton_hashes)

    def assign_bins(self, column: FeatureColumn) -> NDArray[np.uint8]:
        """Return the bin of each row."""
        bins = np.zeros(column.row_count, np.uint8) if column.numbers is None else self._bin_numbers(column.numbers)
        if column.texts is not None and column.text_codes is not None:
            bins += self._bin_texts(column.texts).take(column.text_codes)  # A row with a text has no number: bin 0.
        return bins

    def _bin_numbers(self, numbers: Float32s) -> NDArray[np.uint8]:
        bins = np.full(numbers.size, UNSEEN_BIN if self.is_discrete else FIRST_VALUE_BIN, np.uint8)
        # With this few bins, a comparison for each is several times as fast as a binary search.
        for index, number in enumerate(self.numbers):
            if self.is_discrete:
                bins += (numbers == number).view(np.uint8) * np.uint8(FIRST_VALUE_BIN + index - UNSEEN_BIN)
            else:
                bins += (numbers > number).view(np.uint8)
        bins *= (~np.isnan(numbers)).view(np.uint8)
        return bins

    def _bin_texts(self, texts: pl.Series) -> NDArray[np.uint8]:
        """Return the bin of each text code. In a feature that has numbers, a text such as `NA` is missing."""
        first_text_bin = FIRST_VALUE_BIN + self.numbers.size
        frequent_bins = {text: first_text_bin + index for index, text in enumerate(self.texts)}
        bins = texts.replace_strict(frequent_bins, default=RARE_BIN, return_dtype=pl.UInt8).to_numpy(writable=True)
        if self.rare_hashes is not None:
            other_indices = np.flatnonzero(bins == RARE_BIN)
            is_known = np.array([_hash_text(text) in self.rare_hashes for text in texts.gather(other_indices)], bool)
            bins[other_indices[~is_known]] = UNSEEN_BIN
        if self.numbers.size:
            bins[pl.select(_is_null_token(pl.lit(texts))).to_series().to_numpy()] = MISSING_BIN
        return np.insert(bins, 0, MISSING_BIN)

    def to_frame(self) -> pl.DataFrame:
        """Return `kind`, `number` and `text` for each bin, as the table `feature_bins` stores them."""
        rare_text = None if self.rare_hashes is None else " ".join(sorted(self.rare_hashes))
        rows: list[tuple[Any, ...]] = [("missing", None, None), ("unseen", None, None), ("rare", None, rare_text)]
        rows += [("number" if self.is_discrete else "range", number, None) for number in self.numbers.tolist()]
        rows += [("text", None, text) for text in self.texts]
        return pl.DataFrame(rows, {"kind": pl.String, "number": pl.Float64, "text": pl.String}, orient="row")

    @staticmethod
    def from_frame(bins: pl.DataFrame) -> FeatureBins:
        rare_text = bins["text"][RARE_BIN]
        return FeatureBins(
            bins["number"].drop_nulls().cast(pl.Float32).to_numpy(),
            "range" not in bins["kind"],
            tuple(bins.filter(kind="text")["text"]),
            None if rare_text is None else frozenset(rare_text.split()),
        )


class _SortedFeature(NamedTuple):
    numbers: Float32s
    """Ascending, without NaN."""
    cumulative_weights: Floats | None
    """With a leading 0. None if every weight is 1."""
    text_counts: pl.DataFrame
    """`text`, `rows` and `weight`, for at most one more than `_MAX_DISTINCT_TEXTS` texts."""
    total_weight: float


def _sort_feature(chunk: Chunk, name: str) -> _SortedFeature:
    column, weights = chunk.features[name], RowWeights.from_chunk(chunk).weights
    numbers, cumulative_weights = np.empty(0, np.float32) if column.numbers is None else column.numbers, None
    if weights is None:
        numbers = np.sort(numbers)
    else:
        order = np.argsort(numbers)
        numbers, cumulative_weights = numbers[order], np.append(0, np.cumsum(weights[order]))
    text_counts = pl.DataFrame(schema={"text": pl.String, "rows": pl.Float64, "weight": pl.Float64})
    if column.texts is not None and column.text_codes is not None:
        counts = {
            count_name: np.bincount(column.text_codes, row_weights, len(column.texts) + 1)[1:].astype(np.float64)
            for count_name, row_weights in (("rows", chunk.count), ("weight", weights))
        }
        text_counts = pl.DataFrame({"text": column.texts, **counts}).filter(pl.col("rows") > 0).group_by("text").sum()
    return _SortedFeature(
        numbers[: np.searchsorted(numbers, np.float32("nan"))],
        cumulative_weights,
        text_counts.head(_MAX_DISTINCT_TEXTS + 1),
        float(column.row_count if weights is None else weights.sum()),
    )


def _summarize_values(feature: _SortedFeature) -> tuple[Float32s, pl.DataFrame, float]:
    """Return enough distinct numbers to tell whether there are few, the text counts and the total weight."""
    is_first = np.ones(feature.numbers.size, bool)
    np.not_equal(feature.numbers[1:], feature.numbers[:-1], out=is_first[1:])
    distinct_numbers = feature.numbers[np.flatnonzero(is_first)[: _MAX_DISCRETE_NUMBERS + 1]]
    return distinct_numbers, feature.text_counts, feature.total_weight


def _sum_weight_at_most(feature: _SortedFeature, bounds: Float32s) -> Floats:
    positions = np.searchsorted(feature.numbers, bounds, "right")
    return positions.astype(np.float64) if feature.cumulative_weights is None else feature.cumulative_weights[positions]


def _decode_ordinals(ordinals: NDArray[np.int64]) -> Float32s:
    """Map the integers below 2**32 to Float32 values in ascending order. The ranges of NaN become infinities."""
    magnitudes = np.abs(ordinals - _SIGN_BIT).clip(max=_INFINITY_BITS).astype(np.uint32).view(np.float32)
    return np.where(ordinals < _SIGN_BIT, -magnitudes, magnitudes)


def _compute_deciles(features: Sequence[ResultHandle[_SortedFeature]], executor: Executor) -> Float32s:
    """Return the exact weighted deciles. Each of four passes over the chunks determines one byte of each decile."""
    prefixes = np.zeros(_DECILES.size, np.int64)
    targets = None
    for shift in (24, 16, 8, 0):
        largest_ordinals = prefixes[:, None] + ((np.arange(256) + 1) << shift) - 1
        weights = reduce(
            np.add, executor.map_collect(_sum_weight_at_most, features, _decode_ordinals(largest_ordinals))
        )
        if targets is None:
            targets = weights[0, -1] * _DECILES * (1 - 1e-12)
        prefixes += np.argmax(weights >= targets[:, None], axis=1) << shift
    return _decode_ordinals(prefixes)


def build_upper_edges(deciles: Float32s) -> Float32s:
    """Return ascending upper bin edges. A number that fills a whole decile gets a bin of its own."""
    values, repeats = np.unique(deciles, return_counts=True)
    below_ties = np.nextafter(values[repeats > 1], np.float32("-inf"))
    return np.unique(np.concatenate([values, below_ties, [np.inf]]).astype(np.float32))


def _hash_texts(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(map(_hash_text, texts))


def fit_feature_bins(dataset: ValidatedDataset, name: str, effective_rows: float, executor: Executor) -> FeatureBins:
    """Choose the bins of the feature `name` from all rows of `dataset`, independently of its chunks.

    A value gets its own bin only if the dataset's `effective_rows` show that it recurs.
    """
    features = executor.map_persist(_sort_feature, dataset.chunks, name)
    chunk_numbers, chunk_texts, chunk_weights = zip(*executor.map_collect(_summarize_values, features), strict=True)
    numbers = np.unique(np.concatenate(chunk_numbers)) + np.float32(0)  # The sum turns -0.0 into 0.0.
    is_discrete = numbers.size <= min(_MAX_DISCRETE_NUMBERS, effective_rows / _MIN_ROWS_PER_VALUE)
    if is_discrete:
        # Many numbers that occur once mean that the next sample will have others, as in a mostly zero amount.
        cumulative_weights = reduce(np.add, executor.map_collect(_sum_weight_at_most, features, numbers))
        shares = np.diff(cumulative_weights, prepend=0) / sum(chunk_weights)
        is_discrete = shares[shares * effective_rows < 1.5].sum() <= _MAX_SINGLETON_SHARE
    if not is_discrete:
        numbers = build_upper_edges(_compute_deciles(features, executor))

    texts = pl.concat(chunk_texts).group_by("text").sum()
    if texts.height > _MAX_DISTINCT_TEXTS:
        return FeatureBins(numbers, is_discrete, (), None)
    if numbers.size:
        texts = texts.filter(~_is_null_token(pl.col("text")))
    texts = texts.sort("rows", "text", descending=[True, False])
    min_share = max(_MIN_TEXT_SHARE, _MIN_ROWS_PER_VALUE / effective_rows) * (1 - 1e-9)
    is_frequent = pl.col("weight") >= min_share * sum(chunk_weights)
    frequent_texts = tuple(texts.filter(is_frequent)["text"].head(_MAX_FREQUENT_TEXTS).sort())
    rare = texts.filter(~pl.col("text").is_in(frequent_texts))
    if rare.height > _MAX_RARE_TEXTS:
        return FeatureBins(numbers, is_discrete, frequent_texts, None)
    singleton_hashes = _hash_texts(rare.filter(rows=1)["text"])
    return FeatureBins(numbers, is_discrete, frequent_texts, _hash_texts(rare["text"]), singleton_hashes)
