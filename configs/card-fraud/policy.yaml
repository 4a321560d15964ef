# A policy in a file of its own can be approved once and shared by several configs.
positive_class: fraud
negative_class: [ok, refunded]
fpr_limit: 1%
threshold: {choose_on: validation, rule: fpr_limit, assurance: 0.95}
gates:
  - {metric: roc_auc, min: 0.9}
  - {metric: tpr, min: 0.4}
  - {metric: psi, max: 0.1}
  - {metric: roc_auc_change, min: -0.02, over: segments}
