# One synthetic incident, from its first sign to its explanation. On 2024-05-01 the app starts to send `amount` in
# cents. Chargebacks take up to 40 days, so May cannot be judged until July. Replay it with --as-of:
#   2024-04-30  Pass.
#   2024-05-05  Warning: `amount` has drifted in the app channel. No order of May has a label yet.
#   2024-05-31  Warning: the chargebacks reported so far put May's AUC below its bound.
#   2024-07-15  Fail. The "Why" on page 1 names the app channel and `amount`.
title: Chargeback risk, an incident

as_of: 2024-07-15

datasets:
  reference: data/reference.parquet
  live:
    path: data/orders.parquet
    labels: {path: data/chargebacks.csv, unmatched: negative, maturity_days: 40, known_at: reported_on}

columns: {label: outcome, score: risk, id: order_id, time: ordered_on}

segments: [channel]
windows: month
baseline: reference
features: [amount, account_age_days, payment, items]
slice_search: true

policy:
  positive_class: chargeback
  gates:
    - {metric: roc_auc, min: 0.78, period: window}
    - {metric: feature_psi, warn_max: 0.2, over: channel, period: window}

report:
  model: {name: Chargeback risk (incident), version: 2.1, owner: Payments risk}
