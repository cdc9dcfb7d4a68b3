"""`diagnose` from a fresh design, calibration included, on simulated units."""

from functools import partial

import numpy as np

import rerand as rr


def verdict(x, accept, arms=None):
    design = rr.Design(len(x), arms=arms, balance=rr.Mahalanobis(x, accept=accept))
    return rr.diagnose(design, rng=0).verdict


def cases():
    normal = np.random.default_rng(0).normal
    x, households, many = normal(size=(200, 3)), normal(size=(2000, 5)), normal(size=(100, 10))
    states = rr.dataset("states")[["murder", "poverty", "single"]].to_numpy()
    thirds = {"a": 700, "b": 700, "c": 600}
    jobs = {
        "200 units, 3 normal covariates, 1 in 80": (x, 1 / 80),
        "200 units, 3 lognormal covariates, 1 in 80": (np.exp(x), 1 / 80),
        "200 units, 3 powers of a covariate, 1 in 80": (x[:, :1] ** [1, 2, 3], 1 / 80),
        "51 states, 3 covariates, 1 in 100": (states, 0.01, {"control": 26, "treated": 25}),
        "100 units, 10 covariates, 1 in 10,000": (many, 1e-4),
        "2,000 units in 3 arms, 5 covariates, 1 in 100": (households, 0.01, thirds),
    }
    return [(f"diagnose: {name}", partial(verdict, *job)) for name, job in jobs.items()]
