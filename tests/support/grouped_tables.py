"""A table with related rows, and helpers for checking its split and its cautions."""

import numpy as np
import pandas as pd


def make_patient_visits(rng, patient_count=120, visit_count=6):
    """Return each row's patient, and a table with one random label and one height per patient."""
    patient_ids = rng.permutation(np.repeat(np.arange(patient_count), visit_count))
    patients = pd.DataFrame({"height": rng.normal(size=patient_count), "y": rng.integers(2, size=patient_count)})
    return patient_ids, patients.iloc[patient_ids].reset_index(drop=True).assign(x=rng.normal(size=len(patient_ids)))


def find_shared_keys(split, keys):
    """Return the values of `keys` that occur on both sides of `split`."""
    return set(np.asarray(keys)[split.train]) & set(np.asarray(keys)[split.test])


def join_cautions(cautions):
    return " ".join(f"{caution.lead} {caution.detail} {caution.recommendation}" for caution in cautions)
