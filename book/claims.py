"""Claims that the essays check, and that the ledger page lists."""

from dataclasses import dataclass
from typing import Literal, get_args

Status = Literal["reproduced", "differs by the draw", "corrected", "answered", "new"]


@dataclass(frozen=True)
class Row:
    """One line of the ledger."""

    claim: str
    stated: str
    computed: str
    status: Status
    note: str


rows: list[Row] = []


def claim(
    text: str,
    *,
    stated: object,
    computed: object,
    holds: object,
    status: Status = "reproduced",
    note: str = "",
) -> None:
    """Record a row of the ledger, or raise `AssertionError` if `holds` is false.

    `stated` is the original essay's figure and `computed` is this run's. `holds` is the condition
    under which the row, with its `status`, is true.
    """
    if status not in get_args(Status):
        raise ValueError(f"The status {status!r} is unknown; use one of {get_args(Status)}.")
    if not holds:
        raise AssertionError(
            f"The ledger row {text!r} ({status}) no longer holds: "
            f"stated {stated}, computed {computed}."
        )
    rows.append(Row(text, str(stated), str(computed), status, note))
