"""error.json: marks an output directory whose latest run produced no result."""

from pathlib import Path

from pydantic import Field, ValidationError

from rocreport.errors import ConfigError, DataError, RocreportError
from rocreport.results.summary import FrozenModel
from rocreport.storage.filesystem import replace_file, translate_write_errors

ERROR_FILE = "error.json"


class ErrorRecord(FrozenModel):
    """Why a run stopped. Any other files in the directory are from an earlier run."""

    generator: str = "rocreport"
    exit_code: int = Field(ge=1, le=3)
    message: str
    model: str | None = None
    """The model's name, if the config could be read."""

    def to_exception(self, directory: Path) -> RocreportError:
        error_type = next(kind for kind in (RocreportError, ConfigError, DataError) if kind.exit_code == self.exit_code)
        return error_type(f"The latest run into {directory} stopped without a result:\n{self.message}")


UNFINISHED_RUN = ErrorRecord(exit_code=1, message="The run started and has not finished. It may have been killed.")


def write_error_record(directory: Path, record: ErrorRecord) -> None:
    if (directory / ERROR_FILE).exists() and read_error_record(directory) is None:
        raise ConfigError(f"{directory} contains an {ERROR_FILE} that no run wrote. Move it, or choose another --out.")
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        replace_file(directory / ERROR_FILE, f"{record.model_dump_json(indent=2)}\n".encode())


def read_error_record(directory: Path) -> ErrorRecord | None:
    """Return the record in `directory`, or None if it has no error.json that rocreport wrote."""
    try:
        record = ErrorRecord.model_validate_json((directory / ERROR_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValidationError:
        return None
    return record if "generator" in record.model_fields_set and record.generator == "rocreport" else None


def remove_error_record(directory: Path) -> None:
    if read_error_record(directory):
        with translate_write_errors(directory):
            (directory / ERROR_FILE).unlink(missing_ok=True)
