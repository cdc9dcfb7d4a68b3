"""Rerandomised experiments and Fisher's randomisation test.

Describe an experiment with `Design`, draw its assignment with `assign`, and analyse it with
`randomization_test`. `diagnose` says whether a walk by swaps reaches every admissible assignment.
"""

__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Each name is imported on first use, so that `import rerand` and `rerand --help` are immediate.
_PUBLIC = {
    "allocation": ["Allocation", "assign"],
    "balance": ["Box", "Limits", "Mahalanobis", "Rule", "Score"],
    "budget": ["TooLarge", "settings"],
    "calibration": ["resolve"],
    "datasets": ["dataset"],
    "design": ["Design"],
    "families": ["FamilyResult"],
    "fisher": ["randomization_test"],
    "results": ["RandomizationResult"],
    "asymptotics": ["average_effect"],
    "planning": ["plan_shares"],
    "graph": ["SwapGraph", "expected_degree", "swap_graph"],
    "hunt": ["TooTight"],
    "plan": ["load", "verify"],
    "probes": ["two_chains"],
    "reach": ["Diagnosis", "diagnose"],
    "sampling": ["Assignments", "admissible_set", "count", "sample"],
    "sweeps": ["sweep"],
    "swaps": ["swap_walk"],
    "tables": ["read_table"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOME)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module 'rerand' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"rerand.{_HOME[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
