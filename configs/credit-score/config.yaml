# A scorecard on synthetic loans. Low scores point to default, so a loan at or below the cut-off is flagged.
title: Application scorecard, annual validation

datasets:
  development: data/development.csv
  2024: data/2024.csv

columns: {label: status, score: score, id: loan_id}

expect:
  columns:
    score: {min: 300, max: 850}

segments:
  - product
  - {column: age, breaks: [30, 45, 60]}

baseline: development

policy:
  positive_class: default
  positive_scores: low
  threshold: 610
  fpr_limit: 20%
  gates:
    - {metric: gini, min: 0.5}
    - {metric: ks, min: 0.35}
    - {metric: psi, max: 0.1, over: [overall, product]}
    - {metric: roc_auc_change, min: -0.05, over: segments}

report:
  model: {name: Retail application scorecard, version: 4, owner: Credit risk, purpose: Declines or refers loan applications.}
