import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whywhere as ww
from tests.support.monitored_tables import make_customers_with_noise
from tests.support.tables import make_customers, make_normal_frame, save_run


@pytest.fixture(scope="package")
def customer_run(tmp_path_factory):
    study = ww.Study(make_customers(), "left", id="customer", drop="email")
    return ww.open_run(save_run(study, tmp_path_factory.mktemp("customer_run")))


@pytest.fixture(scope="package", params=[True, False], ids=["rows", "no rows"])
def noise_run(request, tmp_path_factory):
    """A run of customers with an unimportant column, with and without a saved sample of rows."""
    study = ww.Study(make_customers_with_noise(3_600, 0), "left", id="customer", drop="email", rows=request.param)
    return ww.open_run(save_run(study, tmp_path_factory.mktemp("noise_run")))


@pytest.fixture(scope="package")
def pipeline_run(tmp_path_factory):
    """A run of a user's pipeline, and new rows without labels."""

    def make_table(seed):
        table = make_normal_frame(1_500, 2, seed).assign(grade=np.resize(["Gold", "Tin", "Iron"], 1_500))
        noise = make_normal_frame(1_500, 1, seed + 9)["x0"]
        return table.assign(y=table["x0"] + 3 * (table["grade"] == "Gold") + noise)

    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["grade"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(make_table(0).drop(columns="y"), make_table(0)["y"])
    study = ww.Study(make_table(1), "y", model=model, held_out=True, protected="grade")
    return ww.open_run(save_run(study, tmp_path_factory.mktemp("pipeline_run"))), make_table(2).drop(columns="y")
