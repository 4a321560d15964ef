"""Cross-key rules for the policy."""

import pytest

RULE = "policy.threshold={choose_on: current, rule: %s}"
GATE = "policy.gates={metric: roc_auc, %s}"
WAIVER = "policy.waivers={owner: Risk, reason: Retraining, until: 2026-01-31, %s}"
CLASSES = "columns={label: y, class_scores: {%s}}"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["policy.positive_class=null"], "policy.positive_class: is required."),
        (["policy.negative_class=[no, YES]"], "policy.negative_class: contains the positive class."),
        ([CLASSES % "a: p, b: q"], "policy.positive_class: has no use with `class_scores`"),
        (["policy.threshold={choose_on: dev, rule: f1}"], "there is no dataset `dev`. There are: `current`."),
        (["policy.threshold={p_chrn: 0.5}"], "there is no model `p_chrn`. Did you mean `p_churn`?"),
        (["policy.threshold={p_churn: {choose_on: current}}"], "policy.threshold.p_churn.rule: is required."),
        ([RULE % "min_tpr"], "policy.threshold.min_tpr: is required by the rule `min_tpr`."),
        ([RULE % "cost"], "policy.threshold.cost: is required by the rule `cost`."),
        ([RULE % "f1, min_tpr: 0.8"], "policy.threshold.min_tpr: has no use with the rule `f1`."),
        ([RULE % "f1, assurance: 0.9"], "policy.threshold.assurance: applies only to the rule `fpr_limit`."),
        ([RULE % "fpr_limit, assurance: 0.9", "policy.fpr_limit=null"], "needs `policy.fpr_limit`."),
        ([GATE % "over: overall"], "policy.gates.0: needs `min` or `max`, or `warn_min` or `warn_max`."),
        ([GATE % "min: 0.9, max: 0.8"], "policy.gates.0: `min` is above `max`"),
        ([GATE % "min: 0.8, over: regoin"], "there is no segmentation `regoin`. Did you mean `region`?"),
        ([GATE % "min: 0.8, over: segments", "segments=[]"], "policy.gates.0.over: the config has no `segments`."),
        ([GATE % "min: 0.8, consecutive: 2"], "policy.gates.0.consecutive: needs `windows` or `history`."),
        (["policy.gates=[{name: a, metric: ks, min: 0}, {name: a, metric: f1, min: 0}]"], "another gate is called"),
        ([WAIVER % "gate: roc_auc"], "policy.waivers.0.gate: there is no gate `roc_auc`. There are: `fpr_limit`."),
        ([WAIVER % "gate: fpr_limit, dataset: x"], "policy.waivers.0.dataset: there is no dataset `x`."),
        ([WAIVER % "gate: fpr_limit, segment_by: x"], "policy.waivers.0.segment_by: there is no segmentation `x`."),
    ],
)
def test_conflicting_keys_are_rejected(capture_error, overrides, message):
    assert message in capture_error(*overrides)


def test_multiclass_needs_no_positive_class(load_yaml):
    assert load_yaml(CLASSES % "a: p, b: q", "policy={threshold: {a: 0.4}}").policy.get_threshold("a") == 0.4


def test_gates_that_share_a_title_take_their_bounds_into_it(load_yaml):
    gates = ["{metric: ks, min: 0.3}", "{metric: ks, max: 0.9}", "{metric: ks, max: 0.9, evidence: significant}"]
    titles = [
        gate.title for gate in load_yaml(f"policy.gates=[{', '.join(gates)}, {{metric: f1, min: 0}}]").policy.gates
    ]
    assert titles == ["ks (min 0.3)", "ks (max 0.9)", "ks (max 0.9) 2", "f1"]
