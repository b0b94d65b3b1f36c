"""Which solver runs, and how large an approximate one must grow."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.limits import DENSE_ROWS, fits_in_memory, memory_budget, require_memory
from kernwise._solvers import dense, grid, nystrom
from kernwise._solvers.contract import System
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.state_space import StateSpaceSolver

EXACT: dict[str, type[dense.DenseSolver | StateSpaceSolver]] = {
    "dense": dense.DenseSolver,
    "state-space": StateSpaceSolver,
}
SMALL = 256  # rows that the dense solver fits sooner than the others compile
_FILTERED = 800  # rows beyond which the grid is faster than the exact filter
# The change from half the rank, in standard errors; the error left is several times smaller.
_CONVERGED = 0.15
_DRAFT_RANK = 192
# Looser limits for a surface that is averaged over many settings, whose answers differ by far more
# than this change.
_AVERAGED_ROWS, _AVERAGED_RANK, _AVERAGED_CHANGE = 500, 1100, 0.4
_WORK = 2.5e10  # rows x rank^2 beyond which the rank stops growing by itself


def dense_fits(rows: Rows, limit: int) -> bool:
    return (
        isinstance(rows, Block)
        and len(rows) <= limit
        and fits_in_memory(dense.MATRICES * len(rows) ** 2)
    )


def _filter_numbers(rows: Rows) -> float:
    return rows.n * (42 + 8 * len(rows.sample.terms))


def filterable(rows: Rows, kernel: Kernel) -> bool:
    in_memory = isinstance(rows, Block) and fits_in_memory(_filter_numbers(rows))
    return in_memory and kernel.markov and not rows.sample.clusters


def no_grid(other: str) -> str:
    return f"No workable grid resolves this fit, so {other} was used."


def too_coarse(rank: int) -> str:
    return (
        f"A grid of rank={rank} is too coarse for this fit, so answers may be off. Leave rank on "
        "'auto'."
    )


def _unsettled(rank: int, moved: float, of_points: bool) -> str:
    """Return the warning that the Nyström rank did not converge.

    For bags the option ``rank`` counts landmark points, so the landmarks here are named as bags.
    """
    size, remedy = f"rank {rank}", "raise rank or use solver='dense'"
    if not of_points:
        size, remedy = f"landmark_bags={rank}", "use solver='exact'"
    return (
        f"Answers had not settled at {size}: they moved by up to {moved:.2g} standard errors from "
        "half as many landmarks. Intervals are widened for what the landmarks miss. For answers "
        f"closer to the exact fit, {remedy}."
    )


@dataclass(frozen=True)
class Plan:
    """A method, with the size of its basis if the user gave one."""

    method: str
    rank: int | None = None
    automatic: bool = False
    draft: bool = False  # a fit that only informs the noise model need not converge in its rank
    most_rank: int = 4096  # the most landmarks that automatic growth may reach
    tolerance: float = _CONVERGED

    @property
    def needs_markov(self) -> bool:
        return self.method == "state-space"

    @property
    def unfinished(self) -> bool:
        """Whether a draft's rank has yet to grow."""
        return self.draft and self.rank is None and self.method == "nystrom"

    def system(
        self, rows: Rows, kernel: Kernel, dependence: Dependence, ridge: float
    ) -> tuple[System, list[str]]:
        """Return a system that is accurate near this ridge, and any warnings for the user."""
        if self.method in EXACT:
            assert isinstance(rows, Block)
            return EXACT[self.method](rows, dependence).system(kernel), []
        grow = {"grid": self._grid, "nystrom": self._nystrom}[self.method]
        return grow(rows, kernel, dependence, ridge)

    def _grid(
        self, rows: Rows, kernel: Kernel, dependence: Dependence, ridge: float
    ) -> tuple[System, list[str]]:
        other = "dense" if dense_fits(rows, DENSE_ROWS) else "nystrom"
        other = "state-space" if filterable(rows, kernel) else other
        most = min(_largest_rank(rows), 2048)
        if other in EXACT and self.automatic:
            most = min(most, max(256, int(rows.n) // 1000))
        cells = grid.cells_needed(rows, cast(Stationary, kernel), ridge)
        cells = max(self.rank - 3, 1) if self.rank else cells
        while self.rank or cells <= most:
            basis = grid.GridBasis(cells)
            system = FeatureSolver(rows, basis, dependence).system(kernel)
            if grid.is_fine_enough(grid.errors(basis, system.factor(ridge))):
                return system, []
            if self.rank:
                return system, [too_coarse(self.rank)]
            cells = cells * 3 // 2
        found, notes = Plan(other).system(rows, kernel, dependence, ridge)
        if not self.automatic:
            notes.append(no_grid(other))
        return found, notes

    def _nystrom(
        self, rows: Rows, kernel: Kernel, dependence: Dependence, ridge: float
    ) -> tuple[System, list[str]]:
        most = min(max(int((_WORK / rows.n) ** 0.5), 768), _largest_rank(rows))
        most = min(most, _DRAFT_RANK if self.draft else self.most_rank)
        rank, system = self.rank or min(_DRAFT_RANK, most), None
        while True:
            basis = nystrom.NystromBasis.choose(rows, kernel, ridge, rank, system)
            if basis.size == self.rank:
                basis = nystrom.or_sampled(basis, rows, ridge)
            system = FeatureSolver(rows, basis, dependence).system(kernel)
            complete = basis.size < rank or basis.size >= rows.n
            moved = 0.0 if complete else nystrom.last_change(system, ridge)
            if moved <= self.tolerance:
                return system, []
            if self.rank or rank >= most:
                return system, [
                    _unsettled(basis.size, moved, isinstance(rows.sample.x, np.ndarray))
                ]
            # Each doubling cuts the change by a factor of two to four.
            doublings = np.clip(np.log(moved / self.tolerance) / np.log(3), 0.75, 5)
            rank = min(int(rank * 2**doublings), most)
            rank = most if 1.3 * rank > most else rank


def _basis_numbers(rows: Rows, rank: int) -> float:
    return 16 * rank**2 + 4 * rank * rows.sample.clusters


def _largest_rank(rows: Rows) -> int:
    clusters, numbers = rows.sample.clusters, memory_budget() / 8 if rows.n > 2e4 else 4e8
    return max(int((np.sqrt(clusters**2 + 4 * numbers) - clusters) / 8), 8)


def plan(
    name: str,
    rank: int | None,
    rows: Rows,
    kernel: Kernel,
    serial: bool,
    given: bool,
    averaged: bool = False,
) -> Plan:
    """Choose a solver, or check the one named. ``given`` says that nothing is left to tune."""
    line = kernel.on_line
    if rank is not None:
        require_memory(
            _basis_numbers(rows, rank), f"rank={rank}", "Lower rank, or leave it on 'auto'."
        )
    if name != "auto":
        _check(name, rank, rows, kernel, line)
        return Plan(name, rank)
    if rank is None and dense_fits(rows, SMALL):
        name = "dense"
    elif rank is None and filterable(rows, kernel) and (given or serial or rows.n <= _FILTERED):
        name = "state-space"
    elif rank is None and averaged and not line and isinstance(rows.sample.x, np.ndarray):
        name = "dense" if dense_fits(rows, _AVERAGED_ROWS) else "nystrom"
        return Plan(name, automatic=True, most_rank=_AVERAGED_RANK, tolerance=_AVERAGED_CHANGE)
    elif rank is None and dense_fits(rows, DENSE_ROWS if given or not line else SMALL):
        name = "dense"
    else:
        name = "grid" if line else "nystrom"
    return Plan(name, rank, automatic=True)


def _check(name: str, rank: int | None, rows: Rows, kernel: Kernel, line: bool) -> None:
    other = f"Use solver='{'grid' if line else 'nystrom'}', or leave solver on 'auto'."
    if name in ("grid", "state-space") and not line:
        raise KernwiseError(f"solver='{name}' takes one input. Use solver='dense' or 'nystrom'.")
    if name in ("grid", "nystrom"):
        return
    if rank is not None:
        raise KernwiseError(
            f"solver='{name}' is exact and has no rank. Leave rank out, or: {other}"
        )
    if not isinstance(rows, Block):
        raise KernwiseError(
            f"solver='{name}' needs all {rows.n:,.0f} rows in memory, and these are streamed. "
            f"{other}"
        )
    if name == "dense":
        require_memory(
            dense.MATRICES * len(rows) ** 2, f"solver='dense' on {len(rows):,} rows", other
        )
        return
    if not kernel.markov:
        raise KernwiseError(
            f"solver='state-space' needs a Matérn kernel with nu = 0.5, 1.5, 2.5 or 3.5. {other}"
        )
    if rows.clusters:
        raise KernwiseError(
            "solver='state-space' cannot take cluster: clusters tie distant rows together, "
            "and the filter sees only neighbours. Use solver='dense' or 'grid'."
        )
    require_memory(_filter_numbers(rows), f"solver='state-space' on {len(rows):,} rows", other)
