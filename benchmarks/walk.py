"""The walk test at a share of one in a million, on ten simulated covariates."""

from functools import partial

import numpy as np
from scipy.stats import chi2

import rerand as rr


def walk_test(design, allocation, outcome):
    result = rr.randomization_test(design, allocation, outcome, method="walk", rng=1)
    assert result.mixing.well_mixed, "A walk that has not mixed earns no timing."
    return result


def cases():
    """Pairs of a name and a call. The first call of each also runs the design's pilot."""
    for n in 100, 1000:
        rng = np.random.default_rng(n)
        rule = rr.Mahalanobis(rng.normal(size=(n, 10)), threshold=chi2.ppf(1e-6, 10))
        design = rr.Design(n, balance=rule)
        call = partial(walk_test, design, rr.assign(design, rng=1), rng.normal(size=n))
        yield f"Walk test, share 1e-6, n = {n:,}, k = 10", call
