import numpy as np
import pytest

from rocreport.dataset import UNLABELLED, Chunk
from rocreport.ranking import ScoreSpec
from rocreport.ranking.grouping import build_overall_grouping
from rocreport.ranking.sorting import build_shard


@pytest.mark.parametrize("high", [True, False])
@pytest.mark.parametrize("rows", [1, 40, 30_000])
@pytest.mark.parametrize("steps", [3, 5000, 10**6])
def test_a_shard_with_row_indices_is_exact_on_adjacent_floats(rows, steps, high):
    """Row indices temporarily replace the keys' lowest bits, which here are the only bits that differ."""
    generator = np.random.default_rng(rows + steps)
    bits = generator.choice([0.0, 0.5, 1e300], rows).view(np.int64) + generator.integers(steps, size=rows)
    scores = bits.view(np.float64) * generator.choice([-1, 1], rows)
    label, fold = (
        generator.choice([0, 1, UNLABELLED], rows).astype(np.uint8),
        generator.integers(3, size=rows, dtype=np.uint8),
    )
    score_spec = ScoreSpec("s", None, ((0, 1),), high)
    shard = build_shard(
        Chunk(label, (scores,), {"fold": fold}),
        score_spec,
        build_overall_grouping().split_groups("fold", list("abc")),
        keep_row_indices=True,
    )
    for segments, class_label in zip(shard, [0, 1, UNLABELLED], strict=True):
        expected = [np.sort(score_spec.to_keys(scores[(label == class_label) & (fold == group)])) for group in range(3)]
        assert (
            segments.keys.tolist()
            == np.concatenate(expected).tolist()
            == score_spec.to_keys(scores[segments.row_indices]).tolist()
        )
        assert sorted(segments.row_indices) == np.flatnonzero(label == class_label).tolist()
        assert fold[segments.row_indices].tolist() == segments.repeat_per_group(np.arange(3)).tolist()
