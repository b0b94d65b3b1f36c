"""Which solver runs, and how large an approximate one must grow."""

from dataclasses import dataclass

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import MARKOV, Stationary
from kernwise._runtime.limits import fits_in_memory, memory_budget, require_memory
from kernwise._solvers import dense, grid, nystrom
from kernwise._solvers.contract import System
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.state_space import StateSpaceSolver

SOLVERS = ("auto", "dense", "state-space", "grid", "nystrom")
SMALL = 256  # rows that the dense solver fits sooner than the others compile
DENSE = 5_000
_FILTERED = 800  # rows beyond which the grid is faster than the exact filter
_SETTLED = 0.15  # the change from half the rank; what is left is several times smaller
_DRAFT_RANK = 192
_WORK = 2.5e10  # rows x rank^2 beyond which the rank stops growing by itself


def is_markov(kernel: Kernel) -> bool:
    return isinstance(kernel, Stationary) and len(kernel.length_scale) == 1 and kernel.nu in MARKOV


def _dense_fits(rows: Rows, limit: int) -> bool:
    return (
        isinstance(rows, Block)
        and len(rows) <= limit
        and fits_in_memory(dense.MATRICES * len(rows) ** 2)
    )


def _filter_numbers(rows: Rows) -> float:
    return rows.n * (40 + 8 * len(rows.sample.terms))


def _filterable(rows: Rows, kernel: Kernel) -> bool:
    in_memory = isinstance(rows, Block) and fits_in_memory(_filter_numbers(rows))
    return in_memory and is_markov(kernel) and not rows.sample.clusters


@dataclass(frozen=True)
class Plan:
    """A solver's name, with the size of its basis if the user gave one."""

    name: str
    rank: int | None = None
    automatic: bool = False
    draft: bool = False  # a fit that only informs the noise model need not settle

    def system(
        self, rows: Rows, kernel: Kernel, dependence: Dependence, ridge: float
    ) -> tuple[System, list[str]]:
        """A system that is accurate near this ridge, and what the user should know about it."""
        if self.name == "grid":
            assert isinstance(kernel, Stationary)
            return self._grid(rows, kernel, dependence, ridge)
        if self.name == "nystrom":
            return self._nystrom(rows, kernel, dependence, ridge)
        assert isinstance(rows, Block)
        solver = dense.DenseSolver(rows) if self.name == "dense" else StateSpaceSolver(rows)
        return solver.system(kernel, dependence), []

    def _grid(
        self, rows: Rows, kernel: Stationary, dependence: Dependence, ridge: float
    ) -> tuple[System, list[str]]:
        exact = (
            "state-space"
            if _filterable(rows, kernel)
            else "dense"
            if _dense_fits(rows, DENSE)
            else ""
        )
        most = min(_largest_rank(rows), 2048)
        if exact and self.automatic:
            most = min(most, max(256, int(rows.n) // 1000))
        cells = max(self.rank - 3, 1) if self.rank else grid.cells_needed(rows, kernel, ridge)
        while self.rank or cells <= most:
            system = FeatureSolver("grid", rows, grid.GridBasis(cells)).system(kernel, dependence)
            if grid.is_fine_enough(system, ridge):
                return system, []
            if self.rank:
                return system, [
                    f"A grid of rank={self.rank} is too coarse for this fit, so answers may be "
                    "off. Leave rank on 'auto'."
                ]
            cells = cells * 3 // 2
        other, notes = Plan(exact or "nystrom").system(rows, kernel, dependence, ridge)
        fallback = f"No workable grid resolves this fit, so {other.solver.name} was used."
        return other, notes + [fallback] * (not self.automatic)

    def _nystrom(
        self, rows: Rows, kernel: Kernel, dependence: Dependence, ridge: float
    ) -> tuple[System, list[str]]:
        most = min(max(int((_WORK / rows.n) ** 0.5), 768), 4096, _largest_rank(rows))
        most = min(most, _DRAFT_RANK) if self.draft else most
        rank, system = self.rank or min(_DRAFT_RANK, most), None
        while True:
            basis = nystrom.NystromBasis.choose(rows, kernel, ridge, rank, system)
            system = FeatureSolver("nystrom", rows, basis).system(kernel, dependence)
            complete = basis.size < rank or basis.size >= rows.n
            moved = 0.0 if complete else nystrom.unsettled(system, ridge)
            if moved <= _SETTLED:
                return system, []
            if self.rank or rank >= most:
                return system, [
                    f"Answers had not settled at rank {rank}: they moved by up to {moved:.2g} "
                    "standard "
                    "errors from half that rank. Intervals are widened for what the landmarks "
                    "miss. "
                    "For answers closer to the exact fit, raise rank."
                ]
            # Each doubling cuts the change by a factor of two to four.
            rank = min(rank * 2 ** int(np.clip(np.log(moved / _SETTLED) / np.log(3), 1, 5)), most)
            rank = most if 2 * rank > most else rank


def _basis_numbers(rows: Rows, rank: int) -> float:
    return 16 * rank**2 + 4 * rank * rows.sample.clusters


def _largest_rank(rows: Rows) -> int:
    clusters, numbers = rows.sample.clusters, memory_budget() / 8 if rows.n > 2e4 else 4e8
    return max(int((np.sqrt(clusters**2 + 4 * numbers) - clusters) / 8), 8)


def plan(
    name: str, rank: int | None, rows: Rows, kernel: Kernel, serial: bool, given: bool
) -> Plan:
    """Choose a solver, or check the one named. ``given`` says that nothing is left to tune."""
    line = isinstance(kernel, Stationary) and len(kernel.length_scale) == 1
    if rank is not None:
        require_memory(
            _basis_numbers(rows, rank), f"rank={rank}", "Lower rank, or leave it on 'auto'."
        )
    if name != "auto":
        _check(name, rank, rows, kernel, line)
        return Plan(name, rank)
    if rank is None and _dense_fits(rows, SMALL):
        name = "dense"
    elif rank is None and _filterable(rows, kernel) and (given or serial or rows.n <= _FILTERED):
        name = "state-space"
    elif rank is None and _dense_fits(rows, DENSE if given or not line else SMALL):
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
    if not is_markov(kernel):
        raise KernwiseError(
            f"solver='state-space' needs a Matérn kernel with nu = 0.5, 1.5, 2.5 or 3.5. {other}"
        )
    if rows.clusters:
        raise KernwiseError(
            "solver='state-space' cannot take cluster: clusters tie distant rows together, "
            "and the filter sees only neighbours. Use solver='dense' or 'grid'."
        )
    require_memory(_filter_numbers(rows), f"solver='state-space' on {len(rows):,} rows", other)
