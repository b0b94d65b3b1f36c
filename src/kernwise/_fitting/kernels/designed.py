"""What a surface may do between the runs of a designed experiment, where no evidence reaches.

A few settings of each input cannot tell a parabola from a bell, nor two settings a line from a
parabola. So the fit's error gains a smooth surface that is zero at every run. It comes from a
kernel that would bend as much as the runs do.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from kernwise._io.rows import inverse_root
from kernwise._kernels.shapes import Expansions, WithShapes
from kernwise._kernels.stationary import Stationary
from kernwise._posterior.posterior import Between, Posterior
from kernwise._terms.surface import usual_length
from kernwise._types import Array

_RUNS = 500  # distinct ones, beyond which they leave next to nothing unseen


def _beyond(values: Array, columns: Array) -> Array:
    basis = orth(columns)
    return values - basis @ (basis.T @ values)


def allowing_between_runs(posterior: Posterior, covariates: int) -> Posterior:
    sample, slopes = posterior.mixture.rows.sample, posterior.mixture.slopes
    runs, codes = np.unique(sample.x, axis=0, return_inverse=True)
    if (count := len(runs)) > _RUNS:
        return posterior
    own = slice(len(slopes) - covariates, None)
    y = sample.y - slopes[own] @ sample.terms[own]
    heights = np.bincount(codes, sample.weighted(y)) / np.bincount(codes, sample.precision)
    kernel = Stationary(math.inf, np.full(runs.shape[1], usual_length(runs.shape[1])))
    # Where curvature is not seen for every input, the slopes are all that shows its likely size.
    plane = np.column_stack([np.ones(count), runs])
    curved = np.linalg.matrix_rank(np.column_stack([plane, runs**2])) > 2 * runs.shape[1]
    matrix, free = kernel.matrix(runs, runs), plane if curved else plane[:, :1]
    variance = np.sum(_beyond(heights, free) ** 2) / np.trace(_beyond(matrix, free))
    seen = Expansions(kernel, runs, inverse_root(matrix + 1e-9 * np.eye(count)))
    pinned = WithShapes(kernel, seen, -1.0)
    return replace(posterior, between=Between(pinned, float(variance), not curved))
