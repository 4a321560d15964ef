# A simple rule, with its own bounds for the two shared gates. The data is synthetic.
title: Churn by tenure
datasets:
  current: ../data/customers.csv
columns: {label: churned, score: tenure_months, id: customer_id}
segments: [region]
policy:
  extends: ../policy.yaml
  positive_class: yes
  positive_scores: low
  threshold: 2
  gates:
    - {name: discrimination, min: 0.55}
    - {name: discrimination by segment, min: 0.5}
report:
  model: {name: Tenure rule, version: 1, owner: Retention}
