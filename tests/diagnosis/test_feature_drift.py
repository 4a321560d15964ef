import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from rocreport.dataset import Chunk, Role, ValidatedDataset
from rocreport.diagnosis.feature_bins import fit_feature_bins
from rocreport.errors import ConfigError
from rocreport.execution import LocalExecutor
from rocreport.parsing.features import parse_feature
from tests.diagnosis.support import make_rows, run_frames

THEN, NOW = make_rows(4000, 0), make_rows(4000, 1)


def get_overall_rows(result):
    return {row["feature"]: row for row in result.feature_drift.filter(segment="overall").to_dicts()}


def make_chunk(rows):
    values, counts = zip(*rows, strict=True)
    features = {"x": parse_feature(pl.Series(values, dtype=pl.Float32))}
    return Chunk(np.zeros(len(rows), np.uint8), (), arrays={Role.COUNT: np.array(counts)}, features=features)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(width=32), st.integers(1, 3)), min_size=2, max_size=60))
def test_deciles_are_exact_across_chunks(rows):
    rows += [(index / 7, 1) for index in range(31)]
    executor = LocalExecutor()
    dataset = ValidatedDataset(None, executor.map_persist(make_chunk, [rows[::2], rows[1::2]]), {})
    values = np.sort([np.float32(value) for value, count in rows for _ in range(count) if not np.isnan(value)])
    deciles = {values[-(-values.size * level // 10) - 1] for level in range(1, 10)}
    edges = set(fit_feature_bins(dataset, "x", 1000, executor).numbers)
    assert deciles <= edges <= deciles | {np.inf} | {np.nextafter(value, np.float32("-inf")) for value in deciles}


def test_psi_and_score_effect_follow_their_definitions():
    now = NOW.with_columns(pl.col("amount") * 2)
    row = get_overall_rows(run_frames({"then": THEN, "now": now}, features="amount"))["amount"]
    edges = np.quantile(THEN["amount"], np.arange(1, 10) / 10, method="inverted_cdf")
    baseline_bins, bins = (np.searchsorted(edges, rows["amount"]) for rows in (THEN, now))
    baseline_shares, shares = (np.bincount(indices) / 4000 for indices in (baseline_bins, bins))
    mean_scores = np.bincount(baseline_bins, THEN["s"]) / np.bincount(baseline_bins)
    assert row["psi"] == pytest.approx(((shares - baseline_shares) * np.log(shares / baseline_shares)).sum(), rel=5e-3)
    assert row["score_effect"] == pytest.approx((shares - baseline_shares) @ mean_scores, abs=1e-12)
    assert row["drifted"]


def test_every_type_of_unchanged_feature_is_quiet():
    def add_features(rows, seed):
        rng = np.random.default_rng(seed)
        return rows.with_columns(
            flag=pl.col("n") > 1,
            constant=1,
            empty=pl.lit(None, pl.Float64),
            sparse=pl.col("amount") * pl.Series(rng.random(4000) < 0.05),
            merchant="m" + pl.Series(rng.integers(0, 3500, 4000)).cast(pl.String),
            token=pl.Series([f"{seed}-{index}" for index in range(4000)]),
            nested=pl.concat_list("n", "n"),
            day=pl.col("t") + pl.duration(days=365 * seed),
        )

    then, now = add_features(THEN, 0), add_features(NOW, 1).with_columns(pl.col("amount", "n", "flag").cast(pl.String))
    names = ["amount", "country", "n", *then.columns[len(THEN.columns) :]]
    result = run_frames({"then": then, "now": now}, features=names, segments="g")
    rows = get_overall_rows(result)
    assert set(rows) == set(names)
    assert max(row["psi"] for row in rows.values()) < 0.02
    assert not result.feature_drift["drifted"].any()
    assert (rows["empty"]["missing_rate"], rows["country"]["missing_rate"], rows["token"]["unseen_rate"]) == (
        1,
        0,
        None,
    )
    assert not result.feature_bins["text"].str.contains("m1").any()


def test_a_mostly_zero_amount_in_a_small_baseline_has_no_unseen_values():
    then, now = (rows.head(100).with_columns(pl.col("amount") * (pl.col("w") < 0.7)) for rows in (THEN, NOW))
    row = get_overall_rows(run_frames({"then": then, "now": now}, features="amount"))["amount"]
    assert (row["unseen_rate"], row["drifted"]) == (0, False)


def test_broken_features_are_reported_and_ranked_by_their_effect_on_the_score():
    in_b, row_index = pl.col("g") == "b", pl.int_range(pl.len())
    now = NOW.with_columns(
        amount=pl.when(in_b).then(pl.col("amount") * 100).otherwise("amount"),
        w=pl.when(in_b & (row_index % 2 == 0)).then(pl.lit("NA")).otherwise(pl.col("w").cast(pl.String)),
        n=pl.when(in_b).then(pl.lit("#REF!")).otherwise(pl.col("n").cast(pl.String)),
        country=pl.when(in_b).then(pl.col("country").replace({"DE": "Germany"})).otherwise("country"),
    )
    drift = run_frames(
        {"then": THEN, "now": now}, features=["region", "n", "country", "w", "amount"], segments="g"
    ).feature_drift
    assert not drift.filter(pl.col("segment").is_in(["a", "c"]))["drifted"].any()
    rows = {row["feature"]: row for row in drift.filter("drifted", segment="b").to_dicts()}
    assert next(iter(rows)) == "amount"
    assert set(rows) == {"amount", "w", "n", "country"}
    segment = now.filter(in_b)
    assert rows["w"]["missing_rate"] == pytest.approx((segment["w"] == "NA").mean())
    assert rows["country"]["unseen_rate"] == pytest.approx((segment["country"] == "Germany").mean())
    assert rows["n"]["unseen_rate"] == 1


def test_a_count_equals_repetition():
    options = {"features": ["amount", "country"], "segments": "g"}
    counted = run_frames({"then": THEN, "now": NOW}, columns={"count": "n"}, **options)
    then, now = (rows[np.repeat(np.arange(4000), rows["n"])] for rows in (THEN, NOW))
    assert_frame_equal(counted.feature_drift, run_frames({"then": then, "now": now}, **options).feature_drift)


def test_repeated_rows_of_one_cluster_add_no_evidence():
    then, now = (pl.concat([rows.head(25).with_row_index("customer")] * 100) for rows in (THEN, NOW))
    frames = {"then": then, "now": now}
    assert run_frames(frames, features="amount").feature_drift["drifted"].all()
    assert not run_frames(frames, features="amount", columns={"cluster": "customer"}).feature_drift["drifted"].any()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"slice_search": True}, "slice_search: needs `features`"),
        ({"features": ["y"]}, "`y` is `columns.label`"),
        ({"features": ["n", "n"]}, "`n` is listed twice"),
    ],
)
def test_an_unusable_config_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        run_frames({"now": NOW}, **config)
