"""A reference implementation of driver effects, which calls a model's own `predict` for every background value."""

import numpy as np
import pandas as pd
from scipy.special import softmax

# By name, the function that maps scores to the scale on which they are averaged, and its inverse
SCALE_TRANSFORMS = {
    "": (lambda scores: scores, lambda means: means),
    "log": (np.log, np.exp),
    "log-odds": (np.log, lambda means: softmax(means, axis=1)),
}


def compute_brute_force_effects(predict, frame, drivers, scale="", for_class=None):
    """Return the scores, and a frame of effects by driver. `scale` is a name, or a function and its inverse."""
    transform, inverse_transform = SCALE_TRANSFORMS.get(scale, scale)

    def predict_matrix(rows):
        return np.asarray(predict(rows), dtype=float).reshape(len(rows), -1)

    scores = predict_matrix(frame)
    if for_class is None:
        for_class = 1 if scores.shape[1] == 2 else scores.round(6).argmax(axis=1)
    explained = (np.arange(len(frame)), for_class)
    effects = {}
    for name in drivers.merged.effects:
        columns = {**drivers.one_hot, **drivers.groups}.get(name, [name])
        background = drivers.neutral.background_by_column.get(columns[0])
        weights = background.weights if background else [1]
        perturbed = pd.concat([frame] * len(weights), ignore_index=True)
        for column in columns:
            values = pd.Series(background.values[column] if background else [drivers.neutral[column]])
            if frame[column].dtype.kind == "O":
                values = values.astype(frame[column].dtype)
            perturbed[column] = values.repeat(len(frame)).reset_index(drop=True)
        margins = transform(predict_matrix(perturbed)).reshape(len(weights), len(frame), -1)
        effects[name] = scores[explained] - inverse_transform(np.tensordot(weights, margins, 1))[explained]
    return scores[explained], pd.DataFrame(effects, frame.index)
