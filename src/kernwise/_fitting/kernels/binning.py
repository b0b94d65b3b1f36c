"""One input and many rows: bin means stand in for the rows while a length scale is sought."""

from dataclasses import dataclass

import numpy as np

from kernwise._io.rows import Block
from kernwise._terms.cell_sums import power_sums
from kernwise._types import Array


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin means as weighted rows, and the scatter matrix of R about a line within each bin."""

    means: Block
    scatter: Array
    dof: float  # the degrees of freedom of the scatter

    def restore(self, ridges: Array, logdet: Array, gram: Array) -> tuple[Array, Array]:
        """Turn the bin means' log det C and R' C^-1 R into those of all the rows."""
        return logdet + self.dof * np.log(ridges), gram + self.scatter / ridges[:, None, None]


def is_even(x: Array) -> bool:
    """Whether equal cells over the scaled input share the rows well enough."""
    cells = ((x[:: len(x) // 2000 + 1] + 0.5) * 31.999).astype(np.intp).clip(0)
    return bool(np.bincount(cells).max() <= len(cells) / 5)


def stretch(x: Array, centre: float, reach: float) -> Array:
    """Return the indices of the rows within ``reach`` of ``centre``, sorted by x.

    They show what neighbours share, and are quicker to sort than all the rows.
    """
    near = np.flatnonzero(np.abs(x - centre) < reach)
    return near[np.argsort(x[near])]


def hides_structure(block: Block, bins: Bins) -> bool:
    """Whether neighbours stray from the means together, as under a cycle shorter than a bin."""
    x, centres = block.x[:, 0], bins.means.x[:, 0]
    rows = stretch(x, centres[len(centres) // 2], max(150 / len(x), 0.02))
    left = block.y[rows] - np.interp(x[rows], centres, bins.means.y)
    return bool(left[1:] @ left[:-1] * len(left) ** 0.5 > 3.5 * (left @ left))


def binned(block: Block, count: int) -> Bins:
    """Reduce rows to about ``count`` bins, which follow the quantiles of an uneven design."""
    x, edges = block.x[:, 0], np.linspace(-0.5, 0.5, count + 1)
    where = (x, count)
    if not is_even(x):
        edges = np.union1d(edges[::2], np.quantile(x, np.linspace(0, 1, count // 2 + 1)))
        where = (np.interp(x, edges, np.linspace(-0.5, 0.5, len(edges))), len(edges) - 1)
    design = power_sums(*where, block.weight, 3)
    filled = design[:, 0] > 0
    total, first, second = design[filled].T
    columns = [*block.terms, block.y]
    weighted = [block.weighted(column) for column in columns]
    sums, tilts = np.array([power_sums(*where, w, 2)[filled].T for w in weighted]).swapaxes(0, 1)
    place, means = first / total, sums / total
    # The slope within a bin is left out of the scatter, where it would pass for noise.
    width = second - first * place
    sloped = width > 1e-9 * total
    tilts = (tilts - sums * place)[:, sloped] / np.sqrt(width[sloped])
    scatter = (
        np.array([[a @ b for a in weighted] for b in columns]) - sums @ means.T - tilts @ tilts.T
    )
    values, vectors = np.linalg.eigh(scatter)
    values[values < 1e-13 * np.abs(sums * means).sum(axis=1) @ vectors**2] = 0  # rounding
    centres = edges[:-1][filled] + place * np.diff(edges)[filled]
    rows = Block(centres[:, None], means[:-1], means[-1], total)
    return Bins(rows, vectors * values @ vectors.T, block.n - len(rows) - sloped.sum())
