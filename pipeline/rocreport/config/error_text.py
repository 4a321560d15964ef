"""The text and the exit code with which an exception is reported, on the terminal and in notifications."""

from rocreport.config.secrets import redact_secrets
from rocreport.errors import RocreportError

_MAX_CAUSE_LENGTH = 300


def describe_error(error: BaseException) -> tuple[int, str]:
    """Return the exit code of `error`, and its message and notes with secrets redacted."""
    exit_code = error.exit_code if isinstance(error, RocreportError) else RocreportError.exit_code
    message = "\n".join(map(redact_secrets, [_format_message(error), *getattr(error, "__notes__", ())]))
    return exit_code, message.encode(errors="backslashreplace").decode()  # A file name may have lone surrogates.


def _format_message(error: BaseException) -> str:
    if isinstance(error, RocreportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Set `engine.memory_limit` to work in smaller chunks."
    if isinstance(error, OSError) and error.strerror:
        file_name = f" ({error.filename})" if error.filename else ""
        return f"Could not finish: {error.strerror}{file_name}."
    cause = "".join(str(error).splitlines()[:1])[:_MAX_CAUSE_LENGTH]
    advice = "Report this as a bug. ROCREPORT_DEBUG=1 prints the traceback."
    return f"Internal error: {type(error).__name__}: {cause}\n{advice}"
