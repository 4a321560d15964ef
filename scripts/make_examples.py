"""Write the synthetic data of the examples in configs/. Every draw is seeded, so the files are reproducible."""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri, softmax


def draw_categories(rng, shares, row_count):
    return rng.choice(list(shares), row_count, p=list(shares.values()))


def map_values(values, mapping):
    return np.array([mapping[value] for value in values])


def draw_normal_scores(rng, is_positive, auc):
    """Return unit-variance normal scores with the given `auc`, centered on 0, and the separation of the class means."""
    separation = np.sqrt(2) * ndtri(auc)
    return rng.normal(size=len(is_positive)) + separation * (is_positive - 0.5), separation


def draw_probabilities(rng, is_positive, rate, auc):
    """Return scores that are calibrated, by Bayes' rule, for the prior positive `rate`."""
    score, separation = draw_normal_scores(rng, is_positive, auc)
    return expit(logit(rate) + separation * score)


def draw_sorted_dates(rng, first_day, last_day, row_count):
    return np.datetime64(first_day) + np.sort(
        rng.integers(0, (last_day - first_day).days + 1, row_count)
    ) * np.timedelta64(1, "D")


def format_ids(prefix, row_count, first_id=1):
    return [f"{prefix}{number:06}" for number in range(first_id, first_id + row_count)]


def generate_churn(rng, row_count=4000):
    plan = draw_categories(rng, {"monthly": 0.55, "annual": 0.3, "two-year": 0.15}, row_count)
    tenure = np.minimum(rng.geometric(1 / 26, row_count), 120)
    rate = map_values(plan, {"monthly": 0.24, "annual": 0.12, "two-year": 0.08}) * np.where(tenure < 12, 1.4, 0.85)
    churned = rng.random(row_count) < rate
    customers = {
        "customer_id": format_ids("C", row_count),
        "region": draw_categories(rng, {"north": 0.3, "south": 0.25, "east": 0.25, "west": 0.2}, row_count),
        "plan": plan,
        "tenure_months": tenure,
        "p_churn": draw_probabilities(rng, churned, rate, 0.82).round(4),
        "churned": np.where(churned, "yes", "no"),
    }
    yield "customers.csv", customers


def generate_card_fraud(rng, row_count=30_000):
    for name, first_day, last_day, first_id in [
        ("validation", date(2024, 1, 1), date(2024, 3, 31), 1),
        ("2024-q2", date(2024, 4, 1), date(2024, 6, 30), row_count + 1),
    ]:
        channel = draw_categories(rng, {"chip": 0.4, "contactless": 0.25, "online": 0.3, "phone": 0.05}, row_count)
        rate = map_values(channel, {"chip": 0.004, "contactless": 0.006, "online": 0.019, "phone": 0.024})
        fraud = rng.random(row_count) < rate
        auc = np.where(channel == "phone", 0.88, 0.94)
        payments = {
            "payment_id": np.arange(first_id, first_id + row_count),
            "paid_on": draw_sorted_dates(rng, first_day, last_day, row_count),
            "channel": channel,
            "card": draw_categories(rng, {"credit": 0.45, "debit": 0.55}, row_count),
            "amount": np.ceil(rng.lognormal(3.6, 1.1, row_count)).astype(int),
            "p_fraud": draw_probabilities(rng, fraud, rate, auc).round(5),
            "outcome": np.where(fraud, "fraud", np.where(rng.random(row_count) < 0.02, "refunded", "ok")),
        }
        yield f"{name}.parquet", payments


def generate_champion_challenger(rng, row_count=8000):
    investigated = rng.random(row_count) < 0.12
    shared_noise = rng.normal(size=row_count)
    claims = {
        "claim_id": format_ids("K", row_count),
        "split": np.where(np.arange(row_count) < row_count // 2, "validation", "test"),
        "fold": 1 + np.arange(row_count) % 5,
        "line": draw_categories(rng, {"motor": 0.5, "home": 0.3, "travel": 0.2}, row_count),
        "investigated": investigated.astype(int),
    }
    for model, auc in {"p_logistic": 0.79, "p_boosted": 0.83, "p_forest": 0.8}.items():
        separation = np.sqrt(2) * ndtri(auc)
        score = (
            0.85 * shared_noise + np.sqrt(1 - 0.85**2) * rng.normal(size=row_count) + separation * (investigated - 0.5)
        )
        claims[model] = expit(logit(0.12) + separation * score).round(4)
    yield "claims.csv", claims


def generate_credit_score(rng, row_count=5000):
    for name, rate, auc, first_id in [("development", 0.06, 0.8, 1), ("2024", 0.07, 0.785, row_count + 1)]:
        defaulted = rng.random(row_count) < rate
        score, _ = draw_normal_scores(rng, defaulted, auc)
        loans = {
            "loan_id": format_ids("L", row_count, first_id),
            "product": draw_categories(rng, {"personal loan": 0.45, "car loan": 0.35, "overdraft": 0.2}, row_count),
            "age": rng.triangular(18, 34, 78, row_count).astype(int),
            "score": np.clip(640 - 55 * score, 300, 850).astype(int),
            "status": np.where(defaulted, "default", "performing"),
        }
        yield f"{name}.csv", loans


def generate_rating_grades(rng):
    grades = {"AA": 0.001, "A": 0.003, "BBB": 0.008, "BB": 0.02, "B": 0.05, "CCC": 0.14, "CC": 0.3}
    shares = [0.08, 0.17, 0.27, 0.24, 0.15, 0.07, 0.02]
    table = []
    for portfolio, obligors in {"corporate": 3200, "small business": 9000}.items():
        for (grade, predicted), count in zip(grades.items(), rng.multinomial(obligors, shares), strict=True):
            defaults = rng.binomial(count, predicted * 1.05)
            table += [
                (portfolio, grade, predicted, "yes", defaults),
                (portfolio, grade, predicted, "no", count - defaults),
            ]
    yield (
        "grades.csv",
        dict(zip(["portfolio", "grade", "pd", "defaulted", "obligors"], zip(*table, strict=True), strict=True)),
    )


def generate_multiclass(rng, row_count=3000):
    teams = {"billing": 0.35, "delivery": 0.3, "technical": 0.25, "account": 0.1}
    team = draw_categories(rng, teams, row_count)
    source = draw_categories(rng, {"email": 0.5, "chat": 0.35, "phone": 0.15}, row_count)
    separation = np.where(source == "phone", 1.4, 2.0)[:, None]
    signal = rng.normal(size=(row_count, len(teams))) + separation * (team[:, None] == np.array(list(teams)))
    scores = softmax(np.log(list(teams.values())) + separation * signal, axis=1).round(4)
    tickets = {"ticket_id": format_ids("T", row_count), "source": source, "team": team}
    yield "tickets.csv", tickets | {f"p_{name}": scores[:, index] for index, name in enumerate(teams)}


def generate_monitoring(rng, row_count=4000):
    """From September on, the AUC of marketplace orders falls from 0.88 to 0.68."""
    periods = {"reference": (date(2023, 7, 1), date(2023, 12, 31), 3 * row_count)}
    for month in range(1, 13):
        first_day = date(2024, month, 1)
        periods[f"orders/{first_day:%Y-%m}"] = (first_day, pl.Series([first_day]).dt.month_end().item(), row_count)
    first_id, reports = 1, []
    for name, (first_day, last_day, count) in periods.items():
        channel = draw_categories(rng, {"web": 0.4, "app": 0.3, "marketplace": 0.3}, count)
        disputed = rng.random(count) < 0.08
        degraded = (channel == "marketplace") & (first_day >= date(2024, 9, 1))
        score, _ = draw_normal_scores(rng, disputed, np.where(degraded, 0.68, 0.88))
        separation = np.sqrt(2) * ndtri(0.88)
        score -= np.where(degraded, (separation - np.sqrt(2) * ndtri(0.68)) / 2, 0)  # Negatives score as before.
        orders = pl.DataFrame(
            {
                "order_id": np.arange(first_id, first_id + count),
                "ordered_on": draw_sorted_dates(rng, first_day, last_day, count),
                "channel": channel,
                "country": draw_categories(rng, {"DE": 0.4, "FR": 0.35, "NL": 0.25}, count),
                "risk": expit(logit(0.08) + separation * score).round(4),
            }
        )
        first_id += count
        if name == "reference":
            orders = orders.with_columns(outcome=np.where(disputed, "chargeback", "paid"))
        else:
            disputes = orders.with_columns(delay=rng.integers(3, 31, count)).filter(disputed)
            reported_on = pl.col("ordered_on") + pl.duration(days="delay")
            reports.append(disputes.select("order_id", outcome=pl.lit("chargeback"), reported_on=reported_on))
        yield f"{name}.parquet", orders
    yield "chargebacks.csv", pl.concat(reports).sort("reported_on", "order_id")


def generate_japanese(rng, row_count=5000):
    plan = draw_categories(rng, {"月額": 0.6, "年額": 0.25, "法人": 0.15}, row_count)
    rate = map_values(plan, {"月額": 0.18, "年額": 0.1, "法人": 0.08})
    cancelled = rng.random(row_count) < rate
    contracts = {
        "契約番号": format_ids("J", row_count),
        "区分": np.where(np.arange(row_count) < 2000, "検証", "本番"),
        "地域": draw_categories(
            rng, {"東京": 0.35, "大阪": 0.25, "名古屋": 0.15, "福岡": 0.15, "札幌": 0.1}, row_count
        ),
        "プラン": plan,
        "解約確率": draw_probabilities(rng, cancelled, rate, 0.84).round(4),
        "結果": np.where(cancelled, "解約", "継続"),
    }
    yield "契約.csv", contracts


def generate_fairness(rng, row_count=12_000):
    age_group = draw_categories(rng, {"under 30": 0.25, "30 to 59": 0.6, "60 and over": 0.15}, row_count)
    risk = rng.normal(-2.2, 1.3, row_count)
    applicants = {
        "applicant_id": format_ids("A", row_count),
        "age_group": age_group,
        "sex": draw_categories(rng, {"female": 0.47, "male": 0.53}, row_count),
        "p_default": expit(risk + 0.6 * (age_group == "under 30")).round(4),
        "defaulted": np.where(rng.random(row_count) < expit(risk), "yes", "no"),
    }
    yield "applicants.csv", applicants


def generate_incident(rng, row_count=5000):
    """From May on, the app sends `amount` in cents. The model caps it at 500, so it loses its strongest input there."""
    first_id, reports = 1, []
    for name, first_day, last_day, month_count in [
        ("reference", date(2023, 11, 1), date(2023, 12, 31), 2),
        ("orders", date(2024, 1, 1), date(2024, 6, 30), 6),
    ]:
        count = month_count * row_count
        ordered_on = draw_sorted_dates(rng, first_day, last_day, count)
        channel = draw_categories(rng, {"web": 0.45, "app": 0.35, "phone": 0.2}, count)
        amount, account_age_days = np.ceil(rng.lognormal(3.8, 0.9, count)), rng.geometric(1 / 300, count)
        payment = draw_categories(rng, {"card": 0.55, "wallet": 0.3, "invoice": 0.15}, count)
        other_effects = -0.55 * np.log(account_age_days) + 0.7 * (payment == "invoice") - 6.6
        disputed = rng.random(count) < expit(1.6 * np.log(np.minimum(amount, 500)) + other_effects)
        amount *= np.where((channel == "app") & (ordered_on >= np.datetime64("2024-05-01")), 100, 1)
        orders = pl.DataFrame(
            {
                "order_id": np.arange(first_id, first_id + count),
                "ordered_on": ordered_on,
                "channel": channel,
                "amount": amount.astype(int),
                "account_age_days": account_age_days,
                "payment": payment,
                "items": 1 + rng.poisson(1.2, count),
                "risk": expit(1.6 * np.log(np.minimum(amount, 500)) + other_effects).round(4),
            }
        )
        first_id += count
        if name == "reference":
            orders = orders.with_columns(outcome=np.where(disputed, "chargeback", "paid"))
        else:
            disputes = orders.with_columns(delay=rng.integers(1, 41, count)).filter(disputed)
            reported_on = pl.col("ordered_on") + pl.duration(days="delay")
            reports.append(disputes.select("order_id", outcome=pl.lit("chargeback"), reported_on=reported_on))
        yield f"{name}.parquet", orders
    yield "chargebacks.csv", pl.concat(reports).sort("reported_on", "order_id")


EXAMPLES = {
    "churn": generate_churn,
    "card-fraud": generate_card_fraud,
    "champion-challenger": generate_champion_challenger,
    "credit-score": generate_credit_score,
    "rating-grades": generate_rating_grades,
    "multiclass": generate_multiclass,
    "monitoring": generate_monitoring,
    "japanese": generate_japanese,
    "fairness": generate_fairness,
    "incident": generate_incident,
}
"""Each example's generator, which yields file names and their columns. An entry's index is its seed."""


def main(configs_directory):
    for seed, (example, generate_files) in enumerate(EXAMPLES.items()):
        for file_name, columns in generate_files(np.random.default_rng(seed)):
            path = configs_directory / example / "data" / file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            table = pl.DataFrame(columns)
            if path.suffix == ".parquet":
                table.write_parquet(path, compression_level=19)
            else:  # Excel in Japan saves CSV as cp932.
                path.write_bytes(table.write_csv().encode("cp932" if example == "japanese" else "utf-8"))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "configs")
