"""What a build tool must watch to know that a source may have changed."""

from datetime import date
from pathlib import Path

from rocreport.config.sources import Source
from rocreport.config.sql_text import uses_as_of
from rocreport.readers.file_system import LocalFileSystem, join_name
from rocreport.readers.listing import list_files
from rocreport.readers.paths import expand_source_paths, is_remote
from rocreport.readers.sql import build_query
from rocreport.readers.table_formats import DELTA_LOG_DIRECTORY, is_delta_table


def list_source_paths(source: Source, config_directory: Path, as_of: date) -> list[Path]:
    """Return the local files that `source` reads, and the directories in which a new file would join them.

    A searched directory is included even if it does not exist yet.
    """
    if source.sql:
        return build_query(source, config_directory, as_of).list_local_files()
    file_system, names = LocalFileSystem(config_directory), []
    for path in expand_source_paths(source, as_of):
        if is_remote(path):
            continue
        # Data files of a Delta table are immutable, and each new version adds a file to the log.
        listing = list_files(
            file_system, join_name(path, DELTA_LOG_DIRECTORY) if is_delta_table(file_system, path) else path
        )
        names += [*listing.file_names, *listing.searched_directories] or [path]
    return [config_directory / name for name in dict.fromkeys(names)]


def is_watchable(source: Source, config_directory: Path) -> bool:
    """Return whether the rows of `source` depend only on `list_source_paths` and the as-of date.

    They do not for S3, for a database other than SQLite, or for a query that reads the clock.
    """
    if source.sql:
        return build_query(source, config_directory, date.min).is_repeatable()
    return not any(map(is_remote, source.path))


def depends_on_date(source: Source) -> bool:
    """Return whether `source` uses the as-of date."""
    return uses_as_of(source.sql.query) if source.sql else any("{as_of" in path for path in source.path)
