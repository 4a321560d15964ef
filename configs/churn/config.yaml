# A churn model's scores for 4,000 synthetic customers. Paths are relative to this file.
title: Customer churn model

datasets:
  current: data/customers.csv

columns:
  label: churned
  score: p_churn
  id: customer_id

segments:
  - region
  - plan
  - {column: tenure_months, breaks: [12, 36]}

policy:
  positive_class: yes
  threshold: 0.4  # Customers at or above this score get a retention offer.
  fpr_limit: 10%  # At most this share of those who would have stayed may get one.
  gates:
    - {metric: roc_auc, min: 0.8}
    - {metric: roc_auc, min: 0.75, over: segments}

report:
  model:
    name: Churn propensity
    version: 3.1
    owner: Customer analytics
    purpose: Picks the customers who get a retention offer.
