"""Inference of column roles: identifiers, groups and times."""

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.grouped_tables import find_shared_keys, join_cautions, make_patient_visits
from tests.support.tables import make_normal_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_assign_roles_keeps_day_numbers_and_ranks_but_drops_counters(rng):
    table = make_normal_frame(300).assign(y=rng.normal(size=300))
    feature_columns = {
        "date": 45_292 + np.arange(300),
        "week_no": np.arange(300),
        "sales_rank": rng.permutation(300) + 1,
        "seeding": (table["y"] + rng.normal(size=300)).rank(),
    }
    roles = ww.Study(table.assign(**feature_columns, n=np.arange(300), ticket=rng.permutation(300)), "y").dataset.roles
    assert set(roles.dropped) == {"n", "ticket"}
    assert roles.time_columns == roles.nonstationary_columns == ("date", "week_no")


def test_time_columns_exclude_birth_dates_and_durations(rng):
    days = pd.Timestamp("1980") + pd.to_timedelta(rng.integers(9_000, size=200), "D")
    table = make_normal_frame(200).assign(
        birth_date=days, time=rng.integers(90, size=200), year_built=days.year, seen=days
    )
    assert ww.Study(table, "x0").dataset.roles.time_columns == ("seen",)


@pytest.mark.parametrize(
    ("name", "template", "options"),
    [
        ("patient_id", "{}", {}),
        ("Subject", "{}", {}),
        ("contact", "p{}@example.org", {}),
        ("ref", "R-{:04}", {}),
        ("tag", "{}", {}),
        ("who", "{}", {"id": "who"}),
        ("customerID", "{}", {"drop": "customerID"}),
    ],
)
def test_repeated_identifier_groups_split_and_is_dropped(rng, name, template, options):
    person, table = make_patient_visits(rng)
    study = ww.Study(table.assign(**{name: [template.format(item) for item in person]}), "y", **options)
    roles = study.dataset.roles
    assert (roles.group, roles.features) == (name, ("height", "x"))
    assert name in roles.nonstationary_columns
    assert not find_shared_keys(study.split, person)
    assert not study.overview.leaks
    assert f"same {name}" in join_cautions(study.overview.cautions)


def test_unnamed_group_keeps_random_labels_at_chance_auc(rng):
    person, table = make_patient_visits(rng, patient_count=300)
    study = ww.Study(table, "y")
    assert not find_shared_keys(study.split, person)
    assert "height" in study.dataset.roles.features
    assert study.performance.metrics["auc"] == pytest.approx(0.5, abs=0.15)


def test_keep_and_time_override_inferred_group(rng):
    person, table = make_patient_visits(rng)
    table = table.assign(user_id=person, y=rng.integers(2, size=len(table)), height=table["x"] ** 2)
    roles = ww.Study(table, "y", keep="user_id").dataset.roles
    assert roles.group is None
    assert "user_id" in roles.features
    assert ww.Study(table, "y", time="x").dataset.roles.group is None


@pytest.mark.parametrize("seed", range(5))
def test_assign_roles_infers_no_group_from_ordinary_repeats(seed):
    rng, rows = np.random.default_rng(seed), 1_500
    age, town = np.sort(rng.integers(18, 70, rows)), rng.integers(80, size=rows)
    table = pd.DataFrame(
        {
            "age": age,
            "age_squared": age**2,
            "store_id": rng.integers(8, size=rows),
            "zip_code": 10_000 + town,
            "latitude": rng.normal(size=80)[town],
            "subject": rng.choice(["maths", "art", "music", "law", "latin", "greek", "drama"], rows),
            "customer_type": rng.integers(3, size=rows),
            "years": rng.integers(1, 60, rows) / 4,
            "refund": np.where(rng.random(rows) < 0.8, 0, rng.integers(500, size=rows)),
        }
    )
    for y in (age > 40, rng.random(rows) < 0.02, table["refund"] * rng.normal(size=rows)):
        assert ww.Study(table.assign(y=y), "y", weight="years").dataset.roles.group is None


def test_dataset_ignores_open_end_date_as_time():
    ends = pd.date_range("2020", periods=100).strftime("%Y-%m-%d").where(np.arange(100) % 3 > 0, "9999-12-31")
    assert ww.Study(make_normal_frame(100).assign(valid_to=ends), "x0").dataset.roles.time_columns == ()


def test_dataset_detects_alphabetic_group_id(rng):
    group_codes, names = rng.integers(80, size=400), ["".join(rng.choice(list("abcdefgh"), 7)) for _ in range(80)]
    table = make_normal_frame(400).assign(kunde=np.array(names)[group_codes], y=rng.integers(2, size=80)[group_codes])
    roles = ww.Study(table, "y").dataset.roles
    assert roles.group == "kunde"
    assert "kunde" not in roles.features
