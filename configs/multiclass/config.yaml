# Synthetic support tickets, each with a score for every team that could take it.
title: Support ticket routing

datasets:
  current: data/tickets.csv

columns:
  label: team
  id: ticket_id
  class_scores:
    billing: p_billing
    delivery: p_delivery
    technical: p_technical
    account: p_account

segments: [source]

policy:
  threshold: 0.5
  gates:
    - {metric: roc_auc_macro, min: 0.9}
    - {metric: roc_auc, min: 0.85, over: segments}  # Each class against the rest.

report:
  model: {name: Ticket router, version: 1.4, owner: Support operations, purpose: Sends each ticket to a team.}
