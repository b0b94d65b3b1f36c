"""A sum of terms, and the interactions that it may gain."""

from dataclasses import dataclass
from typing import NamedTuple

from kernwise._terms import curve
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.pairs import Margin
from kernwise._terms.term import Term
from kernwise._types import Array


class Pairing(NamedTuple):
    """The interactions that a sum may gain."""

    margins: tuple[Margin, ...]  # in the order of the user's columns
    # A mask over pairs of margins (i, j): true if i < j, and the two may be paired and no term
    # already holds both.
    allowed: Array
    most: int
    number: int  # the index that the first interaction gets among the user's terms
    predictors: tuple[int, ...]  # the predictors that may gain interactions


@dataclass(frozen=True, eq=False)
class Sum:
    terms: tuple[Term, ...]
    shapes: dict[int, tuple[str, str]]  # by the user's term: its name and monotone direction
    names: tuple[str, ...]  # of the user's terms
    covariates: int = 0
    lone: curve.Curve | None = None  # the same model as one kernel, if it is one plain curve
    pairing: "Pairing | None" = None

    of_points, free_scale = True, True


def as_one_kernel(term: KernelTerm | Sum) -> KernelTerm:
    one = term.lone if isinstance(term, Sum) else term
    assert one is not None
    return one
