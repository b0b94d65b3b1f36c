"""Bags as coordinates of their kernel mean embeddings: plain means, landmark features, or exact."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kernwise._io.bags import at_most_each, codes_of, in_runs, singletons
from kernwise._io.rows import Block, Rows, Sums, group_sums
from kernwise._kernels.gram import bag_gram, landmark_sums
from kernwise._kernels.landmarks import Landmarks, candidates, pivoted
from kernwise._kernels.marginals import RampMap
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.threads import threaded_blas
from kernwise._saving import saved
from kernwise._types import Array

INNER = {"gaussian": math.inf, "laplace": 0.5, "matern": 1.5}


def weight_sums(block: Block) -> Sums:
    """Return the sum of the weights in each bag, and the sum of their squares."""
    codes, weights = codes_of(block), block.precision
    return np.bincount(codes, weights, block.clusters), np.bincount(
        codes, weights**2, block.clusters
    )


def normalised(block: Block) -> Block:
    """Return the block with weights that sum to one in each bag."""
    return replace(block, weight=block.precision / weight_sums(block)[0][codes_of(block)])


class _Linear(ABC):
    """A map whose coordinates are the mean embedding itself."""

    @abstractmethod
    def points(self, x: Array) -> Array: ...

    def coordinates(self, raw: Array) -> Array:
        return raw

    def influence(self, x: Array, raw: Array, codes: Array) -> Array:
        """Return the influence function of each point x on the coordinates of its bag."""
        return self.points(x) - raw[codes]


@saved("mean map")
@dataclass(frozen=True, eq=False)
class MeanMap(_Linear):
    """The linear kernel: an embedding is the bag's mean, with features kept within two bounds."""

    scale: Array
    low: Array
    high: Array

    def points(self, x: Array) -> Array:
        return x.clip(self.low, self.high) / self.scale

    def sums(self, block: Block) -> Sums:
        return (
            group_sums(
                codes_of(block), self.points(block.x) * block.precision[:, None], block.clusters
            ),
        )

    def finish(self, means: Array) -> Array:
        return means


@saved("landmark map")
@dataclass(frozen=True, eq=False)
class LandmarkMap(_Linear):
    """Kernel values at landmarks are averaged within each bag first, and whitened afterwards."""

    kernel: Stationary
    landmarks: Landmarks

    @staticmethod
    def choose(kernel: Stationary, mixed: Array, rank: int) -> "LandmarkMap":
        """Choose landmarks by pivoted Cholesky. Each prefix of ``mixed`` must be a fair sample."""
        few = mixed[: max(4 * rank, 2000)]
        pool = few[candidates(few / kernel.length_scale, int(1.5 * rank))]
        return LandmarkMap(kernel, pivoted(kernel, pool, 1e-9, rank)[0])

    def points(self, x: Array) -> Array:
        return self.finish(self.kernel.matrix(x, self.landmarks.points))

    def sums(self, block: Block) -> Sums:
        return (landmark_sums(self.kernel, block, self.landmarks.points),)

    def finish(self, means: Array) -> Array:
        return self.landmarks.whiten(means)


@saved("exact map")
@dataclass(frozen=True, eq=False)
class ExactMap(_Linear):
    """Coordinates in the span of the training bags' embeddings."""

    kernel: Stationary
    bags: Block  # the training points, with weights that sum to one in each bag
    turn: Array  # maps inner products with the training bags to coordinates

    @staticmethod
    def of(kernel: Stationary, block: Block) -> tuple["ExactMap", Array]:
        """Build the map from the training bags, and return it with their coordinates."""
        bags = in_runs(normalised(block))[0]
        gram = bag_gram(kernel, bags)
        with threaded_blas(4 * len(gram) ** 3):
            values, vectors = np.linalg.eigh(gram)
        kept = values > 1e-15 * len(values) ** 0.5 * values[-1]
        roots = np.sqrt(values[kept])
        return ExactMap(kernel, bags, vectors[:, kept] / roots), vectors[:, kept] * roots

    def points(self, x: Array) -> Array:
        return self.finish(self.sums(singletons(x))[0])

    def sums(self, block: Block) -> Sums:
        return (bag_gram(self.kernel, self.bags, block).T,)

    def finish(self, means: Array) -> Array:
        return means @ self.turn


FeatureMap = MeanMap | LandmarkMap | ExactMap | RampMap


def _sums(maps: Sequence[FeatureMap], block: Block) -> Sums:
    return tuple(features.sums(block)[0] for features in maps)


def embed(maps: Sequence[FeatureMap], rows: Rows, totals: Array) -> list[Array]:
    """Return the bags' mean embeddings under each map, in one pass over the rows.

    ``totals`` is the sum of the weights in each bag.
    """
    pairs = zip(maps, rows.total(partial(_sums, maps)), strict=True)
    return [features.finish(sums / totals[:, None]) for features, sums in pairs]


class Remainders:
    """The parts of new bags' exact embeddings that lie outside the training span."""

    def __init__(self, kernel: Stationary, block: Block, coordinates: Array) -> None:
        self._kernel, self._coordinates = kernel, coordinates
        self._bags, self._starts = in_runs(normalised(block))

    def _alone(self, k: int) -> Block:
        one = self._bags.take(slice(self._starts[k], self._starts[k + 1]))
        return replace(one, cluster=np.zeros(len(one), np.intp), clusters=1)

    @cached_property
    def squares(self) -> Array:
        norms = np.array(
            [bag_gram(self._kernel, self._alone(k))[0, 0] for k in range(self._bags.clusters)]
        )
        return (norms - (self._coordinates**2).sum(axis=1)).clip(0)

    @cached_property
    def _among(self) -> Array:
        return bag_gram(self._kernel, self._bags) - self._coordinates @ self._coordinates.T

    def against(self, other: "Remainders") -> Array:
        if other is self:
            return self._among
        return (
            bag_gram(self._kernel, self._bags, other._bags)
            - self._coordinates @ other._coordinates.T
        )


class DistanceCheck:
    """Checks a landmark map against the exact distances among a few bags.

    The error in the Gram matrix would understate the error in the distances.
    """

    def __init__(self, kernel: Stationary, sample: Block) -> None:
        mixed = codes_of(sample)[sample.shuffled[:2000]]
        chosen = mixed[np.sort(np.unique(mixed, return_index=True)[1])][:24]
        few = at_most_each(sample.take(np.flatnonzero(np.isin(codes_of(sample), chosen))), 200)
        codes = np.unique(codes_of(few), return_inverse=True)[1]
        self._bags = normalised(replace(few, cluster=codes, clusters=len(chosen)))
        self._exact = _distances(bag_gram(kernel, self._bags))

    def error(self, features: LandmarkMap) -> float:
        """Return the root mean square error in the distances, relative to the exact ones."""
        coordinates = embed([features], self._bags, np.ones(self._bags.clusters))[0]
        gaps = _distances(coordinates @ coordinates.T) - self._exact
        return float(np.linalg.norm(gaps) / (np.linalg.norm(self._exact) + 1e-5))


def _distances(gram: Array) -> Array:
    return np.sqrt((gram.diagonal() + gram.diagonal()[:, None] - 2 * gram).clip(0))
