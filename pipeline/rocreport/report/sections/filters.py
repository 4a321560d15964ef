"""Descriptions of the settings that keep rows out of a run."""

from collections import defaultdict
from collections.abc import Iterator

from rocreport.config.data import Dataset
from rocreport.config.sources import Source
from rocreport.report.context import ReportContext
from rocreport.report.i18n import _, join_list, n_


def _iter_where_conditions(source: Source) -> Iterator[str]:
    for column, values in source.where.items():
        yield f"{column} = {join_list(values)}"


def _iter_dataset_filters(dataset: Dataset) -> Iterator[str]:
    yield from _iter_where_conditions(dataset)
    if dataset.period and dataset.period.start:
        yield _("from {date}", date=dataset.period.start)
    if dataset.period and dataset.period.end:
        yield _("up to {date}", date=dataset.period.end)
    if dataset.sql:
        yield _("the rows of a query")
    if dataset.labels:
        for condition in _iter_where_conditions(dataset.labels):
            yield _("labels with {condition}", condition=condition)


def describe_filters(context: ReportContext) -> list[str]:
    """Return each distinct filter, the headline's first. One that some dataset lacks is followed by its datasets."""
    datasets = sorted(context.plan.datasets.values(), key=lambda dataset: dataset.name != context.headline.dataset)
    datasets_by_filter: dict[str, list[str]] = defaultdict(list)
    for dataset in datasets:
        for description in _iter_dataset_filters(dataset.source):
            datasets_by_filter[description].append(dataset.name)
    descriptions = [
        description if len(names) == len(datasets) else f"{description} ({join_list(names)})"
        for description, names in datasets_by_filter.items()
    ]
    if (windows := context.config.windows) and windows.last:
        descriptions.append(n_("the last {n} window", "the last {n} windows", windows.last))
    return descriptions
