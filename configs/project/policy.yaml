# The approved policy. Each model extends it with its own class, threshold and waivers.
fpr_limit: 10%
gates:
  - {name: discrimination, metric: roc_auc, min: 0.75}
  - {name: discrimination by segment, metric: roc_auc, min: 0.7, over: segments}
