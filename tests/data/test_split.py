"""The split of a dataset, with groups and with a supplied model."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import whywhere as ww
from tests.support.grouped_tables import join_cautions, make_patient_visits
from tests.support.tables import make_normal_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_split_rows_attaches_groups_for_predictions_and_test_table(rng):
    person, table = make_patient_visits(rng)
    table = table.assign(site=person, p=rng.random(len(table)))
    prediction_study = ww.Study(table.rename(columns={"site": "patient"}), "y", prediction="p")
    assert len(set(prediction_study.test_rows.groups)) == 120
    disjoint_study = ww.Study(table[person < 80], "y", test=table[person >= 80], group="site")
    assert len(set(disjoint_study.test_rows.groups)) == 40
    assert not disjoint_study.overview.cautions
    overlapping_study = ww.Study(table[:500], "y", test=table[500:], group="site")
    assert "share their site" in join_cautions(overlapping_study.overview.cautions)
    with pytest.raises(ww.InputError, match="no values of 'site'"):
        ww.Study(table[:500], "y", test=table[500:].drop(columns="site"), group="site").validate()


def test_was_seen_detects_training_rows():
    table = make_normal_frame(200).assign(y=np.arange(200) % 2)
    model = RandomForestClassifier(3).fit(table.drop(columns="y"), table["y"])

    def was_seen(data, **options):
        study = ww.Study(data, "y", model=model, **options)
        return study.split.was_seen(study.model.training_row_count)

    assert was_seen(table)
    assert was_seen(table, test=table[:80])
    assert not was_seen(table[:150])
    assert not was_seen(table, held_out=True)


def test_dataset_split_stratifies_mixed_groups(rng):
    ward = np.arange(60).repeat(20)
    table = make_normal_frame(1_200).assign(ward=ward, y=rng.random(1_200) < rng.uniform(0.1, 0.9, 60)[ward])
    test_rates = [
        table["y"].iloc[ww.Study(table, "y", group="ward", seed=seed).split.test].mean() for seed in range(12)
    ]
    assert np.abs(np.array(test_rates) - table["y"].mean()).max() < 0.04
