"""The output directory changes whole or not at all, whichever system call is the last."""

import errno
import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rocreport import ConfigError, RocreportError
from rocreport.storage.filesystem import lock_directory
from rocreport.storage.manifest import ConfigDirectory, Manifest
from rocreport.storage.output_directory import check_output_directory, publish_files
from tests.project.job import read_directory

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

CHANGES = {"os.mkdir", "os.rename", "os.symlink", "os.link", "os.remove", "os.rmdir"}
NEEDS_SPACE = {"os.mkdir", "os.symlink", "open"}


def make_run_files(**files):
    home = ConfigDirectory(relative=".", absolute="/")
    manifest = Manifest(versions={"rocreport": "0"}, home=home, config={}, outputs={})
    return manifest.add_checksums({name: text.encode() for name, text in files.items()})


OLD, NEW, NEXT = make_run_files(both="1", old="1"), make_run_files(both="2", new="2"), make_run_files(both="3")
USER_FILES = {"notes.txt": b"mine", "drafts/a.txt": b"mine too"}


def read_visible_files(out):
    return {name: content for name, content in read_directory(out).items() if not name.startswith(".")}


def prepare_directory(out, exists):
    """What the directory shows before and after a run."""
    out.parent.mkdir()
    if not exists:
        return {}, NEW
    publish_files(out, OLD)
    (out / "drafts").mkdir()
    for name, content in USER_FILES.items():
        (out / name).write_bytes(content)
    return OLD | USER_FILES, NEW | USER_FILES


def publish_in_child(out, step, fault, events):
    """The exit status of a process that meets the fault at its nth change to the disk."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    steps, status = itertools.count(), 99

    def raise_fault_at_step(event, arguments):
        if event in events and (event != "open" or arguments[2] & os.O_CREAT) and next(steps) == step:
            fault()

    try:
        sys.addaudithook(raise_fault_at_step)
        publish_files(out, NEW)
        status = 0
    except RocreportError as error:
        status = 1 if str(error) == f"Cannot write to {out}: No space left on device." else 98
    except KeyboardInterrupt:
        status = 130
    finally:
        os._exit(status)


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("fault", "events", "status"),
    [
        (kill_process, CHANGES | {"open"}, -signal.SIGKILL),
        (raise_interrupt, CHANGES | {"open"}, 130),
        (fill_disk, NEEDS_SPACE, 1),
    ],
)
def test_a_fault_at_every_step(tmp_path, exists, fault, events, status):
    for step in range(100):
        out = tmp_path / str(step) / "out"
        before, after = prepare_directory(out, exists)
        completed = publish_in_child(out, step, fault, events)
        assert completed in (0, status)
        assert read_visible_files(out) in (
            (after,) if completed == 0 else (before,) if fault is fill_disk else (before, after)
        )
        assert out.exists() == bool(read_visible_files(out))
        if completed == 1:
            assert read_directory(out.parent) == {f"out/{name}": content for name, content in before.items()}

        check_output_directory(out, NEXT)
        publish_files(out, NEXT)
        assert read_directory(out) == NEXT | (USER_FILES if exists else {})
        assert not [path for path in out.parent.rglob("*") if path.is_symlink() or path.name.startswith(".")]
        if completed == 0 and step > 0:
            break
    assert 3 < step < 99


def test_writers_at_once_leave_one_whole_run(tmp_path):
    runs = [make_run_files(both=str(n), **{f"own{n}": "x"}) for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda files: publish_files(tmp_path / "out", files), runs))
    assert read_directory(tmp_path / "out") in runs
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("name", ["both", "manifest.json"])
def test_a_file_that_no_run_wrote_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"name": "my web app"}')
    for attempt in (check_output_directory, publish_files):
        with pytest.raises(ConfigError, match=f"holds {name}, which no manifest.json there lists as a run's output"):
            attempt(tmp_path, NEW)
    assert read_directory(tmp_path) == {name: b'{"name": "my web app"}'}


@pytest.mark.parametrize("name", ["old", "both"])
def test_an_edited_file_stops_the_run(tmp_path, name):
    publish_files(tmp_path, OLD)
    (tmp_path / name).write_text("signed")
    with pytest.raises(ConfigError, match=f"holds {name}, which was signed or edited"):
        publish_files(tmp_path, NEW)
    assert read_directory(tmp_path) == OLD | {name: b"signed"}


def test_a_lock_on_the_parent_directory_does_not_block_a_new_one(tmp_path):
    with lock_directory(tmp_path):
        publish_files(tmp_path / "out", NEW)
    assert read_directory(tmp_path / "out") == NEW


def test_waiting_for_a_lock_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr("rocreport.storage.filesystem.LOCK_TIMEOUT_SECONDS", 0.05)
    with lock_directory(tmp_path), pytest.raises(RocreportError, match="`flock` around the command must name another"):
        publish_files(tmp_path, NEW)


def test_a_manifest_cannot_claim_files_outside_its_directory(tmp_path):
    (tmp_path / "outside").write_text("1")
    publish_files(tmp_path / "out", {"manifest.json": OLD["manifest.json"].replace(b'"old"', b'"../outside"')})
    with pytest.raises(ConfigError):
        publish_files(tmp_path / "out", NEW)
    assert (tmp_path / "outside").read_text() == "1"


def test_the_directory_itself_stays(tmp_path, monkeypatch):
    (tmp_path / "real").mkdir(mode=0o750)
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "real")
    publish_files(Path(), OLD)
    publish_files(tmp_path / "link", NEW)
    assert read_directory(Path()) == NEW
    assert (tmp_path / "link").is_symlink()
    assert Path().stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("missing", ["symlink", "link"])
def test_a_file_system_without_links(tmp_path, monkeypatch, missing):
    def raise_permission_error(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    publish_files(tmp_path, OLD)
    monkeypatch.setattr(os, missing, raise_permission_error)
    publish_files(tmp_path, NEW)
    assert read_directory(tmp_path) == NEW
