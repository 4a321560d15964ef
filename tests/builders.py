"""Small synthetic inputs, and short ways to read a result."""

import numpy as np
import polars as pl
import yaml

import rocreport

SET_B = ([0.9, 0.6, 0.4], [0.7, 0.3, 0.2, 0.1])


def make_frame(positives, negatives, **columns):
    labels = [1] * len(positives) + [0] * len(negatives)
    return pl.DataFrame({"y": labels, "s": pl.Series([*positives, *negatives], dtype=pl.Float64), **columns})


def make_synthetic_data(rows, seed=0, *, positive_rate=0.3, shift=1.2, decimals=None):
    random = np.random.default_rng(seed)
    label = random.random(rows) < positive_rate
    signal = random.normal(size=rows) + shift * label
    scores = {"s": signal, "t": 0.7 * signal + 0.7 * random.normal(size=rows)}
    scores = {name: 1 / (1 + np.exp(1 - raw)) for name, raw in scores.items()}
    return pl.DataFrame(
        {name: raw if decimals is None else raw.round(decimals) for name, raw in scores.items()}
        | {
            "y": label.astype(int),
            "region": random.choice(["east", "north", "west"], rows),
            "plan": random.choice(["a", "b"], rows),
            "w": random.uniform(0.2, 3, rows),
            "n": random.integers(1, 4, rows),
            "k": random.integers(0, 4, rows),
        }
    )


def evaluate_frame(data, **options):
    defaults = {"label": "y"} if "class_scores" in options else {"label": "y", "score": "s", "positive_class": 1}
    return rocreport.evaluate(data, **defaults | {"as_of": "2026-12-31"} | options)


def run_config(directory, datasets, *, as_of="2026-12-31", out=None, sources=None, **config):
    """Write frames and a config into a directory, and run it for the tables alone."""
    directory.mkdir(exist_ok=True)
    for name, data in datasets.items():
        data.write_parquet(directory / f"{name}.parquet")
    values = {
        "datasets": sources or {name: f"{name}.parquet" for name in datasets},
        "columns": {"label": "y", "score": "s"},
    }
    values |= config | {"policy": {"positive_class": 1} | config.get("policy", {})}
    (directory / "config.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    return rocreport.run(directory / "config.yaml", out=out, as_of=as_of, formats=[])


def filter_group(table, **keys):
    """The rows of the overall group, or of the group that the keys name."""
    keys = {"segment": "overall", "window": None} | keys
    return table.filter(pl.col(key.rstrip("_")).eq_missing(value) for key, value in keys.items())


def get_metric_values(result, name="value", **keys):
    rows = filter_group(result.metrics, **keys)
    assert rows["metric"].is_unique().all()
    return dict(rows.select("metric", name).iter_rows())
