# One file for each model. Paths are relative to the file that contains them. The data is synthetic.
title: Customer churn model
datasets:
  current: ../data/customers.csv
columns: {label: churned, score: p_churn, id: customer_id}
segments: [region, plan]
policy:
  extends: ../policy.yaml
  positive_class: yes
  threshold: 0.4
report:
  model: {name: Churn propensity, version: 3.1, owner: Customer analytics}
