import numpy as np
import pytest

from rocreport.ranking.segmented_array import SegmentedArray, compute_offsets


def make_segmented_array(lists):
    return SegmentedArray(np.concatenate(lists).astype(float), compute_offsets(np.array([len(keys) for keys in lists])))


@pytest.fixture(params=range(4))
def lists(request):
    """Empty, short and long segments together, so that one call uses both search paths."""
    generator = np.random.default_rng(request.param)
    return [
        [np.sort(generator.integers(0, 500, size)) for size in generator.choice([0, 1, 7, 1500], 12)] for _ in range(2)
    ]


def test_search_is_numpys_in_each_segment(lists):
    keys, needles = map(make_segmented_array, lists)
    for side, range_end in zip(("left", "right"), keys.find_equal_range(needles), strict=True):
        expected = [start + np.searchsorted(a, b, side) for start, a, b in zip(keys.starts[:-1], *lists, strict=True)]
        assert keys.search_sorted(needles, side).tolist() == range_end.tolist() == np.concatenate(expected).tolist()


def test_union_is_numpys_in_each_segment(lists):
    actual, expected = (
        make_segmented_array(lists[0]).merge_keys(make_segmented_array(lists[1])),
        make_segmented_array(list(map(np.union1d, *lists, strict=True))),
    )
    assert (actual.keys.tolist(), actual.starts.tolist()) == (expected.keys.tolist(), expected.starts.tolist())
