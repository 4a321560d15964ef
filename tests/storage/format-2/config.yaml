title: Review
as_of: 2026-03-31
datasets: {current: scores.csv}
columns: {label: outcome, score: score, id: id}
segments: [region]
policy:
  positive_class: fraud
  fpr_limit: 0.25
  threshold: 0.5
  gates: [{metric: roc_auc, min: 0.8}]
report: {formats: none}
