"""Bad input gives exit status 2 and one line on stderr."""

import pickle

import pytest

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame
from whywhere.runs import rendering

CASES = [
    ("absent.csv --target left", "absent.csv"),
    ("empty.csv --target left", "empty"),
    ("good.csv", "--target"),
    ("good.csv --target lefft", "did you mean 'left'"),
    ("good.csv --target left --drop agee", "did you mean 'age'"),
    ("good.csv --target left --drop left", "--drop"),
    ("good.csv --target left --id nobody", "'nobody'"),
    ("good.csv --target left --positive maybe", "'maybe'"),
    ("good.csv --target left --task regression", "needs numbers"),
    ("good.csv --target left --task clustering", "--task must be one of"),
    ("good.csv --target plan --task binary", "two classes"),
    ("good.csv --target plan --threshold 0.3", "--threshold"),
    ("good.csv --target plan --errors false-positives", "two classes"),
    ("good.csv --target email", "classes"),
    ("good.csv --target left --test-size 1.5", "--test-size"),
    ("good.csv --target left --seed x", "--seed takes a whole number"),
    ("good.csv --target left --test good.csv", "also training rows"),
    ("good.csv --target left --test narrow.csv", "lacks 'spend'"),
    ("good.csv --target left --where plan=gold", "too few rows"),
    ("good.csv --target left --neutral-value age=old", "'old'"),
    ("good.csv --target left --xgboost depht=3", "depht"),
    ("good.csv --target left --xgboost eta=fast", "eta"),
    ("good.csv --target left --model corrupt.json", "corrupt.json"),
    ("good.csv --target left --model model.pkl", "--trust-pickle"),
    ("good.csv --target left --scheduler local", "--model or --prediction"),
    ("good.csv --target left --out good.csv", "it is a file"),
    ("good.csv --target left --out good.csv/inside", "cannot write"),
    ("good.csv --target left --colour blue", "--colour"),
    ("one-class.csv --target left", "only one value"),
    ("short.csv --target left", "too few rows"),
    ("no-features.csv --target left", "no feature is left"),
    ("wide.csv --target x0", "columns"),
    ("--settings .", "not a run directory"),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory, table = tmp_path_factory.mktemp("bad"), make_customers(200)
    tables = {
        "good": table,
        "narrow": make_customers(100, seed=1).drop(columns="spend"),
        "one-class": table.assign(left="no"),
        "short": table.head(12),
        "no-features": table[["customer", "left"]],
        "wide": make_normal_frame(2, 60_000),
    }
    for name, frame in tables.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    (directory / "empty.csv").touch()
    (directory / "corrupt.json").write_text('{"learner": {"gradient_boo')
    (directory / "model.pkl").write_bytes(pickle.dumps({"a": 1}))
    return directory


@pytest.mark.parametrize(("arguments", "cause"), CASES)
def test_bad_input_prints_one_line_with_cause(arguments, cause, files, cli, monkeypatch):
    monkeypatch.chdir(files)
    # A kernel for each case would take minutes. The next test has real ones.
    monkeypatch.setattr(rendering, "run_notebook", lambda _, options, job: ww.open_study(options).overview)
    expected = sorted(files.rglob("*"))
    status, stdout, stderr = cli("report", *arguments.split())
    assert (status, stdout) == (2, "")
    assert len(stderr.splitlines()) == 1
    assert cause in stderr
    assert sorted(files.rglob("*")) == expected


@pytest.mark.parametrize(("arguments", "cause"), [("good.csv --target lefd", "'left'?"), ("good.csv", "--target")])
def test_bad_input_in_kernel_prints_one_line(arguments, cause, files, cli, monkeypatch):
    monkeypatch.chdir(files)
    expected = sorted(files.rglob("*"))
    status, stdout, stderr = cli("report", *arguments.split())
    assert (status, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert cause in stderr
    assert sorted(files.rglob("*")) == expected


@pytest.mark.parametrize("arguments", ["absent.csv --target y", "good.csv --top 99", "good.csv --model absent.json"])
def test_paths_and_options_are_validated_before_kernel_starts(arguments, files, cli, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.setattr(rendering, "run_notebook", lambda *_: pytest.fail("a kernel was started"))
    assert cli("report", *arguments.split())[0] == 2
