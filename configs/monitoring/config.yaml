# Twelve months of synthetic orders, whose chargebacks are reported up to 30 days later. From September on, the model
# is much weaker on the marketplace channel, so this example's verdict is a fail.
# Replay any month with --as-of: 2024-09-30 does not fail, since September's labels are not in yet.
title: Chargeback risk, monthly monitoring

as_of: 2024-12-31  # A scheduled job leaves this out, and gets today.

datasets:
  reference: data/reference.parquet
  live:
    path: data/orders/*.parquet
    labels:
      path: data/chargebacks.csv
      unmatched: negative  # An order that nobody disputed was paid,
      maturity_days: 31    # but that is certain only after a month.
      known_at: reported_on

columns: {label: outcome, score: risk, id: order_id, time: ordered_on}

segments: [channel, country]
windows: month
baseline: reference
# history: history  # Keeps every run, so that each window since the last run is judged.

policy:
  positive_class: chargeback
  fpr_limit: 5%
  threshold: {choose_on: reference, rule: fpr_limit, assurance: 0.95}
  gates:
    - {name: fpr_limit, metric: fpr, max: 5%, evidence: significant}  # One month's FPR varies by chance.
    - {metric: roc_auc, min: 0.78}
    - {metric: roc_auc_change, min: -0.02, over: channel}
    - {metric: psi, max: 0.1}

report:
  model: {name: Chargeback risk, version: 5.0, owner: Payments risk, purpose: Holds risky orders before they ship.}
