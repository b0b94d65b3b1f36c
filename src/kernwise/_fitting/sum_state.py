"""A sum part of the way through tuning: each piece's setting, and the evidence given the others."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design.design import Design
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.mixture import Mixture
from kernwise._io.rows import Block, Rows
from kernwise._runtime.limits import require_memory
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.profiles import Profiles
from kernwise._solvers.sum_equations import Elimination, Equations
from kernwise._solvers.sum_solver import SumSolver
from kernwise._terms.piece import Piece
from kernwise._terms.piece_priors import RandomPriors
from kernwise._terms.sum import Summand
from kernwise._terms.sum_basis import SumBasis, SumKernel
from kernwise._types import Array

# A prior with its log amplitude; a random piece's parameters; or None, where all is free.
Held = Any
FLAT = 1e5  # a free coefficient's prior standard deviation, in standard errors
_WORTH_ELIMINATING = 150  # coefficients, of more than a few levels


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


def basis_of(pieces: tuple[Piece, ...], sample: Block, data: Array) -> SumBasis:
    """The group with the most coefficients is eliminated."""
    sizes: dict[int, int] = {}
    for piece in pieces:
        if piece.group is not None and piece.levels > 5:
            sizes[piece.group] = sizes.get(piece.group, 0) + piece.size
    worthy = [k for k in sizes if sizes[k] > _WORTH_ELIMINATING and _within_levels(sample, k)]
    basis = SumBasis(pieces, data, max(worthy, key=sizes.__getitem__, default=None))
    shared = basis.size - basis.levels * basis.width + len(sample.terms)
    require_memory(
        3 * basis.size * (shared + basis.width) + 12 * shared**2,
        f"A model with {basis.size:,} coefficients, {shared:,} of them dense,",
        "Only one grouping column is eliminated, and only if each cluster or series lies within "
        "one of its levels. Merge the levels of the others, or drop pool=False.",
    )
    return basis


class State:
    def __init__(
        self, summands: list[Summand], held: list[Held], solver: SumSolver, design: Design
    ) -> None:
        self.summands, self.held, self.solver, self.design = summands, held, solver, design
        self.basis, rows = solver.basis, solver.rows
        self._flat = FLAT / math.sqrt(rows.n * float(rows.sample.precision.mean()))
        self.roots = [self.root(k, setting) for k, setting in enumerate(held)]
        self._local: tuple[Elimination, Array] | None = None
        self._evidence: float | None = None
        self.unpenalised = self._unpenalised()
        criterion = Restricted.of(rows, design)
        self.criterion = replace(criterion, dof=max(rows.n - self.unpenalised, 1))

    @staticmethod
    def of(
        summands: list[Summand],
        held: list[Held],
        rows: Rows,
        dependence: Dependence,
        design: Design,
        basis: SumBasis | None = None,
    ) -> "State":
        if basis is None:
            data = rows.x if isinstance(rows, Block) else rows.sample.x
            basis = basis_of(tuple(each.piece for each in summands), rows.sample, data)
            solver = SumSolver(rows, basis, dependence)
            basis = basis.knowing(solver.means)
            summands = [replace(s, piece=p) for s, p in zip(summands, basis.pieces, strict=True)]
            return State(summands, list(held), replace(solver, basis=basis), design)
        return State(summands, list(held), SumSolver(rows, basis, dependence), design)

    def under(self, design: Design) -> "State":
        """A copy that is tuned apart."""
        return State(self.summands, list(self.held), self.solver, design)

    def _unpenalised(self) -> int:
        """The rank of the free coefficients and the linear terms."""
        roots = [self.root(k, None) for k in range(len(self.held))]
        equations, reduced = self.equations(roots)
        linear = np.arange(equations.count, len(reduced) - 1)
        scale = 1 / np.sqrt(self.solver.gram.rest.diagonal()[linear])
        left = np.linalg.eigvalsh(equations.given(reduced, linear) * scale * scale[:, None])
        return round(equations.dimensions.sum()) + int(np.count_nonzero(left > 1e-7))

    def centred(self, k: int, columns: Array) -> Array:
        """With mean zero over the data, unless they are a constant, or random."""
        basis = self.summands[k].piece.basis
        if isinstance(self.summands[k].priors, RandomPriors) or not basis.columns:
            return columns
        varied = np.abs(columns - basis.constant[:, None]).max(axis=0, initial=0) > 1e-9
        return columns - np.outer(basis.constant, self.basis.mean(k) @ columns * varied)

    def flat(self, k: int, columns: Array) -> Array:
        """As a root so large that its prior tells nothing."""
        return self.centred(k, columns) * self._flat

    def root(self, k: int, setting: Held, whole: bool = False) -> Array:
        """The free columns, and then the prior's."""
        summand = self.summands[k]
        if setting is None:
            return self.flat(k, summand.free)
        if isinstance(summand.priors, RandomPriors):
            return summand.priors.root(setting)
        matrix, variance = summand.priors.root(setting[0], summand.piece.basis, whole)
        scaled = self.centred(k, matrix) * (math.exp(setting[1]) / math.sqrt(variance))
        return np.hstack([self.root(k, None), scaled])

    def kernel(self, settings: list[Held]) -> SumKernel:
        roots = tuple(self.root(k, setting, True) for k, setting in enumerate(settings))
        return SumKernel(self.basis, roots, tuple(each.free.shape[1] for each in self.summands))

    def mixture(self, settings: list[list[Held]]) -> Mixture:
        """With equal shares."""
        kernels: list[Any] = [self.kernel(each) for each in settings]
        shares = np.full(len(kernels), 1 / len(kernels))
        return Mixture.of(self.solver, [(kernel, 1.0) for kernel in kernels], shares)

    def hold(self, k: int, setting: Held) -> None:
        if setting == self.held[k]:
            return
        self.held[k], self.roots[k], self._evidence = setting, self.root(k, setting), None
        self._local = None if self.basis.is_local(k) else self._local

    def equations(self, roots: list[Array]) -> tuple[Equations, Array]:
        """With the Gram matrix that the local levels leave."""
        usual = all(roots[k] is self.roots[k] for k in self.basis.locals)
        found = self._local if usual else None
        if found is None:
            local = Elimination(self.basis, self.solver.gram, roots, 1.0)
            found = local, local.reduced()
            self._local = found if usual else self._local
        return Equations(*found, roots), found[1]

    def _profiles(self, roots: list[Array], places: Array) -> Profiles:
        equations, reduced = self.equations(roots)
        columns = np.append(places - equations.start, np.arange(equations.count, len(reduced)))
        gram, linear = equations.given(reduced, columns), np.arange(len(places), len(columns) - 1)
        # Where free coefficients span a linear term, rounding is all that is left of it.
        gram[linear, linear] += 1e-11 * self.solver.gram.rest.diagonal()[columns[linear]]
        return Profiles(gram, equations.logdet, len(places))

    def evidence(self, changed: dict[int, Array] | None = None) -> float:
        """With some roots changed."""
        if not changed and self._evidence is not None:
            return self._evidence
        roots = [(changed or {}).get(k, root) for k, root in enumerate(self.roots)]
        found = self._profiles(roots, np.empty(0, int))
        score = float(self.criterion.score(np.array(found.logdet), np.array(found.squares)))
        self._evidence = self._evidence if changed else score
        return score

    def conditional(self, k: int, changed: dict[int, Array]) -> Profiles:
        """The sums of a shared piece's basis, given the linear terms and every root."""
        roots = [changed.get(j, root) for j, root in enumerate(self.roots)]
        return self._profiles(roots, self.basis.places[k].ravel())

    def centring(self, k: int) -> Callable[[Array], Array]:
        """From a root to the centred one of all the piece's levels."""
        levels = self.summands[k].piece.levels
        if levels == 1 and self.summands[k].piece.times is None:
            return lambda root: root  # the intercept takes up its mean
        return lambda root: np.kron(np.eye(levels), self.centred(k, root))
