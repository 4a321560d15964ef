title: Synthetic monitoring job
datasets:
  reference: reference.csv
  current:
    path: scores.csv
    missing: exclude
    labels: {path: labels.csv, unmatched: exclude, known_at: known, maturity_days: 10}
columns: {label: y, score: [old, new], id: id, time: day}
expect: {min_rows: 20, max_age_days: 30, columns: {old: {min: 0, max: 1}}}
segments: [region]
windows: month
baseline: reference
history: history
policy:
  positive_class: 1
  fpr_limit: 0.3
  threshold: {choose_on: reference, rule: youden}
  gates:
    - {metric: roc_auc, min: 0.9, consecutive: 5}
    - {metric: roc_auc, min: 0.8, over: segments}
    - {metric: psi, max: 0.5}
  waivers: [{gate: roc_auc over segments, owner: Risk, reason: Retraining, until: 2026-12-31}]
curves: 10
report: {formats: junit, model: {name: Orders, version: 3}}
