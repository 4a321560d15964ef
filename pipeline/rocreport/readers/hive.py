"""Hive partitioning: columns whose values are in a file's directory names, such as `month=2026-03`."""

from urllib.parse import unquote

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_partition_directories(file_name: str) -> list[str]:
    """Return the `key=value` directories in `file_name`, outermost first."""
    return [directory for directory in file_name.split("/")[:-1] if "=" in directory]


def parse_partition_values(file_name: str) -> dict[str, str]:
    """Return the value of each partition key in `file_name`, as text. The innermost directory wins; null is ""."""
    pairs = (directory.split("=", 1) for directory in list_partition_directories(file_name))
    return {unquote(key): unquote(value).replace(_NULL_PARTITION, "") for key, value in pairs}
