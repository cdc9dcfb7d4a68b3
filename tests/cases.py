"""Small designs of every kind, each built twice: by the package and by the twin."""

from functools import cache

import numpy as np
import pandas as pd
import twin

import rerand as rr

# Units, arms, and a block and a cluster label for each unit.
SHAPES = {
    "complete": (10, (5, 5), None, None),
    "unequal": (11, (8, 3), None, None),
    "odd": (9, (0.5, 0.5), None, None),
    "leftover": (10, (0.75, 0.25), None, None),
    "bernoulli": (8, (0.5, 0.5), None, None),
    "bernoulli, unequal": (8, (0.7, 0.3), None, None),
    "pairs": (16, (8, 8), "abcdefghhgfedcba", None),
    "blocks": (12, (6, 6), "aababbabbbcc", None),
    "odd blocks": (11, (0.5, 0.5), "abcabcabcaa", None),
    "clusters": (17, (4, 5), None, "abcdefghiaabcciii"),
    "blocks and clusters": (16, (5, 5), "aaaabbbbbbaabbbb", "abcdefghijaaefjj"),
    "bernoulli clusters": (12, (0.6, 0.4), None, "abcdefgaabgg"),
    "three arms": (8, (2, 3, 3), None, None),
    "three arms, leftover": (7, (1 / 3, 1 / 3, 1 / 3), None, None),
    "three arms in blocks": (9, (3, 3, 3), "aaabbbbbb", None),
    "three arms, bernoulli": (6, (0.4, 0.3, 0.3), None, None),
}
RULES = {
    "none": lambda m, c: [],
    "mahalanobis": lambda m, c: [m.Mahalanobis(c("x", "skewed"), accept=0.3)],
    "threshold": lambda m, c: [m.Mahalanobis(c("x", "site", "double"), threshold=4.5)],
    "ridge": lambda m, c: [m.Mahalanobis(c("x", "skewed"), accept=0.4, ridge=0.5)],
    "box": lambda m, c: [m.Box(c("x", "site"), accept=0.35)],
    "orthonormal": lambda m, c: [m.Box(c("x", "skewed"), tolerance=1.2, orthonormal=True)],
    "l1": lambda m, c: [m.Score(c("x", "site"), "l1", weights=[2, 1], accept=0.3)],
    "l2 and limits": lambda m, c: [
        m.Score(c("skewed", "whole"), accept=0.6),
        m.Limits([(*c("whole"), 2), (*c("site"), 2)] if m is twin else {"whole": 2, "site": 2}),
    ],
}


def units(shape):
    n, _, blocks, clusters = SHAPES[shape]
    rng = np.random.default_rng(n)
    table = pd.DataFrame({"id": rng.permutation(n), "x": rng.normal(size=n)})
    table["skewed"], table["whole"] = rng.lognormal(size=n), rng.integers(5, size=n)
    table["site"], table["double"] = rng.permutation(np.resize(list("pqr"), n)), 2 * table.x + 1
    return table.assign(block=list(blocks or "a" * n), cluster=list(clusters or range(n)))


@cache
def both(shape, rule):
    """The package's design and the twin's."""
    (n, arms, blocks, clusters), table = SHAPES[shape], units(shape)
    balance = None
    for term in RULES[rule](rr, lambda *names: list(names)):
        balance = term if balance is None else balance & term
    ours = rr.Design(
        table,
        id="id",
        arms=dict(enumerate(arms)),
        blocks=blocks and "block",
        clusters=clusters and "cluster",
        balance=balance,
        scheme="bernoulli" if "bernoulli" in shape else "complete",
    )
    rules = RULES[rule](twin, lambda *names: [table[name].tolist() for name in names])
    options = {"blocks": blocks, "clusters": clusters, "bernoulli": "bernoulli" in shape}
    return ours, twin.Design(n, arms, rules=rules, **options)
