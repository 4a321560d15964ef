<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Synthetic monitoring job" tests="12" failures="2" errors="0" skipped="4">
  <testsuite name="fpr_limit" tests="2" failures="2" errors="0" skipped="0">
    <testcase classname="fpr_limit" name="current, old: max">
      <failure message="fail: fpr is 0.4836, max 0.3 (beyond the bound)" />
    </testcase>
    <testcase classname="fpr_limit" name="current, old, 2026-04: max">
      <failure message="fail: fpr is 0.3902, max 0.3 (beyond the bound)" />
    </testcase>
  </testsuite>
  <testsuite name="roc_auc" tests="2" failures="0" errors="0" skipped="0">
    <testcase classname="roc_auc" name="current, old: min">
      <system-out>warn: roc_auc is 0.6831, min 0.9 (beyond the bound, in 4 of the 5 consecutive periods that make a fail)</system-out>
    </testcase>
    <testcase classname="roc_auc" name="current, old, 2026-04: min">
      <system-out>warn: roc_auc is 0.7726, min 0.9 (beyond the bound, in 4 of the 5 consecutive periods that make a fail)</system-out>
    </testcase>
  </testsuite>
  <testsuite name="roc_auc over segments" tests="6" failures="0" errors="0" skipped="4">
    <testcase classname="roc_auc over segments" name="current, old, region = east: min">
      <system-out>pass: roc_auc is 0.8789, min 0.8 (within the bound)</system-out>
    </testcase>
    <testcase classname="roc_auc over segments" name="current, old, region = north: min">
      <skipped message="undetermined: roc_auc is 1, min 0.8 (too few rows: 3, and the gate needs 10)" />
    </testcase>
    <testcase classname="roc_auc over segments" name="current, old, region = west: min">
      <skipped message="waived: roc_auc is 0.5197, min 0.8 (beyond the bound, and covered by a waiver)" />
    </testcase>
    <testcase classname="roc_auc over segments" name="current, old, region = east, 2026-04: min">
      <skipped message="undetermined: roc_auc is 0.8025, min 0.8 (too few rows: 9, and the gate needs 10)" />
    </testcase>
    <testcase classname="roc_auc over segments" name="current, old, region = north, 2026-04: min">
      <skipped message="undetermined: roc_auc is 1, min 0.8 (too few rows: 1, and the gate needs 10)" />
    </testcase>
    <testcase classname="roc_auc over segments" name="current, old, region = west, 2026-04: min">
      <system-out>warn: roc_auc is 0.7079, min 0.8 (beyond the bound, but not significantly)</system-out>
    </testcase>
  </testsuite>
  <testsuite name="psi" tests="2" failures="0" errors="0" skipped="0">
    <testcase classname="psi" name="current, old: max">
      <system-out>pass: psi is 0.2063, max 0.5 (within the bound)</system-out>
    </testcase>
    <testcase classname="psi" name="current, old, 2026-04: max">
      <system-out>pass: psi is 0.09925, max 0.5 (within the bound)</system-out>
    </testcase>
  </testsuite>
</testsuites>
