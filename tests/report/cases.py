"""Synthetic results that between them reach every part of the report."""

from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl

import rocreport
from rocreport.api.pipeline import compute_result
from rocreport.config import apply_report_overrides, build_config
from rocreport.planning import build_run_plan
from rocreport.results.schemas import SCHEMAS

AS_OF = date(2026, 7, 15)
MARKUP = ["<b>x</b>", "{{ 7*7 }}", "$a_b$", "=1+1"]
LONG_NAME = "Retail customers of the northern region who joined by a partner, " + "x" * 55
POLICY = {"positive_class": "1", "threshold": 0.5, "fpr_limit": 0.3}
SEGMENT_GATE = {"metric": "roc_auc", "min": 0.75, "over": "segments"}


def make_scored_frame(rows, segments=("east", "west"), seed=0, rate=0.3, weak=()):
    """Scores with an AUC near 0.85, except in the `weak` segments, where they are noise."""
    random = np.random.default_rng(seed)
    label, segment = random.random(rows) < rate, np.resize(segments, rows)
    signal = np.where(np.isin(segment, weak), 0, 1.5) * label
    scores = {
        name: 1 / (1 + np.exp(1 - strength * signal - random.normal(size=rows)))
        for name, strength in (("p", 1), ("challenger", 1.2))
    }
    return pl.DataFrame({"y": label.astype(int), "region": segment, **scores})


def evaluate_frame(frames, **settings):
    frames = frames if isinstance(frames, dict) else {"current": frames}
    defaults = {"datasets": {name: {} for name in frames}, "columns": {"label": "y", "score": "p"}, "policy": POLICY}
    config = build_config(defaults | settings)
    return compute_result(build_run_plan(config, AS_OF), frames=frames)


def apply_overrides(result, *overrides):
    return replace(result, config=apply_report_overrides(result.config, overrides))


@cache
def make_six_row_result():
    return evaluate_frame(pl.DataFrame({"y": [1, 1, 1, 0, 0, 0], "p": [0.95, 0.75, 0.65, 0.85, 0.45, 0.15]}))


@cache
def make_one_class_result():
    gates = [{"metric": "roc_auc", "min": 0.8}]
    return evaluate_frame(
        pl.DataFrame({"y": 0, "p": [0.8, 0.2, 0.1]}), policy=POLICY | {"gates": gates, "fpr_limit": 0.5}
    )


@cache
def make_ungated_result():
    frame = make_scored_frame(400).with_columns(p=(pl.col("p") * -700).round() + 900)
    return evaluate_frame(frame, segments=["region"], policy={"positive_class": "1", "positive_scores": "low"})


@cache
def make_special_name_result():
    names = [*MARKUP, LONG_NAME, "大阪", 'a, "b"', "القاهرة"]
    frame = make_scored_frame(2400, names, weak=[LONG_NAME])
    return evaluate_frame(
        frame, title="<i>T</i> {{ 6*7 }}", segments=["region"], policy=POLICY | {"gates": [SEGMENT_GATE]}
    )


@cache
def make_many_segment_result():
    names = [f"{n:04} {LONG_NAME}"[:120] for n in range(2000)]
    frame = make_scored_frame(500_000, names, weak=names[-3:])
    return evaluate_frame(frame, segments=["region"], curves=100, policy=POLICY | {"gates": [SEGMENT_GATE]})


@cache
def make_comparison_result():
    frames = {
        name: make_scored_frame(3000, seed=seed, weak=weak)
        for name, seed, weak in (("dev", 1, []), ("test", 2, ["west"]))
    }
    waiver = {"gate": "roc_auc", "owner": "Head of risk", "reason": "Retraining is planned.", "until": "2026-12-31"}
    return evaluate_frame(
        {
            name: frame.with_columns(k=pl.int_range(3000) % 5, w=1 + pl.int_range(3000) % 3 / 2)
            for name, frame in frames.items()
        },
        columns={"label": "y", "score": ["p", "challenger"], "fold": "k", "weight": "w"},
        segments=["region"],
        baseline="dev",
        uncertainty={"bootstrap": 100},
        policy={
            "positive_class": "1",
            "fpr_limit": 0.05,
            "threshold": {"choose_on": "dev", "rule": "fpr_limit", "assurance": 0.95},
            "gates": [{"metric": "roc_auc", "min": 0.8}, {"metric": "roc_auc_change", "min": -0.02, "over": "region"}],
            "waivers": [waiver, waiver | {"gate": "fpr_limit", "until": "2025-01-31"}],
        },
        report={
            "model": {"name": "Churn", "version": "2.1", "owner": "Retention", "purpose": "Picks whom to call."},
            "comments": "First line.\nSecond line.",
            "sign_off": ["Validator", "Head of risk"],
        },
    )


@cache
def make_monitoring_result():
    """Six months with nothing in March, and a history of three runs."""
    days = [date(2026, 1, 1) + timedelta(n % 181) for n in range(6000)]
    frame = make_scored_frame(6000, ["east", "west", "north"], weak=["north"]).with_columns(day=pl.Series(days))
    result = evaluate_frame(
        frame.filter(pl.col("day").dt.month() != 3),
        columns={"label": "y", "score": "p", "time": "day"},
        segments=["region"],
        windows="month",
        policy=POLICY | {"gates": [SEGMENT_GATE, {"metric": "roc_auc", "min": 0.74}]},
    )
    whole = result.metrics.filter(pl.col("window").is_null(), segment_by="overall")
    runs = whole.join(pl.DataFrame({"as_of": [date(2026, 3, 15), date(2026, 6, 15), AS_OF]}), how="cross")
    return replace(result, trend=runs.with_columns(model_version=pl.lit(None, pl.String)).select(*SCHEMAS["trend"]))


def make_multiclass_result(count, rows=1500, name="class {}", **settings):
    random = np.random.default_rng(count)
    names, true = [name.format(n) for n in range(count)], random.integers(count, size=rows)
    odds = np.exp(random.normal(size=(rows, count)) + 2 * np.eye(count)[true])
    scores = pl.DataFrame(odds / odds.sum(axis=1, keepdims=True), schema=[f"p{n}" for n in range(count)])
    return evaluate_frame(
        scores.with_columns(y=np.array(names)[true], region=np.resize(["east", "west"], rows)),
        columns={"label": "y", "class_scores": dict(zip(names, scores.columns, strict=True))},
        segments=["region"],
        **{"policy": {"threshold": 0.4, "gates": [SEGMENT_GATE]}} | settings,
    )


@cache
def make_three_class_result():
    return make_multiclass_result(3)


@cache
def make_twelve_class_result():
    return make_multiclass_result(12)


def make_oversized_result():
    """More datasets, segments, windows, gates, waivers and prose than the caps allow, all with long names."""

    def make_long_name(kind, n):
        return f"{kind}{n:02}" + "長い名前" * 40

    rows, models, columns = 1200, [make_long_name("m", n) for n in range(3)], [make_long_name("c", n) for n in range(2)]
    index = pl.int_range(rows)
    frame = make_scored_frame(rows).select(
        "y",
        *(((pl.col("p") * (8 - n) + pl.col("challenger") * n) / 8).alias(name) for n, name in enumerate(models)),
        *((index % (7 + n)).cast(pl.String).add(make_long_name("v", 0)).alias(name) for n, name in enumerate(columns)),
        day=pl.lit(date(2025, 1, 1)) + pl.duration(days=index // 2 % 78 * 5),
        k=index % 25,
    )
    gates = [SEGMENT_GATE | {"name": make_long_name("g", n), "min": 0.99, "evidence": "observed"} for n in range(22)]
    waiver = {"owner": make_long_name("o", 0), "reason": make_long_name("r", 0) * 5, "until": "2020-01-01"}
    names = [make_long_name("d", n) for n in range(7)]
    return evaluate_frame(
        {name: frame[index:] for index, name in enumerate(names)},
        title=make_long_name("t", 0),
        columns={"label": "y", "score": models, "time": "day", "fold": "k"},
        segments=columns,
        windows="month",
        baseline=names[0],
        policy=POLICY | {"gates": gates, "waivers": [waiver | {"gate": gate["name"]} for gate in gates]},
        report={
            "language": "ja",
            "model": dict.fromkeys(["name", "version", "owner", "purpose"], make_long_name("x", 0) * 100),
            "comments": "所見\n" * 5000,
            "sign_off": [make_long_name("s", n) for n in range(20)],
        },
    )


def make_unlabelled_result(directory):
    make_scored_frame(500).write_csv(directory / "reference.csv")
    make_scored_frame(500, seed=1).drop("y").with_row_index("id").with_columns(day=AS_OF).write_csv(
        directory / "live.csv"
    )
    (directory / "labels.csv").write_text("id,y\n")
    labels = {"path": "labels.csv", "unmatched": "negative", "maturity_days": 30}
    live = {"path": "live.csv", "labels": labels, "columns": {"id": "id", "time": "day"}}
    settings = {"columns": {"label": "y", "score": "p"}, "segments": ["region"], "baseline": "reference"}
    policy = {"positive_class": "1", "threshold": 0.5, "gates": [{"metric": "psi", "max": 0.2}]}
    config = build_config(
        {"datasets": {"reference": "reference.csv", "live": live}, "policy": policy} | settings, directory
    )
    return rocreport.run(config, as_of=AS_OF)


RESULT_FACTORIES = [
    make_six_row_result,
    make_one_class_result,
    make_ungated_result,
    make_special_name_result,
    make_comparison_result,
    make_monitoring_result,
    make_three_class_result,
    make_twelve_class_result,
    make_many_segment_result,
]
