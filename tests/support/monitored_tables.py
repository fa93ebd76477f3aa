"""Tables for the tests of `check`, and a shortcut to a run of a prediction column."""

import numpy as np

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame, save_run, sigmoid


def make_rare_events(row_count, seed):
    """Return rows of which about 2% are positive. Column `p` holds the true probability of `y`."""
    table = make_normal_frame(row_count, 3, seed)
    probabilities = sigmoid(-5.6 + 2 * table["x0"] + 0.5 * table["x1"])
    is_positive = np.random.default_rng([seed, 1]).random(row_count) < probabilities
    return table.assign(p=probabilities, y=is_positive.astype(int))


def make_customers_with_noise(row_count, seed):
    """Return customers with a column `unused` that is independent of the outcome."""
    return make_customers(row_count, seed).assign(unused=np.random.default_rng([seed, 1]).integers(2, size=row_count))


def make_unlabelled_customers(row_count=1_500, seed=1):
    return make_customers_with_noise(row_count, seed).drop(columns="left")


def open_prediction_run(table, run_directory, held_out=True, **options):
    """Save and open a run of the predictions in column `p` for the outcomes in column `y`."""
    return ww.open_run(save_run(ww.Study(table, "y", prediction="p", held_out=held_out, **options), run_directory))
