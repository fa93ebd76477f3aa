"""Synthetic insurance and loan portfolios whose true rates are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support.tables import make_normal_frame


def compute_claim_rate(policies):
    """Return each policy's true number of claims a year."""
    is_young, is_urban = policies["age"] < 25, policies["area"] == "urban"
    return np.exp(-2.4 + 0.8 * is_young + 0.4 * is_urban + 0.25 * policies["power"] + 0.5 * (is_young & is_urban))


def make_insurance_portfolio(row_count=20_000, seed=0):
    """Return policies with Poisson claim counts and gamma claim costs."""
    rng = np.random.default_rng(seed)
    policies = pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count),
            "power": rng.normal(size=row_count).round(2),
            "area": rng.choice(["rural", "town", "urban"], row_count),
            "years": rng.uniform(0.05, 1, row_count).round(3),
        }
    )
    claims = rng.poisson(compute_claim_rate(policies) * policies["years"])
    return policies.assign(claims=claims, cost=rng.gamma(2 * claims, 600).round(2))


def make_loan_portfolio(row_count=20_000, seed=0):
    """Return loans of which about 2% default, with the true `probability` of that."""
    rng = np.random.default_rng([seed, 1])
    loans = make_normal_frame(row_count, seed=seed)
    probability = expit(-5.1 + 1.4 * loans["x0"] + 0.9 * loans["x1"])
    return loans.assign(probability=probability, default=(rng.random(row_count) < probability).astype(int))
