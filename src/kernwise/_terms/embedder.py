"""A fitted way of turning bags into the outer kernel's points."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernwise._io.bags import at_most_each, codes_of, in_runs
from kernwise._io.rows import Block, group_sums
from kernwise._kernels.embeddings import (
    ExactMap,
    FeatureMap,
    Remainders,
    embed,
    normalised,
    weight_sums,
)
from kernwise._kernels.outer import Embedded
from kernwise._kernels.shrinkage import Shrinkage, within_covariance
from kernwise._runtime.threads import slices
from kernwise._types import Array

_PRIOR_POINTS = 10  # the pooled variance counts as this many of a bag's own points


def effective_sizes(totals: Array, squares: Array) -> Array:
    """Kish's: the number of equally weighted points that would be as precise."""
    return (totals**2 / squares).round(9)


@dataclass(frozen=True, eq=False)
class Embedder:
    features: FeatureMap
    raw: Array  # the training bags' coordinates, before shrinkage and centring
    sizes: Array
    points: Block  # a sample of training points, for the covariance within bags
    shrinkage: Shrinkage | None = None
    centred: bool = True

    @cached_property
    def within(self) -> Array:
        return within_covariance(self.features, self.points, self.raw, self.sizes)

    def shrunk(self, points: Block | None = None) -> "Embedder":
        """``points`` are a larger sample than the one that is kept."""
        within = (
            self.within
            if points is None
            else within_covariance(self.features, points, self.raw, self.sizes)
        )
        return replace(self, shrinkage=Shrinkage.of(within, self.raw, self.sizes))

    def place(self, raw: Array, sizes: Array, block: Block | None = None) -> Embedded:
        """From raw coordinates. ``block`` holds the points of bags that are new."""
        coordinates = self.shrinkage.apply(raw, sizes) if self.shrinkage else raw
        coordinates = coordinates - self.raw.mean(axis=0) * self.centred
        if block is None or self.shrinkage or not isinstance(self.features, ExactMap):
            return Embedded(coordinates, sizes)
        return Embedded(
            coordinates, sizes, Remainders(self.features.kernel, block, raw), np.arange(len(raw))
        )

    @cached_property
    def training(self) -> Embedded:
        return self.place(self.raw, self.sizes)

    def embed(self, block: Block, size: float | None = None) -> Embedded:
        """New bags. With ``size``, they are shrunk as if each were that large."""
        totals, squares = weight_sums(block)
        sizes = effective_sizes(totals, squares) if size is None else np.full(len(totals), size)
        return self.place(embed(self.features, block, totals), sizes, block)

    def pooled_variance(self, gradients: Array, sizes: Array) -> tuple[Array, Array]:
        """Of f from a typical bag's sampling error; and f's gradient in the unshrunk embedding."""
        if self.shrinkage:
            return self.shrinkage.error(gradients, sizes)
        return (gradients @ self.within * gradients).sum(axis=1) / sizes, gradients

    def sampling_variance(self, gradients: Array, sizes: Array, block: Block) -> Array:
        """The same, moved toward the spread of each bag's own points."""
        variance, directions = self.pooled_variance(gradients, sizes)
        few = normalised(in_runs(at_most_each(block, 100))[0])
        codes, along = codes_of(few), np.empty(len(few))
        for rows in slices(len(few), 4000):
            along[rows] = (self.features.points(few.x[rows]) * directions[codes[rows]]).sum(axis=1)
        mean, square = group_sums(
            codes, np.column_stack([along, along**2]) * few.precision[:, None], few.clusters
        ).T
        seen, pooled = (
            effective_sizes(*weight_sums(few)),
            (directions @ self.within * directions).sum(axis=1),
        )
        prior = _PRIOR_POINTS if self.within.any() else 1e-9
        blend = (prior * pooled + seen * (square - mean**2)) / (prior + seen - 1)
        return (variance + (blend - pooled) / sizes).clip(0)
