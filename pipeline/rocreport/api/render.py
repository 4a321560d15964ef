"""Renders a finished run again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rocreport.api.options import override_formats
from rocreport.api.publishing import check_publishing, republish_run
from rocreport.config import apply_report_overrides
from rocreport.errors import ConfigError
from rocreport.results.digest import get_digest_report_values
from rocreport.results.result import AnalysisResult
from rocreport.storage.serialization import load_run


def render_run(
    directory: Path, output_directory: Path, formats: Sequence[str] | None = None, overrides: Sequence[str] = ()
) -> AnalysisResult:
    """Write the run in `directory` to `output_directory` with the same tables and a new report. No row is read."""
    saved = load_run(directory)
    config = override_formats(apply_report_overrides(saved.result.config, overrides), formats)
    saved_values = get_digest_report_values(saved.result.config)
    for key, value in get_digest_report_values(config).items():
        if value != saved_values[key]:
            raise ConfigError(f"--set: report.{key}: the digest covers this key. To change it, run the config again.")
    if formats is None and not config.report.formats:
        config = override_formats(config, "html,pdf")
    check_publishing(config, output_directory)
    result = replace(saved.result, config=config)
    republish_run(saved, result, output_directory)
    return result
