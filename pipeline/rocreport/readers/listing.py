"""Expand a file name, a directory or a glob to data files, by the same rules on every file system."""

import glob
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.file_system import EntryKind, FileSystem, join_name
from rocreport.readers.formats import has_data_extension
from rocreport.readers.paths import is_remote
from rocreport.text import suggest_name


@dataclass
class Listing:
    file_names: list[str] = field(default_factory=list)
    searched_directories: list[str] = field(default_factory=list)
    """The directories in which a new entry could change `file_names`."""
    is_glob: bool = False


def list_files(file_system: FileSystem, path: str) -> Listing:
    """Return the sorted data files that `path` selects. Raises `FatalReadError` for an entry that cannot be read."""
    listing, kind = Listing(), file_system.get_kind(path)
    matches: dict[str, EntryKind] = {path: kind} if kind else {}
    if not kind and glob.has_magic(path):  # A file name can contain brackets, so a path that exists is no pattern.
        listing.is_glob = True
        # Brackets are matched literally first, and as a character class only if that finds nothing.
        for has_literal_brackets in (True, False) if "[" in path else (True,):
            if not matches:
                matches = dict(_GlobSearch(file_system, listing, has_literal_brackets).iter_matches(path))
    for name, kind in sorted(matches.items()):
        if kind == "directory":
            directory = name if is_remote(name) else PurePosixPath(name).as_posix()
            listing.file_names += sorted(_walk_files(file_system, "" if directory == "." else directory, listing))
        else:
            listing.file_names.append(_require_regular_file(name, kind))
    listing.file_names = list(dict.fromkeys(listing.file_names))
    return listing


def _is_hidden(entry_name: str) -> bool:
    """Writers leave markers, locks and temporary files beside the data, under names such as `_SUCCESS`."""
    is_partition = "=" in entry_name and not entry_name.startswith(".")
    return entry_name.endswith("_$folder$") or (entry_name.startswith((".", "_", "~$")) and not is_partition)


def _require_regular_file(name: str, kind: EntryKind) -> str:
    if kind != "file":
        advice = "Its rows would be left out. Repair it, remove it, or narrow `path`."
        raise FatalReadError(DataIssue(None, f"{name} is a dangling link or not a regular file", advice))
    return name


def _walk_directories(
    file_system: FileSystem, directory: str, listing: Listing, ancestors: tuple[Hashable, ...] = ()
) -> Iterator[tuple[str, list[str]]]:
    """Yield `directory` and each visible directory below it, with its visible files."""
    if (identity := file_system.resolve_name(directory)) in ancestors:  # A symlink cycle.
        return
    listing.searched_directories.append(directory)
    entries = file_system.list_directory(directory, is_recursive=True)
    kinds = {join_name(directory, name): kind for name, kind in entries.items() if not _is_hidden(name)}
    yield directory, [_require_regular_file(name, kind) for name, kind in kinds.items() if kind != "directory"]
    for name, kind in kinds.items():
        if kind == "directory":
            yield from _walk_directories(file_system, name, listing, (*ancestors, identity))


def _walk_files(file_system: FileSystem, directory: str, listing: Listing) -> Iterator[str]:
    return (name for _, file_names in _walk_directories(file_system, directory, listing) for name in file_names)


@dataclass(frozen=True)
class _GlobSearch:
    file_system: FileSystem
    listing: Listing
    has_literal_brackets: bool

    def iter_matches(self, pattern: str) -> Iterator[tuple[str, EntryKind]]:
        root = re.match(r"s3://[^/]*/?|/?", pattern, re.IGNORECASE)
        assert root
        components = [component for component in pattern[root.end() :].split("/") if component]
        if components[-1:] == ["**"]:
            components.append("*")
        while len(components) > 1 and components[:2] == ["**", "**"]:
            del components[0]
        return self._match_components(root[0], components) if components else iter(())

    def _is_pattern(self, component: str) -> bool:
        return bool(re.search("[*?]" if self.has_literal_brackets else r"[*?\[]", component))

    def _match_components(self, directory: str, components: Sequence[str]) -> Iterator[tuple[str, EntryKind]]:
        component, *remaining = components
        if component == "**":
            for subdirectory, _ in _walk_directories(self.file_system, directory, self.listing):
                yield from self._match_components(subdirectory, remaining)
        elif remaining and not self._is_pattern(component):
            yield from self._match_components(join_name(directory, component), remaining)
        else:
            self.listing.searched_directories.append(directory)
            for entry_name, kind in self.file_system.list_directory(directory, is_recursive=bool(remaining)).items():
                if not self._is_match(entry_name, kind, component):
                    continue
                name = join_name(directory, entry_name)
                if not remaining or kind == "other":
                    yield name, kind
                elif kind == "directory":
                    self.listing.searched_directories.append(name)
                    yield from self._match_components(name, remaining)

    def _is_match(self, entry_name: str, kind: EntryKind, component: str) -> bool:
        """A pattern skips hidden names, except data files such as `_old.csv`."""
        if not self._is_pattern(component):
            return entry_name == component
        is_data_file = kind != "directory" and entry_name.startswith("_") and has_data_extension(entry_name)
        pattern = component.replace("[", "[[]") if self.has_literal_brackets else component
        return fnmatchcase(entry_name, pattern) and (is_data_file or not _is_hidden(entry_name))


def build_missing_file_issue(file_system: FileSystem, path: str) -> DataIssue:
    """Return the issue for a `path` that selects no file, with advice for its likely cause."""
    directory, separator, base_name = path.rpartition("/")
    if re.match(r"(?!s3)\w+://", path, re.IGNORECASE):
        advice = "Only local files and `s3://` addresses are read. Download it first."
    elif "\\" in path:
        advice = "Write / between directories."
    else:
        has_siblings = file_system.has_directory(directory + separator)
        advice = suggest_name(base_name, file_system.list_directory(directory + separator) if has_siblings else ())
        if not advice and not is_remote(path) and not path.startswith("/"):
            advice = "Paths are relative to the config file."
    return DataIssue(None, f"no file is found at {path}", advice.strip())
