import pytest

from tests.project.job import write_job


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Works in a directory that holds config.yaml and scores.csv."""
    monkeypatch.chdir(tmp_path)
    return write_job()
