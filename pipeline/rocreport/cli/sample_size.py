"""`rocreport sample-size`. The combination of options selects the question."""

from typing import Annotated, Any

from typer import BadParameter, Option

from rocreport.cli.terminal import print_lines
from rocreport.errors import ConfigError

_USAGE = """Ask one of these:
  rocreport sample-size --auc 0.8 --margin 0.02 --positive-rate 5%
  rocreport sample-size --auc 0.8 --difference 0.02 --positive-rate 5% [--correlation 0.7] [--power 0.8]
  rocreport sample-size --fpr-limit 1% [--assurance 0.95] [--false-positives 0]"""

_QUESTIONS = {
    "margin": ({"auc", "margin", "positive_rate"}, {"confidence"}),
    "difference": ({"auc", "difference", "positive_rate"}, {"confidence", "correlation", "power"}),
    "fpr_limit": ({"fpr_limit"}, {"assurance", "false_positives"}),
}
"""The options that each question requires, and its optional ones."""


def _parse_number_option(text: str) -> float:
    from rocreport.config.scalars import parse_number

    try:
        return float(parse_number(text))
    except ValueError as error:
        raise BadParameter(str(error)) from None


def _build_option(help_text: str) -> Any:
    return Option(parser=_parse_number_option, metavar="NUMBER", help=help_text)


def sample_size(
    auc: Annotated[float | None, _build_option("The AUC that you expect.")] = None,
    positive_rate: Annotated[float | None, _build_option("The share of rows that are positive.")] = None,
    margin: Annotated[float | None, _build_option("Half the width of the AUC interval that you want.")] = None,
    difference: Annotated[float | None, _build_option("The AUC difference to detect.")] = None,
    correlation: Annotated[float | None, _build_option("Of the two AUCs. Default: 0, for separate datasets.")] = None,
    confidence: Annotated[float | None, _build_option("Of the interval or the test. Default: 0.95.")] = None,
    power: Annotated[float | None, _build_option("The chance of detecting the difference. Default: 0.8.")] = None,
    fpr_limit: Annotated[float | None, _build_option("The FPR limit that a chosen threshold must keep.")] = None,
    assurance: Annotated[float | None, _build_option("The chance that the limit holds. Default: 0.95.")] = None,
    false_positives: Annotated[int | None, Option(metavar="N", help="How many may pass. Default: 0.")] = None,
) -> None:
    """Work out how many rows a question needs.

    An AUC interval: --auc, --margin and --positive-rate. An AUC difference: --auc, --difference and --positive-rate.
    An FPR limit: --fpr-limit.
    """
    options: dict[str, Any] = {name: value for name, value in locals().items() if value is not None}
    questions = [
        name for name, (required, optional) in _QUESTIONS.items() if required <= options.keys() <= required | optional
    ]
    if not questions:
        raise ConfigError(_USAGE)

    from rocreport.stats import sample_size as sizes

    if questions == ["fpr_limit"]:
        options = {"assurance": 0.95, "false_positives": 0} | options
        template = "a threshold that flags at most {false_positives:,} of them keeps an FPR limit of {fpr_limit:g}"
        negatives = sizes.compute_fpr_limit_size(**options)
        print_lines([f"{negatives:,} negatives: {template.format(**options)} with assurance {options['assurance']:g}."])
        return
    options = {"confidence": 0.95} | options
    if questions == ["margin"]:
        size = sizes.compute_auc_interval_size(**options)
        template = "an AUC of {auc:g} gets an interval of about +/- {margin:g} at confidence {confidence:g}"
    else:
        options = {"correlation": 0.0, "power": 0.8} | options
        size = sizes.compute_auc_difference_size(**options)
        template = (
            "a difference of {difference:g} from an AUC of {auc:g} is found with power {power:g} "
            "at confidence {confidence:g}, if the two estimates have correlation {correlation:g}"
        )
    rows = f"{size.rows:,} rows ({size.positives:,} positive, {size.negatives:,} negative)"
    print_lines([f"{rows}: {template.format(**options)}."])
