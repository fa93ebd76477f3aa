from typing import get_args, get_type_hints

import numpy as np
import pytest

from whywhere.scoring.measures import METRICS, REGRESSION_MEASURES, Objective, format_metric, format_metric_values
from whywhere.scoring.tasks import Binary, Multiclass, Regression
from whywhere.settings import Settings

TASKS = {
    "binary": Binary("y", ("a", "b")),
    "multiclass": Multiclass("y", ("a", "b", "c")),
    **{
        name: Regression("y", measure=name, quantile=0.8 if name == "quantile" else None)
        for name in REGRESSION_MEASURES
    },
}


def differentiate(function, margins):
    """Return the central difference of `function` with respect to each column of `margins`."""
    steps = 1e-6 * np.eye(margins.shape[1])
    return [(function(margins + step) - function(margins - step)) / 2e-6 for step in steps]


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_negative_gradient_matches_finite_differences(task):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(40, len(task.column_labels)))
    outcomes = rng.integers(len(task.classes), size=40) if task.classes else rng.exponential(size=40)
    gradient = differentiate(lambda values: task.proper_loss(outcomes, task.from_margins(values)), margins)
    negative_gradient = task.compute_negative_gradient(outcomes, task.from_margins(margins))
    np.testing.assert_allclose(-negative_gradient, np.transpose(gradient), atol=1e-6)


@pytest.mark.parametrize("name", [name for name, task in TASKS.items() if task.predicts_mean])
def test_hessian_matches_finite_differences_at_expected_outcome(name):
    task = TASKS[name]
    margins = np.random.default_rng(0).normal(size=(40, len(task.column_labels)))
    means = task.from_margins(margins).reshape(margins.shape)
    measure = task.loss_function
    derivatives = differentiate(
        lambda values: -measure.compute_negative_gradient(means, task.from_margins(values).reshape(means.shape)),
        margins,
    )
    diagonal = np.column_stack([derivative[:, index] for index, derivative in enumerate(derivatives)])
    np.testing.assert_allclose(measure.compute_hessian(means, means), diagonal, rtol=1e-5)


def test_quantile_hessian_is_density_of_asymmetric_laplace():
    hessian = TASKS["quantile"].compute_hessian(np.array([1.0, -3.0]), np.zeros(2))
    np.testing.assert_allclose(hessian, [[0.8 * 0.2 / 2]] * 2)


def test_every_measure_is_a_setting_and_has_a_metric():
    choices = get_args(get_args(get_type_hints(Settings)["measure"])[0])
    assert set(choices) == {*Binary.measure_names, *REGRESSION_MEASURES}
    assert {measure.metric_key for measure in REGRESSION_MEASURES.values()} <= set(METRICS)


def test_xgboost_parameters_include_power_and_quantile():
    assert Regression("y", measure="tweedie", power=1.2).get_xgboost_parameters() == {
        "objective": "reg:tweedie",
        "eval_metric": "tweedie-nloglik@1.2",
        "tweedie_variance_power": 1.2,
    }
    assert TASKS["quantile"].get_xgboost_parameters()["quantile_alpha"] == 0.8


@pytest.mark.parametrize(
    ("name", "power", "expected", "has_log_link"),
    [
        ("MAE", None, Objective("absolute"), False),
        ("reg:quantileerror", None, Objective("quantile", quantile=0.9), False),
        ("tweedie", "1.3", Objective("tweedie", power=1.3), True),
        ("tweedie", 1, Objective("poisson"), True),
        ("tweedie", 0, Objective("squared"), False),
        ("hinge", None, Objective(), False),
    ],
)
def test_objective_parses_library_name(name, power, expected, has_log_link):
    objective = Objective.from_name(name, quantile=np.float32(0.9), power=power)
    assert (objective, objective.has_log_link) == (expected, has_log_link)


def test_format_metric_distinguishes_losses_from_fractions():
    metrics = {"auc": 0.8123, "rmse": 0.8123, "r2": -0.0002}
    assert [format_metric(key, metrics) for key in (*metrics, "mae")] == ["81.2%", "0.812", "0.0%", "–"]
    assert format_metric_values("rmse", [metrics, {"rmse": 0.8121}]) == ["0.8123", "0.8121"]
