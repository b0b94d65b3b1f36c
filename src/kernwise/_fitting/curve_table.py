"""The evidence for each of a curve's priors, from the rows' sums over one grid."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import orth

from kernwise._fitting.evidence import Table, amplitude_grid
from kernwise._fitting.leading import Leading
from kernwise._fitting.likelihood import Restricted
from kernwise._kernels.questions import Kernel
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.grid import GridBasis
from kernwise._solvers.profiles import Profiles
from kernwise._terms.curve import Prior
from kernwise._types import Array

FIRST_CELLS = 64
_SMALL = 100  # nodes


@dataclass(frozen=True, eq=False)
class _Root:
    """A prior at a grid's nodes, which depends on no data."""

    kernel: Kernel
    lower: Array
    bend_variance: float  # beyond a straight line


def _root(prior: Prior, basis: GridBasis) -> _Root:
    kernel = prior.kernel
    lower = basis.features(kernel)[1]
    inside = lower[1:-1]
    line = orth(np.column_stack([np.ones(len(inside)), basis.nodes[1:-1]]))
    bends = inside - line @ (line.T @ inside)
    return _Root(kernel, lower, max(float(np.vdot(bends, bends)) / len(bends), 1e-9))


# Each cache holds some tens of megabytes at most.
_small_root, _large_root = lru_cache(1024)(_root), lru_cache(128)(_root)


class CurveTables:
    """Tables on one grid, which share the work on any prior that they have in common."""

    def __init__(self, solver: FeatureSolver, basis: GridBasis, criterion: Restricted) -> None:
        self._solver, self._basis = solver, basis
        self._leading = Leading(Profiles(*solver.whitened, solver.rank), criterion)
        self._evidence: dict[Prior, Array] = {}

    def __call__(self, priors: dict[Prior, float]) -> Table:
        root_of = _small_root if self._basis.size < _SMALL else _large_root
        roots = [root_of(prior, self._basis) for prior in priors]
        variances = np.array([root.bend_variance for root in roots])
        # A fit that needs more cells has more dimensions, which tell amplitudes apart more finely.
        ridges, scores = amplitude_grid(self._solver, variances, self._basis.cells / FIRST_CELLS)
        scores += np.array(list(priors.values()))[:, None]
        if new := {prior: k for k, prior in enumerate(priors) if prior not in self._evidence}:
            places = list(new.values())
            focused = [prior.is_focused(self._basis.spacing) for prior in new]
            lowers = [roots[k].lower for k in places]
            found = self._leading(lowers, ridges[places], scores[places], focused)
            self._evidence.update(zip(new, found, strict=True))
        scores += np.array([self._evidence[prior] for prior in priors])
        return Table([root.kernel for root in roots], ridges, scores)
