"""`whywhere batch`."""

import pytest

from tests.support.tables import (
    make_customers,
    make_normal_frame,
    read_summary,
    write_csv,
)
from whywhere.runs import batch


def test_batch_continues_after_failed_run(cli, tmp_path):
    write_csv(tmp_path / "a.csv", make_customers(900))
    write_csv(tmp_path / "b.csv", make_normal_frame(200).assign(y=lambda rows: rows["x0"] + rows["x1"]))
    (tmp_path / "batch.yml").write_text(
        """
        out: site
        defaults: {data: a.csv, target: left}
        runs:
          - {name: <b>west</b>, where: {region: west}, positive: no}
          - {name: absent, data: absent.csv}
          - {name: misspelt, sede: 1}
          - {data: b.csv, target: y}
        """
    )
    status, stdout, _ = cli("batch", tmp_path / "batch.yml")
    assert status == 1
    assert stdout.count("failed") == 2
    west = read_summary(tmp_path / "site" / "b-west-b")
    assert (west["rows"], west["positive"]) == ((make_customers(900)["region"] == "west").sum(), "no")
    assert read_summary(tmp_path / "site" / "b")["task"] == "regression"
    index = (tmp_path / "site" / "index.html").read_text(encoding="utf-8")
    assert f"{west['metrics']['auc']:.1%}" in index
    assert 'href="b/report.html"' in index
    assert "absent.csv" in index
    assert str(tmp_path) not in index
    assert "<b>west" not in index


def test_batch_index_omits_directory_of_champion(cli, tmp_path):
    for name in ("data", "models"):
        (tmp_path / name).mkdir()
    write_csv(tmp_path / "data" / "a.csv", make_customers(200))
    (tmp_path / "models" / "old.json").write_text("no model")
    (tmp_path / "batch.yml").write_text(
        "{out: site, runs: [{data: data/a.csv, target: left, against: models/old.json}]}"
    )
    assert cli("batch", tmp_path / "batch.yml")[0] == 1
    index = (tmp_path / "site" / "index.html").read_text(encoding="utf-8")
    assert "old.json" in index
    assert str(tmp_path) not in index


@pytest.mark.parametrize("rows", [True, False])
def test_batch_index_without_rows_quotes_no_cell(cli, tmp_path, monkeypatch, rows):
    monkeypatch.setattr(
        batch, "_render_in_subprocess", lambda *_: "line 2: '01/02/1980' may have the day or the month first"
    )
    (tmp_path / "batch.yml").write_text(f"{{out: site, runs: [{{data: t.csv, target: y, rows: {rows}}}]}}")
    status, stdout, _ = cli("batch", tmp_path / "batch.yml")
    index = (tmp_path / "site" / "index.html").read_text(encoding="utf-8")
    assert status == 1
    assert "01/02/1980" in stdout
    assert "Failed" in index
    assert ("1980" in index) == rows
