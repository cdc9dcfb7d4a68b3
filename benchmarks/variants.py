"""Other designs, rules and statistics beside the plain case of the same size."""

from functools import partial

import numpy as np
import pandas as pd

import rerand as rr
from benchmarks.timing import best, rounded

HEADER = "Variant", "Hunt, n = 100", "Hunt, n = 1,000", "Test, n = 100", "Test, n = 1,000"
X = [f"x{j}" for j in range(10)]
PLAIN = rr.Mahalanobis(X, accept=1e-3)
DESIGNS = {
    "Four blocks": {"blocks": "quarter"},
    "Blocks of 20": {"blocks": "twenty"},
    "Blocks of 5, with leftovers": {"blocks": "five"},
    "Pairs": {"blocks": "pair"},
    "Clusters": {"clusters": "cluster"},
    "Arms of 10% and 90%": {"arms": {0: 0.9, 1: 0.1}},
    "Arms of 30% and 70%": {"arms": {0: 0.7, 1: 0.3}},
    "Three arms": {"arms": dict.fromkeys(range(3), 1 / 3)},
    "Bernoulli": {"scheme": "bernoulli"},
}
RULES = {
    "Box": rr.Box(X, accept=1e-3),
    "Score, l1": rr.Score(X, "l1", accept=1e-3),
    "Two tiers": rr.Mahalanobis(X[:4], accept=0.01) & rr.Mahalanobis(X[4:], accept=0.1),
}
TESTS = {
    "Studentised": {"statistic": "studentized"},
    "Ranks": {"statistic": "rank"},
    "Ratio": {"statistic": "ratio", "denominator": "visits"},
    "F": {"statistic": "f"},
    "Adjusted for 3 columns": {"adjust": X[:3]},
}


def units(n):
    rng, row = np.random.default_rng(n), np.arange(n)
    table = pd.DataFrame(rng.normal(size=(n, 11)), columns=[*X, "y"])
    table = table.assign(quarter=row * 4 // n, twenty=row // 20, five=row // 5, pair=row // 2)
    return table.assign(cluster=rng.integers(n // 2, size=n), visits=1 + rng.poisson(3, n))


def hunt(n, balance=PLAIN, **options):
    design = rr.Design(units(n), balance=balance, **options)
    return best(partial(rr.sample, design, 1000, rng=0), 0.4)


def tester(n, design=None, **options):
    design = rr.Design(units(n), **(design or {}))
    pair = {"compare": (0, 1)} if len(design.arms) > 2 else {}
    return partial(
        rr.randomization_test,
        design,
        rr.assign(design, rng=0),
        "y",
        method="hunt",
        rng=0,
        **pair,
        **options,
    )


def rows():
    def ratios(measure, plain, most=3):
        each = [measure(n) / plain[n] for n in plain]
        return [f"{rounded(ratio)}×" + " **missed**" * (ratio > most) for ratio in each]

    hunts = {n: hunt(n) for n in (100, 1000)}
    tests = {n: best(tester(n), 0.4) for n in (100, 1000)}
    for name, d in DESIGNS.items():
        yield (
            name,
            *ratios(partial(hunt, **d), hunts),
            *ratios(lambda n, d=d: best(tester(n, d), 0.4), tests),
        )
    for name, rule in RULES.items():
        yield name, *ratios(partial(hunt, balance=rule), hunts), "", ""
    for name, options in TESTS.items():
        yield name, "", "", *ratios(lambda n, o=options: best(tester(n, **o), 0.4), tests)

    def with_interval(n):
        run = tester(n)
        return best(lambda: run().confidence_interval(), 0.4)

    yield "The p-value and its interval (target 2×)", "", "", *ratios(with_interval, tests, 2)
