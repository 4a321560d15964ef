"""Confidence intervals, hypothesis tests and sample sizes."""
