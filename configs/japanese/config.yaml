# 合成データによる解約予測の例です。CSV は Excel が保存する形式 (cp932) です。
title: 解約予測モデルの検証

datasets:
  検証: {path: data/契約.csv, encoding: cp932, where: {区分: 検証}}
  本番: {path: data/契約.csv, encoding: cp932, where: {区分: 本番}}

columns: {label: 結果, score: 解約確率, id: 契約番号}

segments: [地域, プラン]
baseline: 検証

policy:
  positive_class: 解約
  fpr_limit: 10%
  threshold: {choose_on: 検証, rule: fpr_limit, assurance: 0.95}
  gates:
    - {metric: roc_auc, min: 0.8}
    - {metric: roc_auc, min: 0.78, over: segments}

report:
  language: ja
  model:
    name: 解約予測モデル
    version: 2.3
    owner: 顧客分析部
    purpose: 継続のご案内を送る契約を選びます。
  comments: しきい値は検証データで決め、本番データには変更せずに適用しました。
  sign_off: [モデル責任者, 検証担当者]
