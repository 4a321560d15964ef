"""Cross-key rules for the columns, datasets, data contract, segments and baseline."""

import pytest

CLASSES = "columns={label: y, class_scores: {%s}}"
LABELS = "datasets.current.labels={path: b.csv, unmatched: negative, maturity_days: 9}"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["columns={score: s}"], "columns.label: is required. For data that has no labels yet, write `label: null`."),
        (["columns.score=null"], "columns: needs either `score` or"),
        (["columns.score=[a, A]"], "columns: uses the column `a` twice"),
        (["columns.score=churned"], "columns: uses the column `churned` twice"),
        (["datasets.current.columns.score=[a, b]"], "datasets.current.columns: must have the same models"),
        ([CLASSES % "a: p"], "columns.class_scores: must name from 2 to 100 classes."),
        ([CLASSES % ", ".join(f"c{n}: p{n}" for n in range(101))], "must name from 2 to 100 classes."),
        ([CLASSES % "a: p, A: q"], "names the class `a` twice."),
        (["datasets.current={missing: exclude}"], "datasets.current: needs `path` or `sql`."),
        (["datasets.current.sql={uri: a, query: b}"], "datasets.current: has both `path` and `sql`. Keep one."),
        (["datasets.current.encoding=ansi2"], "datasets.current.encoding: is not a known encoding."),
        (["datasets.current.labels=b.csv"], "datasets.current.labels.unmatched: is required."),
        ([LABELS], "datasets.current.labels: needs `columns.id`."),
        ([LABELS, "columns.id=id"], "datasets.current.labels.maturity_days: needs `columns.time`."),
        (["windows=month"], "windows: needs `columns.time`."),
        (["windows={every: day, time_zone: Europe/Berln}"], "Did you mean `Europe/Berlin`?"),
        (["expect.max_age_days=3"], "expect.max_age_days: needs `columns.time`."),
        (["expect.columns.s={min: 1, max: 0}"], "expect.columns.s: `min` is above `max`"),
        (["report.mistakes=5"], "report.mistakes: needs `columns.id`."),
        (["baseline=curent"], "baseline: there is no dataset `curent`. Did you mean `current`?"),
        (["baseline=reports/2026-01"], "For an earlier output directory, write `baseline: {run: DIRECTORY}`."),
        (["segments=[age, {column: age, breaks: 30}]"], "segments.1: `age` is a segmentation already."),
        (["segments=[[a, a]]"], "segments.0: crosses `a` with itself."),
        (["segments=overall"], "`overall` is the name of the whole dataset."),
        (["segments=[{column: age, breaks: [45, 25]}]"], "segments.0.breaks: must rise"),
    ],
)
def test_conflicting_keys_are_rejected(capture_error, overrides, message):
    assert message in capture_error(*overrides)
