"""A failed, interrupted or concurrent run loses no file."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest

import whywhere
from tests.support.tables import read_files, read_summary
from whywhere.data.example import PIMA_PATH
from whywhere.runs import run_directory

requires_posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture
def previous_run(run, tmp_path):
    """A copy of a finished run, with a file of the user's own in it."""
    directory = shutil.copytree(run, tmp_path / "run")
    (directory / "notes.txt").write_text("mine")
    return directory


def start_report(*arguments, **options):
    command = [sys.executable, "-P", "-m", "whywhere", "report", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def write_notebook(directory, source):
    directory.mkdir()
    cells = [nbformat.v4.new_code_cell(text) for text in (source, "1")]
    metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), directory / "only.ipynb")
    return directory


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def list_hidden_files(directory):
    return {path.name for path in directory.glob(".*")} - {run_directory.LOCK_FILE}


def publish_text_files(directory, text):
    with run_directory.open_staging_directory(directory, run_directory.RUN_FILES) as stage:
        for name in ("report.html", "slices.csv", "model.txt"):
            (stage / name).write_text(text)
        run_directory.publish_run(stage, {})


@requires_posix
@pytest.mark.parametrize(
    ("recipient", "signal_name", "status"),
    [("command", "SIGINT", 130), ("command", "SIGTERM", 130), ("command", "SIGKILL", -9), ("kernel", "SIGKILL", 3)],
)
def test_signal_keeps_previous_run_and_stops_kernel(recipient, signal_name, status, previous_run, tmp_path):
    expected, pid_path = read_files(previous_run), tmp_path / "kernel-pid"
    source = f"import os, pathlib, time; pathlib.Path({str(pid_path)!r}).write_text(str(os.getpid())); time.sleep(99)"
    process = start_report("--out", previous_run, "--notebooks", write_notebook(tmp_path / "slow", source))
    wait_until(lambda: pid_path.exists() and pid_path.read_text())
    children = psutil.Process(process.pid).children(recursive=True)
    assert int(pid_path.read_text()) in [child.pid for child in children]
    os.kill(process.pid if recipient == "command" else int(pid_path.read_text()), getattr(signal, signal_name))
    assert "Traceback" not in process.communicate(timeout=60)[1]
    # Python ends by SIGINT, which a shell also shows as 130, if the interrupt passed through an exec().
    assert (130 if process.returncode == -signal.SIGINT else process.returncode) == status
    wait_until(lambda: all(map(has_exited, children)))
    assert {
        name: content for name, content in read_files(previous_run).items() if not name.startswith("failed-")
    } == expected
    publish_text_files(previous_run, "next")
    assert not list_hidden_files(previous_run)


@pytest.mark.parametrize(("source", "cause"), [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(0)", "last cell")])
def test_failed_notebook_is_saved(source, cause, previous_run, cli, tmp_path):
    expected = read_files(previous_run)
    status, _, stderr = cli("report", "--out", previous_run, "--notebooks", write_notebook(tmp_path / "broken", source))
    (saved_notebook,) = previous_run.glob("failed-*.ipynb")
    assert status == 3
    assert cause in stderr
    assert saved_notebook.name in stderr
    assert source in saved_notebook.read_text(encoding="utf-8")
    assert read_files(previous_run) == expected | {saved_notebook.name: saved_notebook.read_bytes()}


def test_full_disk_keeps_previous_run(previous_run, cli, monkeypatch):
    def raise_disk_full(path, *_):
        path.write_text("half a fi")
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = read_files(previous_run)
    monkeypatch.setattr(run_directory, "write_json", raise_disk_full)
    status, _, stderr = cli("report", "--out", previous_run)
    assert status == 2
    assert "No space left" in stderr
    assert read_files(previous_run) == expected
    assert not list_hidden_files(previous_run)


@pytest.mark.parametrize("move_count", range(12))
@pytest.mark.parametrize("is_killed", [False, True])
def test_publish_run_rolls_back_after_interrupt_at_any_move(move_count, is_killed, previous_run, monkeypatch):
    expected, original_replace, remaining_moves = read_files(previous_run), Path.replace, [move_count]

    def replace(source, target):
        remaining_moves[0] -= 1
        if remaining_moves[0] == -1:
            if is_killed:  # a killed process cannot roll back
                monkeypatch.setattr(run_directory, "_roll_back", lambda directory: None)
            raise KeyboardInterrupt
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        publish_text_files(previous_run, "new")
    monkeypatch.undo()
    assert run_directory.read_summary(previous_run)["target"] == "left"
    assert read_files(previous_run) == expected


def test_publish_run_removes_only_recorded_files_and_backs_up_edits(previous_run):
    (previous_run / "slices.csv").write_text("my remarks")
    publish_text_files(previous_run, "new")
    (edited,) = previous_run.glob("slices.edited-*.csv")
    assert edited.read_text() == "my remarks"
    assert set(read_files(previous_run)) == {
        "notes.txt",
        "report.html",
        "slices.csv",
        "model.txt",
        "summary.json",
        edited.name,
    }


@pytest.mark.parametrize("name", ["report.html", "summary.json", "drivers.csv"])
def test_report_does_not_overwrite_user_file(name, cli, tmp_path):
    (tmp_path / name).write_text("{}")
    status, _, stderr = cli("report", "--out", tmp_path)
    assert status == 2
    assert name in stderr
    assert read_files(tmp_path) == {name: b"{}"}


def test_concurrent_runs_leave_one_consistent_run(tmp_path):
    processes = [start_report("--out", tmp_path, "--seed", seed) for seed in (1, 2)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    for name, expected_hash in read_summary(tmp_path)["files"].items():
        assert run_directory.hash_file(tmp_path / name) == expected_hash
    assert not list_hidden_files(tmp_path)


@requires_posix
def test_report_tolerates_unusual_paths_kernelspec_and_shadowing_module(tmp_path):
    home = tmp_path / "my {x} 東京 [1]"
    spec = home / "jupyter" / "kernels" / "python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "other", "language": "python"}))
    (home / "pandas.py").write_text("raise SystemExit('shadowed')")
    (deep := home / ("deep" * 30)).mkdir()
    shutil.copyfile(PIMA_PATH, home / "dätä {y}.csv")
    environment = {"JUPYTER_PATH": str(home / "jupyter"), "JUPYTER_PREFER_ENV_PATH": "0", "TMPDIR": str(deep)}
    process = start_report("dätä {y}.csv", "--target", "outcome", cwd=home, env=os.environ | environment)
    assert (process.communicate()[1].count("whywhere:"), process.returncode) == (0, 0)
    assert read_summary(home / "reports" / "dätä {y}")["rows"] == 768
    assert not list(deep.iterdir())


def test_kernels_compile_without_writable_cache(tmp_path):
    """Files in place of the directories block even root, as a read-only install and home would."""
    copy = shutil.copytree(Path(whywhere.__file__).parent, tmp_path / "whywhere", ignore=lambda *_: ["__pycache__"])
    (copy / "__pycache__").touch()
    (copy / "probe.py").write_text("from whywhere.jit import compile_kernel\n@compile_kernel()\ndef two(): return 2")
    (tmp_path / "home").touch()
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    command = [sys.executable, "-c", "from whywhere.probe import two; print(two())"]
    assert subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True) == "2\n"
