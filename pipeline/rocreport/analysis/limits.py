"""Limits on the size of a dataset's tables and bootstrap, checked before the work starts."""

from collections.abc import Sequence

from rocreport.config import Config
from rocreport.dataset import ValidatedDataset
from rocreport.errors import ConfigError
from rocreport.execution import Executor
from rocreport.ranking import Grouping, ScoreIndex, ScoreSpec

MAX_GROUPS = 500_000
MAX_FOLD_GROUPS = 5_000_000
MAX_GROUP_REPLICATES = 25_000_000
MAX_BOOTSTRAP_STEPS = 5_000_000_000


def _estimate_threshold_count(
    dataset: ValidatedDataset, score_spec: ScoreSpec, groupings: Sequence[Grouping], executor: Executor
) -> int:
    """Return an upper bound on the rows of all threshold tables of `score_spec`, from the overall group's table."""
    if dataset.cluster_count:  # The cluster bootstrap reweights every row.
        return dataset.summary.rows_evaluated * len(groupings)
    overall_index = ScoreIndex(dataset, score_spec, groupings[0], executor)
    overall_count = overall_index.build_threshold_table().thresholds.keys.size
    positive_rows = min(int(overall_index.get_class_sizes()["positives_rows"].item()), dataset.summary.rows_evaluated)
    return sum(min(overall_count * grouping.size, positive_rows + grouping.size) for grouping in groupings)


def check_resource_limits(
    config: Config,
    dataset: ValidatedDataset,
    score_specs: Sequence[ScoreSpec],
    groupings: Sequence[Grouping],
    executor: Executor,
) -> None:
    """Raise `ConfigError` if the groups, folds or bootstrap replicates of `dataset` exceed a limit."""
    name, replicates = dataset.summary.name, config.uncertainty.bootstrap
    group_count = sum(grouping.size for grouping in groupings)
    fold_count = len(score_specs) * len(dataset.categories.get("fold", ()))
    score_noun = "classes" if config.columns.class_scores else "models"
    for factor, noun, limit in (
        (len(score_specs), score_noun, MAX_GROUPS),
        (fold_count, f"folds over all {score_noun}", MAX_FOLD_GROUPS),
        (replicates, "bootstrap replicates", MAX_GROUP_REPLICATES),
    ):
        if group_count * factor > limit:
            raise ConfigError(
                f"{name} has {group_count:,} groups, which with {factor:,} {noun} make {group_count * factor:,}, and "
                f"the limit is {limit:,}. Reduce those, or `segments` or `windows`."
            )
    if not replicates:
        return
    step_count = sum(_estimate_threshold_count(dataset, spec, groupings, executor) for spec in score_specs)
    if step_count * replicates > MAX_BOOTSTRAP_STEPS:
        step_noun = "rows" if dataset.cluster_count else "thresholds"
        raise ConfigError(
            f"uncertainty.bootstrap: {replicates:,} replicates of up to {step_count:,} {step_noun} in {name} are "
            f"{step_count * replicates:,} steps, and the limit is {MAX_BOOTSTRAP_STEPS:,}. Set it to at most "
            f"{MAX_BOOTSTRAP_STEPS // step_count:,}; with this many rows, the default intervals need no bootstrap."
        )
