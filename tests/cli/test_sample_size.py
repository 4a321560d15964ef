"""The sample-size command."""

import pytest

from tests.project.job import run_command


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ("--fpr-limit 0.1%", "2,995 negatives: a threshold that flags at most 0 of them keeps an FPR limit of 0.001"),
        # At an AUC of 1/2 the variance is (1/12) / (n p q): 1.96^2 / 3 / 0.05^2 = 512.2 rows.
        ("--auc 0.5 --margin 0,05 --positive-rate 50%", "514 rows (257 positive, 257 negative)"),
        ("--auc 0.8 --difference 0.02 --positive-rate 5% --correlation 0.7", "is found with power 0.8"),
    ],
)
def test_sample_size(options, answer):
    assert answer in run_command("sample-size", *options.split()).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Ask one of these:"),
        ("--fpr-limit 1% --power 0.9", "Ask one of these:"),
        ("--fpr-limit 5", "must lie between 0 and 1"),
        ("--fpr-limit low", "must be a number"),
    ],
)
def test_sample_size_refusals(options, message):
    completed = run_command("sample-size", *options.split())
    assert completed.code == 2
    assert message in completed.err
