import os

# Tests run two at a time on small tables, where library threads only contend for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest

from tests.support.tables import make_customers
from whywhere.cli.main import main


@pytest.fixture
def cli(capsys):
    """Return a function that runs the command line in this process, and returns the exit status, stdout and stderr."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return status, captured.out, captured.err

    return run_command


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished run on the customers table. Tests that change it work on a copy."""
    directory = tmp_path_factory.mktemp("customers")
    make_customers().to_csv(directory / "customers.csv", index=False)
    arguments = ["--target", "left", "--id", "customer", "--drop", "email", "--out", str(directory / "run")]
    assert main(["report", str(directory / "customers.csv"), *arguments]) == 0
    return directory / "run"
