# Synthetic card payments, 1% of them fraud. One quarter chooses the threshold, and the next is judged by it.
title: Card fraud model, second quarter of 2024

datasets:
  validation: data/validation.parquet
  current: data/2024-q2.parquet

columns: {label: outcome, score: p_fraud, id: payment_id}

expect:
  min_rows: 20,000
  columns:
    p_fraud: {min: 0, max: 1}
    channel: {values: [chip, contactless, online, phone], nullable: false}

segments:
  - channel
  - card
  - {column: amount, breaks: [25, 100]}

baseline: validation
policy: policy.yaml
uncertainty: {bootstrap: 1000}

report:
  model:
    name: Card fraud score
    version: 7.2
    owner: Payments risk
    purpose: Holds card payments for review before they settle.
  comments: The phone channel is the weakest, as it was in validation. It carries 5% of payments.
  sign_off: [Model owner, Independent validation, Head of payments risk]
  positive_rates: [0.1%, 5%]
