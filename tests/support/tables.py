"""Synthetic tables, and readers of a run directory."""

import json
import re
from html import unescape

import nbformat
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whywhere.report.notebooks import copy_notebooks
from whywhere.runs.run_directory import RUN_FILES, open_staging_directory, publish_run
from whywhere.runs.writer import build_summary, write_results
from whywhere.scoring.rows import Rows
from whywhere.scoring.tasks import TASKS

CUSTOMER_FEATURES = ["age", "spend", "plan", "region"]


def fit_customer_pipeline(table):
    columns = make_column_transformer(
        (OneHotEncoder(), CUSTOMER_FEATURES[2:]), (SimpleImputer(), CUSTOMER_FEATURES[:2])
    )
    return make_pipeline(columns, LogisticRegression(max_iter=500)).fit(table[CUSTOMER_FEATURES], table["left"])


def sigmoid(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def make_customers(rows=3_600, seed=0):
    """Return customers whose churn is predictable, except on the trial plan in the west, where it is random."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer": [f"00{seed}{index:05}" for index in range(rows)],
            "email": [f"person{index}@secret.example" for index in range(rows)],
            "age": rng.integers(18, 80, rows),
            "spend": rng.normal(50, 15, rows).round(2),
            "plan": rng.choice(["basic", "plus", "trial"], rows),
            "region": rng.choice(["north", "south", "east", "west"], rows),
        }
    )
    probability = compute_churn_probability(table).mask(is_random_segment(table), 0.5)
    table.loc[rng.random(rows) < 0.02, "age"] = np.nan
    return table.assign(left=np.where(rng.random(rows) < probability, "yes", "no"))


def compute_churn_probability(table):
    return (0.03 + 0.9 * (table["spend"] < 45)) + 0.04 * (table["age"] > 50)


def is_random_segment(table):
    return (table["plan"] == "trial") & (table["region"] == "west")


def make_normal_frame(rows, columns=4, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def write_csv(path, frame, **options):
    frame.to_csv(path, index=False, **options)
    return path


def save_run(study, directory):
    """Write a run directory without the report, which is all that explain and check read."""
    with open_staging_directory(directory, RUN_FILES) as staging_directory:
        write_results(study, staging_directory)
        publish_run(staging_directory, build_summary(study))
    return directory


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text(encoding="utf-8"))


def read_page(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def read_page_text(directory):
    """Return the visible text of the report, without its code."""
    page = re.sub(r"(?s)<(style|script|pre)\b.*?</\1>", "", read_page(directory))
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", page)).split())


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file() and path.name[0] != "."}


def make_rows(features, y, kind, *, classes=None, positive=None, groups=None):
    y = np.asarray(y)
    names = () if kind == "regression" else ("0", "1") if kind == "binary" else classes or map(str, range(y.max() + 1))
    return Rows(TASKS[kind]("y", tuple(names), focus_class=positive), features, y, groups=groups)


def write_edited_notebooks(directory, additions, replacements=None):
    """Copy the notebooks, with `additions` appended to tagged cells and `replacements` put in their place.

    Both map a chapter number to a mapping from tag to source. An addition with an unknown tag becomes a new last cell.
    """
    paths = copy_notebooks(directory / "edited")
    for chapter, path in enumerate(paths, start=1):
        notebook = nbformat.read(path, as_version=4)
        cells_by_tag = {tag: cell for cell in notebook.cells for tag in cell.metadata.get("tags", ())}
        for tag, source in additions.get(chapter, {}).items():
            if tag in cells_by_tag:
                cells_by_tag[tag].source += f"\n{source}"
            else:
                notebook.cells.append(nbformat.v4.new_code_cell(source))
        for tag, source in (replacements or {}).get(chapter, {}).items():
            cells_by_tag[tag].source = source
        nbformat.write(notebook, path)
    return directory / "edited"
