# 12,000 synthetic loan applicants. The model overrates the risk of the young, so it flags more of those who repay.
title: Loan screening model

datasets:
  current: data/applicants.csv

columns: {label: defaulted, score: p_default, id: applicant_id}

fairness:
  - {segment_by: age_group, reference: 30 to 59}
  - {segment_by: sex}  # The reference is the largest segment.

policy:
  positive_class: yes
  threshold: 0.25  # Applicants at or above this score go to manual review.
  gates:
    - {metric: roc_auc, min: 0.75}
    - {metric: flag_rate_ratio, min: 0.8, max: 1.25, over: sex}
    # No gate covers age_group, so its gap is a finding on page 1. This gate would make it a fail:
    # - {metric: fpr_ratio, max: 1.25, over: age_group}

report:
  model: {name: Loan screening, version: 2.0, owner: Retail credit, purpose: Picks the applications for manual review.}
