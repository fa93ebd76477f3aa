"""Valid edge-case tables. Each must give a complete report without a stray nan or None."""

import re

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.tables import make_normal_frame, read_page_text, read_summary

rng = np.random.default_rng(0)


def add_target(frame, signal=None):
    signal = frame.iloc[:, 0] if signal is None else signal
    return frame.assign(y=(np.asarray(signal) + rng.normal(0, 0.7, len(frame)) > 0.2).astype(int))


def make_categorical_table():
    frame = pd.DataFrame({name: rng.choice(list("abc"), 600) for name in "pq"})
    return add_target(frame, frame["p"] == "a")


def make_extreme_value_table():
    frame = add_target(make_normal_frame(600)).assign(
        zeros=np.where(rng.random(600) < 0.9, 0, rng.exponential(size=600)),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=600), unit="s"),
        huge=1e40 * rng.normal(size=600),
        flag=rng.random(600) < 0.3,
        mostly_missing=np.where(rng.random(600) < 0.8, np.nan, rng.normal(size=600)),
    )
    frame.loc[:20, "x1"], frame.loc[21:30, "x2"] = np.inf, -np.inf
    return frame.rename(columns={"x0": "a[0] < 1", "x2": "x1"}).set_axis(np.arange(600) % 7)


def make_unseen_level_arguments():
    train, test = (
        add_target(make_normal_frame(400, seed=seed)).assign(c=rng.choice(list(levels), 400))
        for seed, levels in enumerate(["ab", "bcd"])
    )
    return {"data": train, "test": test}


def make_rare_class_table():
    frame = make_normal_frame(300)
    return frame.assign(y=["rare"] * 3 + list(np.where(frame["x0"][3:] + rng.normal(size=297) > 0, "up", "down")))


def make_perfect_model_arguments():
    frame = make_normal_frame(300)
    return {
        "data": frame.assign(y=(frame["x0"] + frame["x1"] > 0).astype(int)),
        "model": lambda rows: (rows["x0"] + rows["x1"] > 0).astype(float),
    }


def make_label_prediction_arguments():
    frame = make_rare_class_table()
    return {"data": frame.assign(label=np.where(frame["x0"] > 0, "up", "down")), "prediction": "label"}


STUDY_ARGUMENTS = {
    "one feature": {"data": add_target(make_normal_frame(300, 1))},
    "only categories": {"data": make_categorical_table()},
    "5,000 levels": {
        "data": add_target(make_normal_frame(30_000)).assign(shop=[f"s{n}" for n in rng.integers(5_000, size=30_000)])
    },
    "odd values and names": {"data": make_extreme_value_table()},
    "unseen levels": make_unseen_level_arguments(),
    "a class of three rows": {"data": make_rare_class_table()},
    "no errors": make_perfect_model_arguments(),
    "more columns than rows": {"data": add_target(make_normal_frame(60, 150))},
    "regression on 60 rows": {
        "data": make_normal_frame(60).assign(y=lambda rows: rows["x0"] * 1e-6 + rng.normal(0, 1e-6, 60))
    },
    "a constant model": {"data": add_target(make_normal_frame(200)), "model": lambda rows: np.full(len(rows), 0.4)},
    "labels only": make_label_prediction_arguments(),
}


@pytest.mark.parametrize("name", STUDY_ARGUMENTS)
def test_render_handles_edge_case_table(name, tmp_path):
    arguments = STUDY_ARGUMENTS[name]
    ww.Study(target="y", **arguments).render(tmp_path)
    summary, text = read_summary(tmp_path), read_page_text(tmp_path)
    assert summary["rows"] == len(arguments["data"]) + len(arguments.get("test", ()))
    assert "Where is the model weak?" in text
    assert not re.search(r"\b(nan|None|inf|NaT)\b", text)
