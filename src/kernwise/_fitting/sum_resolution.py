"""Whether a sum's bases are fine enough for its fit, and finer ones where they are not."""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._fitting import lack_of_fit
from kernwise._fitting.sum_state import State
from kernwise._terms.patches import Patches, spread_nodes
from kernwise._terms.splines import Splines
from kernwise._terms.sum import Summand
from kernwise._types import Array

_MOST_CELLS, _MOST_NODES, _MOST_EACH = 2048, 1600, 128  # the last, for each of many levels
_DETAILED = 8  # degrees of freedom, below which a short length scale is only its prior
_FINE = 256  # cells, from which two for each degree of freedom will do


@dataclass(frozen=True, eq=False)
class HeldFit:
    """The fit at the settings held."""

    state: State
    dimensions: Array
    residuals: Array  # whitened

    @staticmethod
    def of(state: State) -> "HeldFit":
        sample = state.solver.rows.sample
        residuals = sample.y - state.mixture([state.held]).fitted()(sample)
        working = state.design.support is not None
        white = lack_of_fit.whitened(sample, state.solver.dependence, residuals, working)
        return HeldFit(state, state.equations(state.roots)[0].dimensions, white)

    def is_crowded(self, k: int) -> bool:
        """Whether a piece uses much of its basis, or has detail as fine as its cells."""
        summand = self.state.summands[k]
        basis, each = summand.piece.basis, self.dimensions[k] / summand.piece.levels
        if isinstance(basis, Patches):
            return len(self.state.basis.data) > len(basis.nodes) and each > len(basis.nodes) / 3
        if not isinstance(basis, Splines):
            return False
        if not basis.spacing and basis.cells * summand.priors.finest >= 1:
            return False  # each value has a cell of its own
        prior = self.state.held[k][0]
        zoom = prior.focus.zoom(basis.spacing) if prior.focus else 1.0
        sharp = prior.length / zoom < 2 / basis.cells and each > _DETAILED
        return bool(sharp or each > basis.cells / (3 if basis.cells < _FINE else 2))

    def hides_detail(self, k: int) -> bool:
        """Rows with one x count as one: what only they share is no part of a curve."""
        piece, x = self.state.summands[k].piece, self.state.solver.rows.sample.x
        mine: Array | slice = slice(None)
        basis = piece.basis
        if piece.times and piece.times.level is not None:
            mine = x[:, piece.times.column] == piece.times.level
        elif piece.times or piece.levels > 1:
            return False
        if not isinstance(basis, Splines):
            return False
        places, each = basis.along(x[:, basis.column][mine]).round(12), self.residuals[mine]
        if np.mean(np.diff(np.sort(places), append=np.inf) == 0) > 1e-5:
            places, codes = np.unique(places, return_inverse=True)
            each = np.bincount(codes, each) / np.sqrt(np.bincount(codes))
        places = basis.spacing(places) if basis.spacing else places
        rare = self.state.design.support is not None
        return 2 * basis.cells < len(places) and lack_of_fit.hides_detail(
            places, each, basis.cells, rare
        )


def _finer(summand: Summand, data: Array) -> Summand | None:
    basis, levels = summand.piece.basis, summand.piece.levels
    if isinstance(basis, Splines):
        most = min(max(_MOST_CELLS // levels, _MOST_EACH), 2 * len(data))
        return summand.on(basis.refined()) if 2 * basis.cells <= most else None
    assert isinstance(basis, Patches)
    if 2 * len(basis.nodes) > max(_MOST_NODES // levels, _MOST_EACH):
        return None
    nodes = spread_nodes(basis.along(data), 2 * len(basis.nodes), basis.cyclic)
    return summand.on(replace(basis, nodes=nodes)) if len(nodes) > len(basis.nodes) else None


def refined(state: State, wanted: list[int]) -> tuple[State | None, list[int]]:
    """With finer bases for some pieces, if any can have one; and those that cannot."""
    finer = {k: _finer(state.summands[k], state.basis.data) for k in wanted}
    stuck, solver = [k for k in wanted if finer[k] is None], state.solver
    if len(stuck) == len(wanted):
        return None, stuck
    summands = [finer.get(k) or summand for k, summand in enumerate(state.summands)]
    return State.of(summands, state.held, solver.rows, solver.dependence, state.design), stuck
