"""The slow definitions, in exact fractions. Nothing here is shared with the package."""

from fractions import Fraction


def _compare_pair(positive, negative):
    return Fraction(2 * (positive > negative) + (positive == negative), 2)


def compute_auc_by_pairs(positives, negatives):
    return sum(_compare_pair(p, n) for p in positives for n in negatives) / (len(positives) * len(negatives))


def _compute_placements(positives, negatives):
    return (
        [compute_auc_by_pairs([p], negatives) for p in positives],
        [compute_auc_by_pairs(positives, [n]) for n in negatives],
    )


def _compute_variance_of_mean(values):
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values)


def compute_delong_variance(positives, negatives):
    return sum(map(_compute_variance_of_mean, _compute_placements(positives, negatives)))


def compute_paired_variance(model, other_model):
    """Each model is (positives, negatives), in the same row order."""
    return sum(
        _compute_variance_of_mean([a - b for a, b in zip(placements, other_placements, strict=True)])
        for placements, other_placements in zip(
            _compute_placements(*model), _compute_placements(*other_model), strict=True
        )
    )


def compute_curve(positives, negatives):
    """(threshold, TP, FP) at infinity and at every score."""
    thresholds = [float("inf"), *sorted({*positives, *negatives}, reverse=True)]
    return [(t, sum(p >= t for p in positives), sum(n >= t for n in negatives)) for t in thresholds]


def find_best_within_limit(positives, negatives, limit):
    """The best TPR within an FPR limit that is given as decimal text, and the strictest threshold that reaches it."""
    allowed = [point for point in compute_curve(positives, negatives) if point[2] <= Fraction(limit) * len(negatives)]
    threshold, tp, _ = max(allowed, key=lambda point: (point[1], point[0]))
    return Fraction(tp, len(positives)), threshold if tp else None


def compute_deciles(scores):
    ranked = sorted(scores)
    edges = {ranked[-(-k * len(ranked) // 10) - 1] for k in range(1, 10)}
    return sorted(edges - {ranked[-1]})
