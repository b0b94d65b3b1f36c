"""A sum part of the way through tuning: each term's setting, and its equations under those."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernwise._design.design import Design
from kernwise._fitting.likelihood import Restricted, log_amplitudes
from kernwise._io.rows import Block, Rows
from kernwise._posterior.mixture import Mixture
from kernwise._runtime.limits import require_memory
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.running_system import RunningSystem
from kernwise._solvers.sum_solver import SumSolver
from kernwise._terms.piece import Piece
from kernwise._terms.prior import Weights
from kernwise._terms.shared_amplitudes import SharedAmplitudes
from kernwise._terms.sum import Sum
from kernwise._terms.sum_basis import SumBasis
from kernwise._terms.sum_kernel import SumKernel
from kernwise._terms.table import Setting
from kernwise._terms.term import Term
from kernwise._types import Array

FLAT = 1e5  # a free coefficient's prior standard deviation, in standard errors
SEEN = 0.02  # the information in a column of a root, over its prior's, below which it is cut
# A group of over five levels is eliminated if it has more coefficients than this.
_WORTH_ELIMINATING = 40
_FEW_CURVES = 4
_OF_ROWS = {"unpenalised", "own_sums", "_fullest", "_strengths"}  # caches that no setting changes


def silent(setting: Setting) -> Setting:
    """Return the setting with a negligible amplitude, which switches its term off."""
    return Setting(setting.shape, -30.0)


def _within_levels(sample: Block, column: int) -> bool:
    """Whether rows with dependent noise always share their level."""
    codes = sample.x[:, column]
    if sample.clock is not None:
        return bool((np.diff(codes)[sample.gaps < np.inf] == 0).all())
    if sample.cluster is None:
        return True
    first = np.zeros(sample.clusters)
    first[sample.cluster] = codes
    return bool((first[sample.cluster] == codes).all())


def _basis_of(pieces: tuple[Piece, ...], sample: Block, data: Block) -> SumBasis:
    """Build the sum's basis. The eligible group with most coefficients becomes the local one."""
    sizes: dict[int, int] = {}
    for piece in pieces:
        if piece.group is not None and piece.levels > 5:
            sizes[piece.group] = sizes.get(piece.group, 0) + piece.size
    worthy = [k for k in sizes if sizes[k] > _WORTH_ELIMINATING and _within_levels(sample, k)]
    local = max(worthy, key=sizes.__getitem__, default=None)
    basis = SumBasis(pieces, data.x, local, masses=data.mass)
    shared = basis.size - basis.levels * basis.width + len(sample.terms)
    require_memory(
        3 * basis.size * (shared + basis.width) + 12 * shared**2,
        f"A model with {basis.size:,} coefficients, {shared:,} of them dense,",
        "Only one grouping column is eliminated, and only if each cluster or series lies within "
        "one of its levels. Merge the levels of the others, or drop pool=False.",
    )
    return basis


def bound(
    model: Sum, rows: Rows, dependence: Dependence, before: SumSolver | None = None
) -> tuple[Sum, SumSolver]:
    """Return the model with its terms centred over these rows, and a solver for it.

    The sums of an earlier solver, ``before``, are reused if they hold all that is needed.
    """
    data = rows if isinstance(rows, Block) else rows.sample
    basis = _basis_of(tuple(term.piece for term in model.terms), rows.sample, data)
    solver = SumSolver(rows, basis, dependence, name="grid" if model.lone else "sum")
    if before and before.rows is rows and before.dependence == dependence:
        solver.summed = before.gram_of(basis)
    if model.lone:  # its root has no constant, and nothing else is free
        return model, solver
    basis = basis.knowing(solver.means)
    flat = FLAT / math.sqrt(rows.n * float(rows.sample.precision.mean()))
    terms = tuple(
        Term(
            piece,
            term.free,
            term.prior,
            basis.mean(k) if term.is_centred else None,
            flat,
            one_of_many=term.one_of_many,
        )
        for k, (term, piece) in enumerate(zip(model.terms, basis.pieces, strict=True))
    )
    return replace(model, terms=terms), replace(solver, basis=basis)


class Doubt(NamedTuple):
    """A term that was added, and that some settings of the average do without."""

    term: int
    rival: int  # the term that fits its part in those settings
    settings: list[Setting]  # the rival's setting in each of those


@dataclass(eq=False)
class State:
    model: Sum
    solver: SumSolver
    design: Design
    settings: list[Setting]
    weights: dict[int, Weights] = field(default_factory=dict)  # from each term's last weighing
    # By term: how many columns of its root the rows determine.
    resolved: dict[int, int] = field(default_factory=dict)
    exhausted: frozenset[int] = frozenset()  # terms whose last refinement gained no evidence
    added: int = 0  # how many of the last terms joined by their evidence
    doubts: tuple[Doubt, ...] = ()
    amplitudes: SharedAmplitudes | None = None  # the learnt prior of the terms in ``many``
    thorough: bool = False  # whether the weights come from the whole of each prior
    _strengths: dict[tuple[int, Any], Array] = field(default_factory=dict, init=False)

    @staticmethod
    def start(model: Sum, rows: Rows, design: Design, dependence: Dependence) -> "State":
        """Build the first state.

        Terms that are one of many start faint, so that the first to be weighed meets all of the
        noise. Many curves also start fainter, which keeps the first equations small.
        """
        state = State(*bound(model, rows, dependence), design, [t.prior.start for t in model.terms])
        curves = [k for k, term in enumerate(state.terms) if term.prior.flexible]
        for k in curves if len(curves) > _FEW_CURVES else ():
            state.settings[k] = Setting(
                state.settings[k].shape, math.log(_FEW_CURVES / len(curves))
            )
        for k in (many := state.many):
            state.settings[k] = state.settings[k]._replace(log_amplitude=-math.log(len(many)))
        state.amplitudes = SharedAmplitudes.start(log_amplitudes(rows), len(many)) if many else None
        return state

    def moved(self, **changes: Any) -> "State":
        """Return a copy, with these changes, that can be tuned without affecting this state."""
        copies = {name: copy(getattr(self, name)) for name in ("settings", "weights", "resolved")}
        found = replace(self, **copies | changes)
        if not changes:  # the equations are the same, and costly
            vars(found).update({name: vars(self)[name] for name in vars(self).keys() & _OF_ROWS})
            vars(found).update({"system": self.system.copy()} if "system" in vars(self) else {})
        return found

    def rebound(self, rows: Rows, terms: Sequence[Term], dependence: Dependence) -> "State":
        """Return a state with the same settings on other bases, or on rows with other x."""
        model = replace(self.model, terms=tuple(terms))
        model, solver = bound(model, rows, dependence, self.solver)
        return self.moved(model=model, solver=solver)

    def rearranged(self, entries: Sequence[int | Term]) -> "State":
        """Return a state with these terms: existing ones by index, and new ones switched off."""
        terms = [self.terms[own] if isinstance(own, int) else own for own in entries]
        places = {own: k for k, own in enumerate(entries) if isinstance(own, int)}
        found = self.rebound(self.solver.rows, terms, self.solver.dependence)
        found.settings = [
            self.settings[own] if isinstance(own, int) else silent(own.prior.start)
            for own in entries
        ]
        found.weights = {places[k]: own for k, own in self.weights.items() if k in places}
        found.resolved = {places[k]: own for k, own in self.resolved.items() if k in places}
        found.exhausted = frozenset(places[k] for k in self.exhausted if k in places)
        return found

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.model.terms

    @property
    def tuned(self) -> list[int]:
        return [k for k, term in enumerate(self.terms) if term.prior.tuned]

    @property
    def many(self) -> list[int]:
        return [k for k, term in enumerate(self.terms) if term.one_of_many]

    @cached_property
    def system(self) -> RunningSystem:
        tuned = [self.seen_root(k, setting) for k, setting in enumerate(self.settings)]
        fixed = [term.fixed_root for term in self.terms]
        return RunningSystem(self.solver.basis, self.solver.gram, fixed, tuned)

    @cached_property
    def unpenalised(self) -> int:
        """The rank of the free coefficients and the linear terms."""
        return self.system.free_rank()

    @cached_property
    def criterion(self) -> Restricted:
        return Restricted.of(self.solver.rows, self.design, self.unpenalised)

    @cached_property
    def own_sums(self) -> list[Array]:
        """Each term's own block of the Gram matrix: (levels, size, size)."""
        gram, found = self.solver.gram, []
        for k, places in enumerate(self.solver.basis.places):
            if self.solver.basis.is_local(k):
                own = slice(places[0, 0], places[0, -1] + 1)
                found.append(gram.blocks[:, own, own])
            elif len(places) == 1:
                own = slice(places[0, 0] - len(gram.cross), places[0, -1] + 1 - len(gram.cross))
                found.append(gram.rest[None, own, own].copy())
            else:
                rows = places - len(gram.cross)
                found.append(gram.rest[rows[:, :, None], rows[:, None]])
        return found

    @cached_property
    def _fullest(self) -> list[Array]:
        """For each term, a Gershgorin upper bound on the Gram matrix of any of its levels."""
        return [
            sums[0] if len(sums) == 1 else np.diag(np.abs(sums).sum(axis=2).max(axis=0))
            for sums in self.own_sums
        ]

    def rank(self, k: int, setting: Setting) -> int | None:
        """Return how many leading columns of term k's root the rows inform, or None to keep all."""
        term = self.terms[k]
        if not term.prior.flexible:
            return None
        root = term.prior.root(setting.shape, term.piece.basis)
        if (key := (k, setting.shape)) not in self._strengths:
            self._strengths[key] = np.vecdot(root.rows @ self._fullest[k], root.rows)
        least = SEEN * math.exp(-2 * setting.log_amplitude) / term.piece.levels**0.5
        seen = np.flatnonzero(self._strengths[key] > least)
        return root.whole_ties(int(seen[-1]) + 1 if len(seen) else 1)

    def seen_root(self, k: int, setting: Setting) -> Array:
        return self.terms[k].tuned_root(setting, slice(self.rank(k, setting)))

    def choose(self, k: int, setting: Setting) -> None:
        if setting != self.settings[k]:
            self.settings[k] = setting
            if "system" in vars(self):
                self.system.change(k, self.seen_root(k, setting))

    def evidence(self) -> float:
        """The log restricted likelihood of the present settings."""
        return float(self.criterion.score(*map(np.array, self.system.pieces())))

    def kernel(self, settings: Sequence[Setting], whole: bool = False) -> SumKernel:
        """Build the sum's kernel at these settings.

        Roots are truncated only in an average, and not if ``whole`` or a shape constraint needs
        them.
        """
        cut = self.design.averaged and not (whole or self.model.shapes)
        ranks = tuple(self.rank(k, setting) if cut else None for k, setting in enumerate(settings))
        return SumKernel(self.solver.basis, self.terms, tuple(settings), ranks)

    def mixture(self, drawn: Sequence[Sequence[Setting]]) -> Mixture:
        """Return the mixture of equally likely draws, each with a setting for every term."""
        return Mixture.drawn(self.solver, map(tuple, drawn), lambda own: (self.kernel(own), 1.0))
