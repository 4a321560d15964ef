"""The declaration and scheduling of statistics."""

import numpy as np
import polars as pl
import pytest

import rocreport.analysis  # noqa: F401  It registers statistics, which must precede the snapshots.
from rocreport.dataset import POSITIVE
from rocreport.metrics.evaluation import evaluate_metrics, list_input_columns
from rocreport.metrics.registry import ANY_POSITIVES, REGISTRY, Metric, metric, register_metric
from rocreport.metrics.statistic import STATISTICS, StatisticOutput, resolve_statistics, statistic
from tests.builders import evaluate_frame, filter_group, get_metric_values, make_synthetic_data

DATA = make_synthetic_data(200)


@pytest.fixture(autouse=True)
def restore_registries():
    snapshots = [(registry, dict(registry)) for registry in (REGISTRY, STATISTICS)]
    yield
    for registry, snapshot in snapshots:
        registry.clear()
        registry.update(snapshot)


def sum_positive_scores(chunk, grouping):
    scores = np.where(chunk.label == POSITIVE, chunk.scores[0], 0)
    return np.bincount(grouping.get_group_indices(chunk), scores, grouping.size)


def test_a_new_metric_and_its_statistic_need_only_their_own_declarations():
    @statistic(provides=("positive_score_sum",))
    def positive_score_sums(context):
        parts = context.executor.map_collect(sum_positive_scores, context.dataset.chunks, context.grouping)
        return StatisticOutput({"positive_score_sum": sum(parts)})

    @metric("Mean positive score", "Mean score of the positives.", preconditions=ANY_POSITIVES)
    def mean_positive_score():
        return pl.col("positive_score_sum") / pl.col("positives")

    data = DATA.filter((pl.col("region") != "east") | (pl.col("y") == 0))
    result = evaluate_frame(data, segments=["region"], gates=[{"metric": "mean_positive_score", "min": 0.99}])
    expected = data.filter(region="west", y=1)["s"].mean()
    assert get_metric_values(result, segment="west")["mean_positive_score"] == pytest.approx(expected)
    assert get_metric_values(result, "reason", segment="east")["mean_positive_score"] == "no positives"
    assert result.verdict == "fail"


def test_a_statistic_emits_a_table_with_the_group_keys():
    @statistic(requires=("auc",), tables=("folds",))
    def single_fold(context):
        rows = context.frame.with_row_index("group").select("group", fold=pl.lit("all"), roc_auc="auc")
        return StatisticOutput(tables={"folds": rows})

    result = evaluate_frame(DATA, segments=["region"])
    expected = get_metric_values(result, segment="west")["roc_auc"]
    assert filter_group(result.folds, segment="west").select("fold", "roc_auc").rows() == [("all", expected)]
    assert evaluate_frame(DATA, metrics=["roc_auc"]).folds.is_empty()


@pytest.mark.parametrize("options", [{"score": ["s", "t"]}, {"class_scores": {0: "t", 1: "s"}}])
def test_a_dataset_statistic_runs_once_for_all_models_or_classes(options):
    calls = []

    @statistic(provides=("doubled_rows",), requires=("positives", "negatives"), scope="dataset")
    def doubled_row_counts(context):
        calls.append(context.score_spec.name)
        return StatisticOutput({"doubled_rows": 2 * (context.columns["positives"] + context.columns["negatives"])})

    register_metric(Metric("doubled", "Doubled", "", lambda: pl.col("doubled_rows"), in_class_summary=True))
    values = evaluate_frame(DATA, **options).metrics.filter(metric="doubled")["value"]
    assert values.to_list() == [400] * (2 if "score" in options else 3)
    assert len(calls) == 1


def test_an_unknown_column_raises():
    register_metric(Metric("misspelled", "Misspelled", "", lambda: pl.col("postives")))
    with pytest.raises(LookupError, match="column 'postives'"):
        evaluate_frame(DATA)


def test_a_repeated_name_raises():
    with pytest.raises(ValueError, match="metric named 'tpr' is already registered"):
        register_metric(REGISTRY["tpr"])
    with pytest.raises(ValueError, match="statistic named 'class_sizes' is already registered"):
        statistic()(STATISTICS["class_sizes"].compute)
    with pytest.raises(ValueError, match="'tp' is already provided by the statistic 'confusion_counts'"):
        statistic(provides=("tp",))(lambda _: StatisticOutput())


def test_output_must_match_the_declaration():
    statistic(provides=("declared",))(lambda _: StatisticOutput({"other": [1.0]}))
    register_metric(Metric("declared", "Declared", "", lambda: pl.col("declared")))
    with pytest.raises(ValueError, match=r"undeclared \['other'\] and omitted \['declared'\]"):
        evaluate_frame(DATA)


def test_a_cycle_raises():
    statistic(provides=("recursive",), requires=("recursive",))(lambda _: StatisticOutput())
    with pytest.raises(ValueError, match="Statistics require each other"):
        resolve_statistics(["recursive"], "score", include_tables=False)


def test_a_derived_metric_reads_other_metrics_and_inherits_their_reasons():
    dependencies = (REGISTRY["positives"], REGISTRY["positive_rate"])
    derived = Metric("total", "Total", "", lambda: pl.sql_expr("positives / positive_rate"), depends_on=dependencies)
    keys = dict.fromkeys(["dataset", "model", "class", "segment_by", "segment", "window"], pl.lit("key"))
    sizes = pl.DataFrame({"positives": [2.0, 0.0], "negatives": [6.0, 0.0], "unlabelled_rows": 1.0, "z": 1.96})
    groups = sizes.with_columns(
        *(pl.col("positives", "negatives").name.suffix(suffix) for suffix in ("_rows", "_square")), **keys
    )
    absent = list_input_columns(derived) - set(groups.columns)
    rows = evaluate_metrics(groups.with_columns(**dict.fromkeys(absent, pl.lit(None, pl.Float64))), [derived])
    assert rows["value"].to_list() == [8, None]
    assert "no_labelled_rows" in rows["reason"][1]
