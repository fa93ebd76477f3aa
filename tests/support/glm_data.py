"""Sample data and helpers for the tests of the direction check."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support.tables import make_rows
from whywhere.directions.design import build_design
from whywhere.directions.glm import fit_glm
from whywhere.directions.sign_agreement import check_directions


def fit_glm_on_frame(frame, y, **task):
    return fit_glm(build_design(make_rows(frame, y, **task)))


def draw_features(rng, row_count, names):
    return pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=list(names))


def draw_labels(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(np.asarray(log_odds))).astype(int)


def compute_effects(predict, frame):
    def get_neutral_values(column):
        if column.dtype == "category":
            return pd.Categorical([column.mode()[0]] * len(column), dtype=column.dtype)
        return column.mean()

    return pd.DataFrame(
        {name: predict(frame) - predict(frame.assign(**{name: get_neutral_values(frame[name])})) for name in frame}
    )


def get_verdicts(glm, frame, predict):
    by_feature = check_directions(glm, frame, {None: compute_effects(predict, frame)}).by_feature
    return dict(zip(by_feature["feature"], by_feature["verdict"], strict=True))
