"""The result as Python callers receive it, and its loading and saving."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

from rocreport import report
from rocreport.api.argument_errors import replace_options, rewrite_errors
from rocreport.api.options import PathArgument, override_formats
from rocreport.api.prior_runs import PriorRuns
from rocreport.api.publishing import check_publishing, publish_result, republish_run
from rocreport.results.result import AnalysisResult
from rocreport.storage.error_record import read_error_record
from rocreport.storage.serialization import SavedRun, load_run


@dataclass(frozen=True, repr=False, eq=False)
class Result(AnalysisResult):
    """The config, the summary and every table of one run. In a notebook it is displayed as its report."""

    _origin: PriorRuns | SavedRun = field(kw_only=True)
    """What `save` records in the manifest: the earlier runs that a new result read, or the run that was loaded."""

    @classmethod
    def from_analysis(cls, result: AnalysisResult, origin: PriorRuns | SavedRun) -> Self:
        return cls(**{item.name: getattr(result, item.name) for item in fields(AnalysisResult)}, _origin=origin)

    def save(self, directory: PathArgument, *, formats: str | Sequence[str] | None = None) -> None:
        """Write the result as an output directory, as `run` does. The history and `notify` are left alone.

        Args:
            directory: The directory to write. An earlier run's files in it are replaced.
            formats: The report formats, such as `"html"`; `[]` for the tables alone. Default: `report.formats`.

        Raises:
            ConfigError: A format is unknown, or saving would overwrite a file that no run wrote.
            RocreportError: The directory cannot be written, or a format's library is missing.
        """
        with rewrite_errors(replace_options):
            result = replace(self, config=override_formats(self.config, formats))
            check_publishing(result.config, Path(directory))
            if isinstance(self._origin, SavedRun):
                republish_run(self._origin, result, Path(directory))
            else:
                publish_result(result, self._origin, Path(directory))

    def _repr_html_(self) -> str:
        return report.render_notebook_html(self)


def load(directory: PathArgument) -> Result:
    """Load a finished run, of this release or an earlier one. Its rows are not needed.

    Args:
        directory: The run's output directory.

    Returns:
        The result, with the same tables, summary and digest. The secrets in its config are masked.

    Raises:
        ConfigError: The directory has no finished run.
        RocreportError: A table or the summary was changed after the run, or a later run into the directory recorded
            an error.
    """
    if record := read_error_record(Path(directory)):
        raise record.to_exception(Path(directory))
    saved = load_run(Path(directory))
    return Result.from_analysis(saved.result, saved)
