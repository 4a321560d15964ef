"""The local executor's memory limit and temporary files."""

import tempfile

import numpy as np
import pytest

from rocreport import RocreportError
from rocreport.execution.local import LocalExecutor, get_total_memory


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/system.slice/job.service/step", "system.slice/job.service/memory.max"),
        ("4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_the_limit_of_any_enclosing_cgroup_applies(tmp_path, membership, limit_file):
    (tmp_path / "cgroup").write_text(f"{membership}\n")
    (tmp_path / limit_file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / limit_file).write_text("500000000\n")
    assert get_total_memory(tmp_path, tmp_path / "cgroup") == 500_000_000


def test_a_full_temporary_directory_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: open("/dev/full", "r+b", **options))  # noqa: PTH123, SIM115
    with pytest.raises(RocreportError, match=f"in {tempfile.gettempdir()}: No space left on device. Set TMPDIR"):
        LocalExecutor().map_persist(np.ones, [10, 10])
