import pytest

from tests.project.fixtures import job

__all__ = ["job"]


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, bytes or a frame under `tmp_path`. The extension selects a frame's format."""

    def write_content(content, name="scores.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            writers = {
                ".csv": "write_csv",
                ".parquet": "write_parquet",
                ".arrow": "write_ipc",
                ".jsonl": "write_ndjson",
            }
            getattr(content, writers[path.suffix])(path)
        return path

    return write_content
