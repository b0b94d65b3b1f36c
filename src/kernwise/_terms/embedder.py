"""The fitted map from bags to the outer kernel's inputs: their views, concatenated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from kernwise._io.bags import at_most_each, codes_of, in_runs, singletons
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
from kernwise._kernels.shrinkage import Shrinkage, reliabilities, scatter, within_covariance
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._types import Array

_PRIOR_POINTS = 10  # the pooled variance counts as this many of a bag's own points
# Sample points used with an exact map, which compares each with every training point.
_EXACT_POINTS = 2000


def effective_sizes(totals: Array, squares: Array) -> Array:
    """Return Kish's effective sample sizes, from the sums of the weights and of their squares."""
    return (totals**2 / squares).round(9)


@saved("view")
@dataclass(frozen=True, eq=False)
class View:
    """The training bags under one feature map."""

    features: FeatureMap
    raw: Array  # their mean embeddings
    shrinkage: Shrinkage | None = None

    @cached_property
    def coordinates(self) -> Array:
        """The training bags' coordinates, before shrinkage and centring."""
        return self.features.coordinates(self.raw)

    def influence(self, points: Block) -> Array:
        """Return the influence of some training points on their own bags' coordinates."""
        return self.features.influence(points.x, self.raw, codes_of(points))

    def within(self, points: Block, sizes: Array) -> Array:
        return within_covariance(self.influence, points, sizes, self.coordinates.shape[1])

    def shrunk(self, points: Block, sizes: Array, strict: bool = False) -> "View":
        within = self.within(sample_for([self], points), sizes)
        return replace(self, shrinkage=Shrinkage.of(within, self.coordinates, sizes, strict))


def sample_for(views: list[View], points: Block) -> Block:
    """Return as many of some shuffled points as these views can afford to process."""
    exact = any(isinstance(view.features, ExactMap) for view in views)
    return points.take(slice(_EXACT_POINTS)) if exact else points


class MeasuredBags(NamedTuple):
    """New bags, with their points, mean embeddings and effective sizes."""

    points: Block
    raws: list[Array]  # the mean embeddings under each view
    sizes: Array


@saved("embedder")
@dataclass(frozen=True, eq=False)
class Embedder:
    views: tuple[View, ...]
    sizes: Array
    points: Block  # a sample of training points, for the covariance within bags
    centred: bool = True

    @cached_property
    def columns(self) -> list[slice]:
        """The slice of the concatenated coordinates that belongs to each view."""
        ends = np.cumsum([0, *(view.coordinates.shape[1] for view in self.views)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def shrinks(self) -> bool:
        return any(view.shrinkage for view in self.views)

    @cached_property
    def unshrunk(self) -> Array:
        """The training bags' coordinates in all views, before shrinkage and centring."""
        return np.hstack([view.coordinates for view in self.views])

    def coordinates(self, bags: MeasuredBags) -> Array:
        """Return new bags' coordinates in all views, before shrinkage and centring."""
        pairs = zip(self.views, bags.raws, strict=True)
        return np.hstack([view.features.coordinates(raw) for view, raw in pairs])

    def _influence(self, x: Array, raws: list[Array], codes: Array) -> Array:
        pairs = zip(self.views, raws, strict=True)
        return np.hstack([view.features.influence(x, raw, codes) for view, raw in pairs])

    @cached_property
    def within(self) -> Array:
        """The covariance of one point's influence on the coordinates."""
        if len(self.views) == 1:
            return self.views[0].within(self.points, self.sizes)
        raws = [view.raw for view in self.views]
        return scatter(
            lambda points: self._influence(points.x, raws, codes_of(points)),
            self.points,
            self.sizes,
            self.columns[-1].stop,
        )

    def _placed(self, coordinates: Array, sizes: Array, points: Block | None = None) -> Embedded:
        """Shrink and centre bags' coordinates. For new bags, ``points`` holds their points."""
        placed, remainders = coordinates.copy(), {}
        for view, own in zip(self.views, self.columns, strict=True):
            if view.shrinkage:
                placed[:, own] = view.shrinkage.apply(coordinates[:, own], sizes)
            elif points is not None and isinstance(view.features, ExactMap):
                kernel = view.features.kernel
                remainders[own.start] = Remainders(kernel, points, coordinates[:, own])
        placed -= self.unshrunk.mean(axis=0) * self.centred
        return Embedded(placed, sizes, remainders, np.arange(len(sizes)) if remainders else None)

    @cached_property
    def training(self) -> Embedded:
        return self._placed(self.unshrunk, self.sizes)

    def measure(self, points: Block) -> MeasuredBags:
        totals, squares = weight_sums(points)
        raws = embed([view.features for view in self.views], points, totals)
        return MeasuredBags(points, raws, effective_sizes(totals, squares))

    def embed(self, bags: MeasuredBags) -> Embedded:
        return self._placed(self.coordinates(bags), bags.sizes, bags.points)

    def moving(self, bag: MeasuredBags, x: Array) -> Embedded:
        """Embed one bag once for each point of ``x``, with the direction toward that point.

        The direction is that in which the embedding moves as the bag's mass shifts to the point.
        """
        first = np.zeros(len(x), np.intp)
        ends = self.coordinates(bag) + self._influence(x, bag.raws, first)
        toward = self._placed(ends, bag.sizes[first], singletons(x))
        return replace(self.embed(bag)[first], toward=toward)

    def mixed(self, members: Array, x: Array, share: float) -> Embedded:
        """Embed the training bags ``members`` with a ``share`` of their mass moved to a point.

        The result holds all those bags for the first point of ``x``, then for the second, and so
        on.
        """
        ends, coordinates = self.measure(singletons(x)).raws, []
        for view, end in zip(self.views, ends, strict=True):
            raw = (1 - share) * view.raw[members] + share * end[:, None]
            coordinates.append(view.features.coordinates(raw.reshape(-1, raw.shape[2])))
        return self._placed(np.hstack(coordinates), np.tile(self.sizes[members], len(x)))

    def _spread(self, directions: Array) -> Array:
        return np.vecdot(directions @ self.within, directions)

    def pooled_variance(self, gradients: Array, sizes: Array) -> tuple[Array, Array]:
        """Return the variance of f due to a bag's sampling error, from the pooled covariance.

        The second result is the gradient of f with respect to the unshrunk embedding.
        """
        directions, lost = gradients.copy(), np.zeros(len(sizes))
        for view, own in zip(self.views, self.columns, strict=True):
            if view.shrinkage and len(self.views) == 1:
                return view.shrinkage.error(gradients, sizes)
            if view.shrinkage:
                directions[:, own] = view.shrinkage.error(gradients[:, own], sizes)[1]
                lost += view.shrinkage.spread(gradients[:, own] - directions[:, own])
        if self.shrinks:  # what the views lose by shrinkage is much the same in each
            shares, gone = reliabilities(self.sizes), gradients - directions
            gaps = (self.unshrunk - shares @ self.unshrunk) * np.sqrt(shares)[:, None]
            gaps = (
                cast(Array, np.linalg.qr(gaps, mode="r")) if len(gaps) > 2 * gaps.shape[1] else gaps
            )
            together = ((gone @ gaps.T) ** 2).sum(axis=1)
            lost = np.maximum(lost, together - self._spread(gone) * (shares @ (1 / self.sizes)))
        return self._spread(directions) / sizes + lost, directions

    def sampling_variance(self, gradients: Array, bags: MeasuredBags) -> Array:
        """Return ``pooled_variance``, blended with the spread of each bag's own points."""
        variance, directions = self.pooled_variance(gradients, bags.sizes)
        few = normalised(in_runs(at_most_each(bags.points, 100))[0])
        codes, along = codes_of(few), np.empty(len(few))
        for rows in slices(len(few), 4000):
            rates = self._influence(few.x[rows], bags.raws, codes[rows])
            along[rows] = np.vecdot(rates, directions[codes[rows]])
        mean, square = group_sums(
            codes, np.column_stack([along, along**2]) * few.precision[:, None], few.clusters
        ).T
        seen, pooled = effective_sizes(*weight_sums(few)), self._spread(directions)
        prior = _PRIOR_POINTS if self.within.any() else 1e-9
        blend = (prior * pooled + seen * (square - mean**2)) / (prior + seen - 1)
        return (variance + (blend - pooled) / bags.sizes).clip(0)
