"""The exceptions that reach users, each with its exit code."""


class RocreportError(Exception):
    """The run could not finish because of its environment, such as a disk, a database or a missing library."""

    exit_code = 1


class ConfigError(RocreportError):
    """The command line or the config is invalid."""

    exit_code = 2


class DataError(RocreportError):
    """The data is invalid."""

    exit_code = 3
