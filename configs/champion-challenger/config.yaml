# Three models score the same synthetic insurance claims. The first is the champion, and the one that gates judge.
title: Claims triage, champion and challengers

datasets:
  validation: {path: data/claims.csv, where: {split: validation}}
  test: {path: data/claims.csv, where: {split: test}}

columns:
  label: investigated
  score: [p_logistic, p_boosted, p_forest]
  id: claim_id
  fold: fold

segments: [line]

policy:
  positive_class: 1
  fpr_limit: 10%
  threshold: {choose_on: validation, rule: fpr_limit, assurance: 0.95}  # Each model gets its own.
  gates:
    - {metric: roc_auc, min: 0.75}

uncertainty: {bootstrap: 1000}

report:
  model: {name: Claims triage, version: 2.0, owner: Claims analytics, purpose: Sends claims to an investigator.}
