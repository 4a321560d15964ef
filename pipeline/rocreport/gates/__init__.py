"""Evaluates the policy's gates and the default data-health checks, and derives the verdict and the findings."""

from rocreport.gates import calibration_findings, fairness_findings  # noqa: F401
