"""Whether a new bag is unlike every training bag, in any view of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kernwise._kernels.embeddings import MeanMap
from kernwise._kernels.marginals import RampMap
from kernwise._runtime.threads import slices
from kernwise._terms.embedder import Embedder, MeasuredBags
from kernwise._types import Array

_PROBES = 300  # training bags whose nearest neighbours are found
# The allowed distance is _GAPS times the widest gap between neighbours, plus _ERRORS sampling
# errors.
_GAPS, _ERRORS = 1.5, 2.0


class _Aspect(NamedTuple):
    column: int | None  # the column of the points that it concerns, if only one
    coordinates: slice
    gap: float  # the furthest that an ordinary bag may be from its nearest neighbour
    noise: float  # the root mean square influence of a point


@dataclass(frozen=True, eq=False)
class Novelty:
    embedder: Embedder

    def _parts(self) -> Iterator[tuple[int | None, slice]]:
        for view, own in zip(self.embedder.views, self.embedder.columns, strict=True):
            if isinstance(view.features, MeanMap):
                yield from ((k - own.start, slice(k, k + 1)) for k in range(own.start, own.stop))
            else:
                yield view.features.column if isinstance(view.features, RampMap) else None, own

    @cached_property
    def _aspects(self) -> list[_Aspect]:
        aspects, within = [], self.embedder.within.diagonal()
        for column, own in self._parts():
            training = self.embedder.unshrunk[:, own]
            spreads = np.linalg.norm(training - np.median(training, axis=0), axis=1)
            outermost = training[np.argsort(-spreads)[:_PROBES]]
            widest = np.partition(cdist(outermost, training), 1, axis=1)[:, 1].max()
            gap = max(_GAPS * widest, float(np.sqrt(training.var(axis=0).sum())), 1e-6)
            aspects.append(_Aspect(column, own, gap, float(within[own].sum()) ** 0.5))
        return aspects

    def unlike(self, bags: MeasuredBags) -> tuple[Array, list[int]]:
        """Return a mask of the novel bags, and the points' columns in which that shows."""
        new, training = self.embedder.coordinates(bags), self.embedder.unshrunk
        found, columns = np.zeros(len(new), bool), []
        for column, own, gap, noise in self._aspects:
            tiles = slices(len(new), 4_000_000 // len(training))
            nearest = np.concatenate([_nearest(new[rows, own], training[:, own]) for rows in tiles])
            far = nearest > gap + _ERRORS * noise / np.sqrt(bags.sizes)
            found |= far
            columns += [column] if far.any() and column is not None else []
        return found, columns


def _nearest(new: Array, training: Array) -> Array:
    new, training = new - training.mean(axis=0), training - training.mean(axis=0)
    squares = (np.vecdot(training, training) - 2 * new @ training.T).min(axis=1)
    return np.sqrt((squares + np.vecdot(new, new)).clip(0))
