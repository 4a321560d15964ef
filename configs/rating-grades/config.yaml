# A synthetic table of rating grades. Each row stands for as many obligors as its count says.
title: Rating system back-test

datasets:
  current: data/grades.csv

columns: {label: defaulted, score: pd, grade: grade, count: obligors}

segments: [portfolio]

policy:
  positive_class: yes
  gates:
    - {metric: roc_auc, min: 0.8, evidence: significant}
    - {metric: ece, max: 1%, over: [overall, segments]}

report:
  model: {name: Wholesale rating system, version: 2024, owner: Credit risk, purpose: Assigns a one-year default probability.}
