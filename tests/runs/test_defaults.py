"""The default run directory, and inherited options."""

import json
from pathlib import Path

import pytest

from whywhere.runs import rendering
from whywhere.runs.batch_config import read_batch_config
from whywhere.runs.defaults import choose_run_directory, get_file_stem
from whywhere.runs.run_directory import open_staging_directory, publish_run
from whywhere.settings import Settings


@pytest.fixture
def run_report(cli, tmp_path, monkeypatch):
    """Return a function that runs `whywhere report` without notebooks, and returns the directory and the settings."""
    calls = []

    def render(joined, options, directory):
        settings = Settings(**options).anchored(tmp_path)
        summary = {"settings": vars(settings), "target": settings.target, "in_memory": [], "data_hash": ""}
        with open_staging_directory(directory, []) as stage:
            publish_run(stage, summary)
        calls.append((directory.as_posix(), settings))
        return rendering.RenderedRun(directory, summary, "")

    def run(*arguments):
        assert cli("report", *arguments)[0] == 0
        return calls[-1]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rendering, "render_run", render)
    (tmp_path / "other").mkdir()
    for name in ("sales.2023.csv", "sales.2024.csv", "other/sales.2024.csv"):
        (tmp_path / name).touch()
    return run


def test_default_directory_is_reused_only_for_same_file_and_target(run_report):
    for data, target, directory in [
        ("sales.2023.csv", "y", "sales.2023"),
        ("sales.2024.csv", "y", "sales.2024"),
        ("sales.2024.csv", "z", "sales.2024-2"),
        ("other/sales.2024.csv", "y", "sales.2024-3"),
        ("./sales.2024.csv", "Z", "sales.2024-2"),
        ("sales.2024.csv", "y", "sales.2024"),
    ]:
        assert run_report(data, "--target", target)[0] == f"reports/{directory}"
    run_report("sales.2023.csv", "--target", "y", "--out", "reports")
    assert run_report()[0] == "reports/pima"
    with open_staging_directory(Path("reports", "new"), []):
        assert choose_run_directory("new.csv", "y") == Path("reports", "new-2")


def test_repeat_replaces_only_explicit_output_directory(run_report):
    assert run_report("sales.2023.csv", "--target", "y")[0] == "reports/sales.2023"
    assert run_report("--settings", "reports/sales.2023", "--top", "3")[0] == "reports/sales.2023-2"
    assert run_report("--settings", "reports/sales.2023-2/summary.json")[0] == "reports/sales.2023-3"
    assert run_report("--settings", "reports/sales.2023", "--out", "reports/sales.2023")[0] == "reports/sales.2023"
    assert (run_report()[0], run_report("--settings", "reports")[0]) == ("reports", "reports/pima")


def test_get_file_stem_removes_only_extensions():
    names = ["a.csv.gz", "adult.data", "a.v2.xlsx", "log.2024", "folder", ".csv"]
    assert [get_file_stem(name) for name in names] == ["a", "adult", "a.v2", "log.2024", "folder", "data"]


def test_merge_options_keeps_column_dropped_until_kept(run_report):
    directory, _ = run_report("sales.2023.csv", "--target", "y", "--drop", "secret", "--keep", "code")
    repeated = run_report("--settings", directory, "--drop", "z", "--drop", "code", "--out", "again")[1]
    assert (repeated.drop, repeated.keep) == (("secret", "z", "code"), ())
    restored = run_report("--settings", "again", "--keep", "Secret", "--out", "kept")[1]
    assert (restored.drop, restored.keep) == (("z", "code"), ("Secret",))


def test_batch_merges_drops_and_avoids_other_runs(run_report, tmp_path):
    run_report("sales.2023.csv", "--target", "z", "--out", "site/sales-2023")
    config = {
        "out": "site",
        "defaults": {"data": "sales.2023.csv", "drop": "secret"},
        "runs": [{"target": "y", "drop": "z"}],
    }
    (tmp_path / "batch.json").write_text(json.dumps(config))
    _, (run,) = read_batch_config(tmp_path / "batch.json")
    assert (run.directory.name, run.build_settings().drop) == ("sales-2023-2", ("secret", "z"))
