"""The GLM families. statsmodels fits the reported coefficients, and scikit-learn the faster ridge fits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.directions import notes
from whywhere.directions.collinearity import find_unidentified_columns
from whywhere.scoring.links import Link
from whywhere.scoring.logistic import make_logistic_regression
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import BoolArray, FloatArray
from whywhere.warning_filters import suppress_data_warnings

NEGLIGIBLE_PENALTY = 1e-9
WEAK_PENALTY = 0.25  # keeps the coefficients of separating terms finite
MIN_INFORMATIVE_RESIDUAL = 1e-5  # a row with a smaller residual no longer constrains the coefficients


@dataclass(frozen=True)
class Family(ABC):
    """A `matrix` has no intercept column, `coefficients` start with the intercept, and `weights` have a mean of 1."""

    power: float  # of the Tweedie variance function
    link: ClassVar[Link]
    margin_bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # keep predictions finite and above zero

    @abstractmethod
    def distribution(self) -> Any:
        """Return the statsmodels family."""

    @abstractmethod
    def get_covariance_arguments(self, weights: FloatArray) -> dict[str, str]:
        """Return the arguments of statsmodels' `fit` that give valid standard errors."""

    @abstractmethod
    def diagnose_terms(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, coefficients: FloatArray
    ) -> NDArray[np.str_]:
        """Return, for each term, a note if its unpenalized coefficient or standard error is not finite, else ""."""

    @abstractmethod
    def fit_ridge(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, penalty: float, tolerance: float = 1e-8
    ) -> FloatArray:
        """Return the coefficients under the L2 `penalty`."""

    def count_events(self, y: FloatArray) -> float:
        """Count the rows that inform the fit, as in the events-per-variable rule."""
        return len(y)

    def compute_outcome_scale(self, y: FloatArray) -> float:
        """Return the size of a large change in the prediction."""
        return float(y.std())

    def apply_inverse_link(self, margins: FloatArray) -> FloatArray:
        return self.link.to_predictions(margins.clip(*self.margin_bounds))

    def fit(self, y: pd.Series, terms: pd.DataFrame, weights: FloatArray) -> Any:
        """Return the statsmodels result. `terms` includes the intercept."""
        from statsmodels.genmod.generalized_linear_model import GLM

        return GLM(y, terms, self.distribution(), var_weights=weights).fit(**self.get_covariance_arguments(weights))

    def compute_log_likelihood(self, deviance: float, weights: FloatArray) -> float:
        """Return the log-likelihood of a fit with this `deviance`; for counts and amounts, up to a constant."""
        return -deviance / 2

    def fit_univariate(self, matrix: FloatArray, y: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the slopes of a regression on the terms of one feature."""
        penalty = WEAK_PENALTY if self.find_separating_terms(matrix, y).any() else NEGLIGIBLE_PENALTY
        return self.fit_ridge(matrix, y, weights, penalty)[1:]

    def find_separating_terms(self, matrix: FloatArray, y: FloatArray) -> BoolArray:
        """Return a mask of the terms that have no finite coefficient, even in a univariate fit."""
        return np.zeros(matrix.shape[1], dtype=bool)


class Gaussian(Family):
    link = Link.IDENTITY

    def distribution(self) -> Any:
        from statsmodels.genmod import families

        return families.Gaussian()

    def get_covariance_arguments(self, weights: FloatArray) -> dict[str, str]:
        return {"cov_type": "HC3"}

    def fit(self, y: pd.Series, terms: pd.DataFrame, weights: FloatArray) -> Any:
        """Fit by WLS. statsmodels' GLM computes only HC0 errors, which are too small for rare levels."""
        from statsmodels.regression.linear_model import WLS

        return WLS(y, terms, weights).fit(**self.get_covariance_arguments(weights))

    def fit_ridge(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, penalty: float, tolerance: float = 1e-8
    ) -> FloatArray:
        from sklearn import config_context
        from sklearn.linear_model import Ridge

        if not matrix.shape[1]:
            return np.array([np.average(y, weights=weights)])
        with suppress_data_warnings, config_context(assume_finite=True, skip_parameter_validation=True):
            model = Ridge(penalty).fit(matrix, y, weights)
        return np.append(model.intercept_, model.coef_)

    def diagnose_terms(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, coefficients: FloatArray
    ) -> NDArray[np.str_]:
        """Flag the terms that depend on a row of leverage 1, which leaves no residual for a robust standard error."""
        centred = matrix - matrix.mean(axis=0)
        leverage = 1 / len(y) + (centred @ np.linalg.inv(centred.T @ centred) * centred).sum(axis=1)
        return np.where(find_unidentified_columns(matrix, leverage < 1 - 1e-8), notes.SINGLE_ROW, "")

    def compute_log_likelihood(self, deviance: float, weights: FloatArray) -> float:
        variance = max(deviance / len(weights), 1e-300)
        return float(np.log(weights).sum() - len(weights) * (np.log(2 * np.pi * variance) + 1)) / 2


class Tweedie(Family):
    """Counts (`power` 1, which is Poisson) and amounts."""

    link = Link.LOG
    margin_bounds = (-50, 50)

    def distribution(self) -> Any:
        from statsmodels.genmod import families

        return families.Poisson() if self.power == 1 else families.Tweedie(var_power=self.power)

    def get_covariance_arguments(self, weights: FloatArray) -> dict[str, str]:
        return {"scale": "X2"}  # estimate the dispersion, as counts may be overdispersed

    def fit_ridge(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, penalty: float, tolerance: float = 1e-8
    ) -> FloatArray:
        from sklearn.linear_model import TweedieRegressor

        mean = np.average(y, weights=weights)
        if not (matrix.shape[1] and mean):
            return np.append(np.log(mean or 1e-9), np.zeros(matrix.shape[1]))
        dispersion = float(np.square(y / mean - 1) @ weights / len(y))
        with suppress_data_warnings:
            model = TweedieRegressor(
                power=self.power,
                link="log",
                alpha=penalty * dispersion / len(y),
                solver="newton-cholesky",
                tol=tolerance,
            ).fit(matrix, y / mean, sample_weight=weights)
        return np.append(model.intercept_ + np.log(mean), model.coef_)

    def diagnose_terms(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, coefficients: FloatArray
    ) -> NDArray[np.str_]:
        return np.where(self.find_separating_terms(matrix, y), notes.NO_EVENTS, "")

    def find_separating_terms(self, matrix: FloatArray, y: FloatArray) -> BoolArray:
        """Return a mask of the terms that the rows with `y` > 0 do not identify, such as a level with no such row."""
        return find_unidentified_columns(matrix, y > 0)

    def count_events(self, y: FloatArray) -> float:
        return max(1.0, float(np.count_nonzero(y)))

    def compute_outcome_scale(self, y: FloatArray) -> float:
        return float(min(y.std(), y.mean()))  # for rare events, most of the variance is noise


class Binomial(Family):
    link = Link.LOGIT
    margin_bounds = (-700, np.inf)

    def distribution(self) -> Any:
        from statsmodels.genmod import families

        class Logit(families.links.Logit):  # type: ignore[misc]
            def deriv2(self, probabilities: FloatArray) -> Any:
                epsilon = np.finfo(np.float64).eps  # one fitted probability of 1 would make every robust error NaN
                return super().deriv2(np.clip(probabilities, epsilon, 1 - epsilon))

        return families.Binomial(Logit())

    def get_covariance_arguments(self, weights: FloatArray) -> dict[str, str]:
        return {"cov_type": "HC0"} if np.ptp(weights) else {}  # the weights are not frequency weights

    def fit_ridge(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, penalty: float, tolerance: float = 1e-8
    ) -> FloatArray:
        from sklearn import config_context

        if not (matrix.shape[1] and np.ptp(y)):  # a fold may lack a rare class
            return np.append(np.log((weights @ y + 0.05) / (weights @ (1 - y) + 0.05)), np.zeros(matrix.shape[1]))
        with suppress_data_warnings, config_context(assume_finite=True, skip_parameter_validation=True):
            model = make_logistic_regression(penalty, solver="newton-cholesky", tol=tolerance).fit(
                matrix, y == 1, weights
            )
        return np.append(model.intercept_, model.coef_)

    def diagnose_terms(
        self, matrix: FloatArray, y: FloatArray, weights: FloatArray, coefficients: FloatArray
    ) -> NDArray[np.str_]:
        """Flag the terms that take part in complete or quasi-complete separation."""
        separates_alone = self.find_separating_terms(matrix, y)
        if separates_alone.any():
            matrix = matrix[:, ~separates_alone]
            coefficients = self.fit_ridge(matrix, y, weights, NEGLIGIBLE_PENALTY)
        residuals = abs(y - self.apply_inverse_link(coefficients[0] + matrix @ coefficients[1:]))
        # With no residual of 0.5 or more, every row is classified correctly, and the separation is complete.
        is_informative = (residuals > MIN_INFORMATIVE_RESIDUAL) & (residuals.max() >= 0.5)
        separates_jointly = np.zeros_like(separates_alone)
        separates_jointly[~separates_alone] = find_unidentified_columns(matrix, is_informative)
        return np.select([separates_alone, separates_jointly], [notes.SEPARATES_ALONE, notes.SEPARATES_JOINTLY], "")

    def find_separating_terms(self, matrix: FloatArray, y: FloatArray) -> BoolArray:
        """Return a mask of the terms on which the ranges of the two classes overlap in at most one value."""
        positives, negatives = matrix[y == 1], matrix[y == 0]
        is_above = positives.min(axis=0, initial=np.inf) >= negatives.max(axis=0, initial=-np.inf)
        return is_above | (positives.max(axis=0, initial=-np.inf) <= negatives.min(axis=0, initial=np.inf))

    def count_events(self, y: FloatArray) -> float:
        return max(1.0, min(y.sum(), len(y) - y.sum()))

    def compute_outcome_scale(self, y: FloatArray) -> float:
        return float(2 * y.var())


def get_family(task: Task) -> Family:
    """Return the family for the link and variance power of the task's measure; least squares for any other link."""
    families: dict[Link, type[Family]] = {Link.LOGIT: Binomial, Link.LOG: Tweedie}
    return families.get(task.link, Gaussian)(task.power)
