import csv
import re

import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import whywhere as ww
from tests.support.tables import (
    make_customers,
    make_normal_frame,
    read_files,
    read_page,
    read_page_text,
    read_summary,
    sigmoid,
)
from whywhere.display.html import STYLE
from whywhere.errors import use_flag_names


def test_run_files_match_input_data(run):
    summary, drivers = read_summary(run), pd.read_csv(run / "drivers.csv", dtype={"customer": str})
    assert (summary["task"], summary["target"], summary["rows"], summary["positive"]) == (
        "binary",
        "left",
        3_600,
        "yes",
    )
    assert summary["features"] == {"age": "numeric", "spend": "numeric", "plan": "categorical", "region": "categorical"}
    assert set(summary["dropped"]) == {"customer", "email"}
    outcomes = make_customers().set_index("customer").loc[drivers["customer"], "left"] == "yes"
    assert len(drivers) == 1_200
    assert roc_auc_score(outcomes, drivers["prediction"]) == pytest.approx(summary["metrics"]["auc"], abs=1e-4)
    assert (drivers["pos_1_effect"].dropna() > 0).all()
    assert (drivers["neg_1_effect"].dropna() < 0).all()
    assert pd.read_csv(run / "slices.csv")["rule"][0] == summary["slices"][0]["rule"]
    assert pd.read_csv(run / "directions.csv").set_index("feature").loc["spend", "verdict"] == "agrees"


def test_page_shows_findings_first_and_every_cell_output(run):
    text = read_page_text(run)
    assert text.index("What should be done?") < text.rindex("What data is this about?")
    assert f"{read_summary(run)['metrics']['auc']:.1%} of the time" in text
    assert "Which rows should be flagged?" in text
    assert "Does it serve each group alike?" not in text
    notebook = nbformat.read(run / "report.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert sum("parameters" in cell.metadata.get("tags", ()) for cell in notebook.cells) == 1
    fragments = [output.data["text/html"] for cell in notebook.cells for output in cell.get("outputs", ())]
    assert len(fragments) > 12
    assert all(fragment[len(STYLE) :] in read_page(run) for fragment in fragments if STYLE in fragment)


def test_result_html_matches_page_fragment(run):
    study = ww.Study(run.parent / "customers.csv", target="left", id="customer", drop="email")
    for result in (study.findings, study.drivers, study.directions, study.slices):
        with use_flag_names():
            assert result._repr_html_().replace(STYLE, "") in read_page(run)


def test_run_contains_no_private_data_or_external_link(run):
    for name, content in read_files(run).items():
        assert b"secret.example" not in content, name
    for name in ("report.html", "report.ipynb"):
        content = (run / name).read_text(encoding="utf-8")
        assert not re.search(rf"{re.escape(str(run.parent))}|/tmp/|site-packages|Warning|https?://", content), name


def test_repeated_run_is_identical(run, cli, tmp_path):
    assert cli("report", "--settings", run, "--out", tmp_path)[0] == 0
    first, repeated = read_files(run), read_files(tmp_path)
    for name in ("report.html", "drivers.csv", "directions.csv", "slices.csv", "model.ubj"):
        assert first[name] == repeated[name], name


def test_no_rows_omits_every_row_id(run, cli, tmp_path):
    status, stdout, _ = cli("report", "--settings", run, "--no-rows", "--out", tmp_path)
    assert status == 0
    assert "How good is the model?" in stdout
    all_bytes = b"".join(read_files(tmp_path).values())
    assert not any(
        f'"{name}'.encode() in all_bytes or f" {name}".encode() in all_bytes for name in make_customers()["customer"]
    )
    assert not (tmp_path / "drivers.csv").exists()
    assert "A made-up row" in read_page_text(tmp_path)


def test_page_escapes_user_text_and_limits_size(tmp_path):
    rng = np.random.default_rng(0)
    levels = ["</script><script>alert(1)</script>", "=1+1", "![x](pic.png)", "東京", "$10_$20"]
    table = make_normal_frame(3_000, 80).rename(columns=lambda name: f"{name} <b>{'&' * 150}")
    table["<img src=x onerror=alert(1)>"], table["=SUM(A1)"] = rng.choice(levels, 3_000), rng.normal(size=3_000)
    table["@id"] = [f"=cmd|{'<' * 80}{number}" for number in range(3_000)]
    effect = table.iloc[:, 80].map(dict(zip(levels, [3, -3, 2, -2, 0], strict=True)))
    table["$y_$"] = np.where(rng.random(3_000) < sigmoid(effect + table["=SUM(A1)"]), "<i>yes", "-no")
    ww.Study(table, target="$y_$", id="@id", positive="<i>yes", top=5).render(tmp_path)
    page = read_page(tmp_path)
    assert len(page.encode()) <= 1_500_000
    assert not re.search(r"<img src=x|<script>alert|<i>yes|x0 <b>|pic.png\"", page)
    assert all(level in read_page_text(tmp_path) for level in levels[1:])
    for name in ("drivers.csv", "directions.csv", "slices.csv"):
        with (tmp_path / name).open(encoding="utf-8", newline="") as file:
            formula_cells = [
                cell for record in csv.reader(file) for cell in record if re.match(r"[=+@]|-(?![\d.]|inf)", cell)
            ]
        assert not formula_cells, name
