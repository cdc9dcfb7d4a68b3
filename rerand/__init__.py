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
    "asymptotics": ["AverageEffect", "average_effect"],
    "balance": ["Box", "Limits", "Mahalanobis", "Rule", "Score"],
    "budget": ["TooLarge", "settings"],
    "calibration": ["resolve"],
    "comparison": ["BalanceTable", "balance_table"],
    "datasets": ["dataset"],
    "design": ["Design"],
    "diagnosis": ["Diagnosis"],
    "export": ["export_draws"],
    "families": ["FamilyResult"],
    "fisher": ["randomization_test"],
    "graph": ["expected_degree", "swap_graph"],
    "hunt": ["TooTight"],
    "learned": ["LearnedProbe", "learn_probe"],
    "plan": ["PlanError", "Verification", "load", "verify"],
    "planning": ["SharePlan", "plan_shares"],
    "probes": ["explained_share", "separation", "steps_needed", "two_chains"],
    "reach": ["diagnose"],
    "readings": ["TwoChains"],
    "report": ["methods_paragraph", "write_report"],
    "results": ["RandomizationResult"],
    "sampling": ["Assignments", "admissible_set", "count", "sample"],
    "swapgraph": ["SwapGraph"],
    "swaps": ["SwapWalk", "swap_walk"],
    "sweeps": ["sweep"],
    "tables": ["read_table"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOME)

if TYPE_CHECKING:  # The same names, for type checkers and editors.
    from .allocation import Allocation as Allocation
    from .allocation import assign as assign
    from .asymptotics import AverageEffect as AverageEffect
    from .asymptotics import average_effect as average_effect
    from .balance import Box as Box
    from .balance import Limits as Limits
    from .balance import Mahalanobis as Mahalanobis
    from .balance import Rule as Rule
    from .balance import Score as Score
    from .budget import TooLarge as TooLarge
    from .budget import settings as settings
    from .calibration import resolve as resolve
    from .comparison import BalanceTable as BalanceTable
    from .comparison import balance_table as balance_table
    from .datasets import dataset as dataset
    from .design import Design as Design
    from .diagnosis import Diagnosis as Diagnosis
    from .export import export_draws as export_draws
    from .families import FamilyResult as FamilyResult
    from .fisher import randomization_test as randomization_test
    from .graph import expected_degree as expected_degree
    from .graph import swap_graph as swap_graph
    from .hunt import TooTight as TooTight
    from .learned import LearnedProbe as LearnedProbe
    from .learned import learn_probe as learn_probe
    from .plan import PlanError as PlanError
    from .plan import Verification as Verification
    from .plan import load as load
    from .plan import verify as verify
    from .planning import SharePlan as SharePlan
    from .planning import plan_shares as plan_shares
    from .probes import explained_share as explained_share
    from .probes import separation as separation
    from .probes import steps_needed as steps_needed
    from .probes import two_chains as two_chains
    from .reach import diagnose as diagnose
    from .readings import TwoChains as TwoChains
    from .report import methods_paragraph as methods_paragraph
    from .report import write_report as write_report
    from .results import RandomizationResult as RandomizationResult
    from .sampling import Assignments as Assignments
    from .sampling import admissible_set as admissible_set
    from .sampling import count as count
    from .sampling import sample as sample
    from .swapgraph import SwapGraph as SwapGraph
    from .swaps import SwapWalk as SwapWalk
    from .swaps import swap_walk as swap_walk
    from .sweeps import sweep as sweep
    from .tables import read_table as read_table
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module 'rerand' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"rerand.{_HOME[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
