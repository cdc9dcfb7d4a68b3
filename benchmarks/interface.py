"""Every public function and command, at a usual size and at ten times that."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rerand as rr
from benchmarks import reach
from benchmarks.timing import best, span

SIZES = 200, 2000, 20_000
HEADER = "Call", *(f"n = {n:,}" for n in SIZES)
X = list("abcde")


def calls(n, folder):
    """Five covariates and one assignment in a hundred, where the call takes a rule."""
    units = pd.DataFrame(np.random.default_rng(n).normal(size=(n, 7)), columns=[*X, "y", "w"])
    file, plan = folder / "units.csv", folder / "plan.json"
    units.assign(id=range(n)).to_csv(file, index=False)
    units = rr.read_table(file, text=["id"])
    make = partial(rr.Design, units, id="id", balance=rr.Mahalanobis(X, accept=0.01))
    design = rr.resolve(make())
    allocation, draws = rr.assign(design, rng=0), rr.sample(design, 100, rng=0)
    allocation.save(plan)
    test = partial(rr.randomization_test, design, allocation, rng=0)
    result = test("y")

    def command(*words):
        words = [Path(sys.executable).with_name("rerand"), *words]
        return partial(subprocess.run, words, check=True, capture_output=True, cwd=folder)

    rule = "--id", "id", "--balance", ",".join(X), "--accept", "0.01", "--seed", "0"
    return {
        "read_table": partial(rr.read_table, file, text=["id"]),
        "Design": make,
        "Design, resolve": lambda: rr.resolve(make()),
        "plan_shares": partial(rr.plan_shares, design, "y", shares=(0.1, 0.01), rng=0),
        "assign": partial(rr.assign, design, rng=0),
        "sample(1000)": partial(rr.sample, design, 1000, rng=0),
        "balance_table": partial(rr.balance_table, design, allocation),
        "save": partial(allocation.save, plan, overwrite=True),
        "load": partial(rr.load, plan),
        "verify": partial(rr.verify, plan),
        "export_draws(100)": partial(rr.export_draws, draws, folder / "d.csv", overwrite=True),
        "randomization_test": partial(test, "y"),
        "randomization_test, two outcomes": partial(test, ["y", "w"]),
        "randomization_test, rank interval": lambda: test(
            "y", statistic="rank"
        ).confidence_interval(),
        "randomization_test, studentized interval": lambda: test(
            "y", statistic="studentized"
        ).confidence_interval(),
        "plot": lambda: result.plot().to_dict(),
        "average_effect": partial(rr.average_effect, design, allocation, "y"),
        "diagnose": partial(rr.diagnose, design, rng=0),
        "expected_degree": partial(rr.expected_degree, design),
        "swap_walk(20000)": partial(rr.swap_walk, design, 20_000, rng=0),
        "two_chains": partial(rr.two_chains, design, ["y", "w"], rng=0),
        "learn_probe": partial(rr.learn_probe, design, rng=0),
        "explained_share": partial(rr.explained_share, design, ["y", "w"]),
        "rerand assign": command("assign", file, *rule, "--overwrite"),
        "rerand diagnose": command("diagnose", plan),
        "rerand verify": command("verify", plan, file),
        "rerand test": command("test", plan, file, "--outcome", "y"),
        "rerand report": command("report", plan, "--overwrite"),
        "rerand draws": command("draws", plan, "--layout", "ri2", "--draws", "100", "--overwrite"),
    }


def rows():
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(tempfile.mkdtemp(dir=root)) for _ in SIZES]
        each = [calls(n, folder) for n, folder in zip(SIZES, folders, strict=True)]
        for name in each[0]:
            yield f"`{name}`", *(span(best(sized[name], 0.2)) for sized in each)


def other_rows():
    """Calls that enumerate, and so have sizes of their own; and harder diagnoses."""
    for n in 16, 24:
        x = np.random.default_rng(n).normal(size=(n, 3))
        make = partial(rr.Design, n, balance=rr.Mahalanobis(x, accept=0.02))
        for call in rr.count, rr.admissible_set, rr.swap_graph, rr.diagnose:
            seconds = best(lambda call=call, make=make: call(make()), 0.2)
            yield f"`{call.__name__}`: {n} units, 3 covariates, 1 in 50", span(seconds)
    yield (
        "`sweep`: 100 trials each of 14 and 20 units",
        span(best(partial(rr.sweep, [14, 20], rng=0))),
    )
    for name, call in reach.cases():
        yield name.replace("diagnose", "`diagnose`"), span(best(call, 0.2))
    with tempfile.TemporaryDirectory() as folder:
        demo = [Path(sys.executable).with_name("rerand"), "demo", "--overwrite"]
        yield (
            "`rerand demo`",
            span(best(partial(subprocess.run, demo, check=True, capture_output=True, cwd=folder))),
        )
