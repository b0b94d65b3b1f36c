"""Chooses the views of the bags: feature maps, averaged over each bag. Labels play no part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kernwise._design.bag_design import BagDesign
from kernwise._errors import KernwiseError
from kernwise._io.rows import Block, Rows
from kernwise._kernels.embeddings import (
    INNER,
    DistanceCheck,
    ExactMap,
    FeatureMap,
    LandmarkMap,
    MeanMap,
    embed,
    weight_sums,
)
from kernwise._kernels.marginals import OrderMap, RampMap, knots_for
from kernwise._kernels.outer import Embedded
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.limits import MARGINALS, require_memory
from kernwise._terms.embedder import Embedder, View, effective_sizes, sample_for
from kernwise._types import Array

# Inner scales, in typical distances between points: those in a sum, and those tried alone.
_SUMMED, _TRIED = (0.5, 1.0), (1.0, 0.5, 2.0)
_SCREENED_RANK, _SUMMED_RANK, _MOST_RANK = 192, 256, 1024
_EXACT_POINTS = 50_000  # points up to which "auto" is exact, if nothing is shrunk
_KEPT = 8000  # points that a model file holds
_EACH = 400  # points needed per landmark to estimate the covariance within bags well


def bulk(x: Array) -> tuple[Array, Array, Array]:
    """Return each column's low end, high end and standard deviation, without its extreme values.

    A constant column gets an infinite standard deviation.
    """
    ordered, cut = np.sort(x, axis=0), min(max(len(x) // 200, 1), (len(x) - 1) // 2)
    low, high = ordered[cut], ordered[-1 - cut]
    flat = low == high  # such as a rare category
    low, high = np.where(flat, ordered[0], low), np.where(flat, ordered[-1], high)
    spread = x.clip(low, high).std(axis=0)
    return low, high, np.where(high - low > 1e-14 * np.abs(high), spread, np.inf)


class Views:
    def __init__(self, points: Rows, design: BagDesign, widths: list[int]) -> None:
        """``widths`` gives the number of columns that each feature takes."""
        self.points, self.design = points, design
        given = design.inner_scale
        self.inner_scale = None if given is None else np.repeat(given, widths)
        self.totals, squares = points.total(weight_sums)
        self.sizes = effective_sizes(self.totals, squares)
        self.shrink = design.shrink if self.sizes.max() > 1.01 else False
        sample = points.sample
        self.mixed = sample.take(sample.shuffled[:_KEPT])
        self.low, self.high, self.spread = bulk(self.mixed.x)
        if not np.isfinite(self.spread).any():
            raise KernwiseError(
                "x is constant: the points of the bags are all alike, so there is nothing to learn "
                "from. Use features that vary."
            )

    def _views(self, maps: Sequence[FeatureMap]) -> list[View]:
        return list(map(View, maps, embed(maps, self.points, self.totals))) if maps else []

    def _embedder(self, views: list[View]) -> Embedder:
        few = sample_for(views, self.mixed)
        return Embedder(tuple(views), self.sizes, few, self.design.intercept)

    def _shrunk(self, view: View, points: int = _KEPT) -> View:
        sample = self.points.sample
        few = self.mixed if points == _KEPT else sample.take(sample.shuffled[:points])
        return view.shrunk(few, self.sizes, self.design.summed and self.design.outer == "linear")

    @cached_property
    def means(self) -> View:
        """The view of standardised bag means, with outlying points clipped to near the bulk."""
        reach = 2 * (self.high - self.low)
        features = MeanMap(np.ones(len(reach)), self.low - reach, self.high + reach)
        raw = self._views([features])[0].raw
        spread = bulk(raw)[2]
        scale = np.where(np.isfinite(self.spread), np.maximum(spread, 1e-6 * self.spread), np.inf)
        return View(replace(features, scale=scale), raw / scale)

    @cached_property
    def detailed(self) -> dict[int, Array]:
        """The knots of each column with over two values, for which the mean is not enough."""
        x, varied = self.points.sample.x, np.flatnonzero(np.isfinite(self.spread)).tolist()
        knots = {k: knots_for(x[:, k], self.low[k], self.high[k]) for k in varied}
        return {k: own for k, own in knots.items() if len(own) > 2}

    @cached_property
    def marginals(self) -> list[View]:
        """A view of each ``detailed`` column's distribution, or none if there are too many."""
        if len(self.detailed) > MARGINALS:
            return []
        numbers = 3 * len(self.sizes) * sum(map(len, self.detailed.values()))
        require_memory(numbers, f"Describing {len(self.sizes):,} bags", "Use fewer features.")
        return self._views([OrderMap(*pair) for pair in self.detailed.items()])

    @property
    def plain(self) -> Embedded:
        return self._embedder([self.means]).training

    @property
    def summaries(self) -> Array:
        """The bags' means and then their quantiles, as inputs for a simple baseline model."""
        return np.hstack([view.coordinates for view in (self.means, *self.marginals)])

    def _inner_kernels(self, widths: tuple[float, ...]) -> list[Stationary]:
        from scipy.spatial.distance import pdist

        nu = INNER[self.design.inner or "gaussian"]
        if self.inner_scale is not None:
            return [Stationary(nu, self.inner_scale)]
        distances = pdist(self.mixed.x[:400] / self.spread)
        usual = np.median(distances[distances > 0]) if distances.any() else 1.0
        return [Stationary(nu, self.spread * usual * width) for width in widths]

    def _landmarks(self, kernel: Stationary, rank: int) -> LandmarkMap:
        what = f"rank={rank} for {len(self.sizes):,} bags"
        require_memory(6 * rank * (rank + len(self.sizes)), what, "Lower rank.")
        return LandmarkMap.choose(kernel, self.mixed.x, rank)

    def _exact(self, kernel: Stationary) -> View:
        assert isinstance(self.points, Block)
        return View(*ExactMap.of(kernel, self.points))

    def of_sum(self) -> tuple[list[Embedder], list[str]]:
        """Return candidate embedders for a sum, and any warnings.

        Each has the means, the marginals and the joint embeddings, with or without shrinkage.
        """
        design, marginals, kernels = self.design, self.marginals, self._inner_kernels(_SUMMED)
        if design.outer == "linear":
            maps = (RampMap(*pair) for pair in self.detailed.items())
            marginals = [View(own, view.raw) for view, own in zip(marginals, maps, strict=False)]
        if design.solver == "exact":
            joint = [self._exact(kernel) for kernel in kernels]
        else:
            joint = self._views([self._landmarks(k, design.rank or _SUMMED_RANK) for k in kernels])
        views = [self.means, *marginals]
        plain = self._embedder(views + joint)
        note = (
            f"With over {MARGINALS} features, each enters by its mean and the joint embedding "
            "alone. To model their own distributions and tails too, use fewer."
        )
        notes = [note] if self.detailed and not marginals else []
        if self.shrink is False:
            return [plain], notes
        views = [self._shrunk(view) for view in views]
        shrunk = self._embedder(views + [self._shrunk(v, _EACH * _SUMMED_RANK) for v in joint])
        # Only bags of unlike sizes can tell whether labels follow the sample or its source.
        telling = self.sizes.max() >= 2 * self.sizes.min() and design.outer is None
        return [shrunk, plain] if self.shrink is None and telling else [shrunk], notes

    def _given_means(self) -> list[View]:
        design = self.design
        if design.inner == "linear" and (
            self.inner_scale is not None or design.penalty is not None
        ):
            scale = np.ones(len(self.spread)) if self.inner_scale is None else self.inner_scale
            unbounded = np.full(len(scale), np.inf)
            return self._views([MeanMap(scale, -unbounded, unbounded)])
        wanted = design.inner == "linear" or (design.inner is None and self.inner_scale is None)
        return [self.means] if wanted else []

    def candidates(self) -> list[Embedder]:
        """Return every single-view embedder that the options allow, on few landmarks."""
        rank = min(self.design.rank or _SCREENED_RANK, _SCREENED_RANK)
        kernels = self._inner_kernels(_TRIED) if self.design.inner != "linear" else []
        plain = self._views([self._landmarks(k, rank) for k in kernels]) + self._given_means()
        shrunk = [] if self.shrink is False else [self._shrunk(view) for view in plain]
        return [self._embedder([view]) for view in (shrunk if self.shrink else shrunk + plain)]

    def _enough_landmarks(
        self, kernel: Stationary, least: int, tolerance: float
    ) -> tuple[View, list[str]]:
        check, rank = DistanceCheck(kernel, self.points.sample), self.design.rank or least
        while True:
            features = self._landmarks(kernel, rank)
            error, count = check.error(features), len(features.landmarks)
            if error <= tolerance or self.design.rank or rank >= _MOST_RANK or count < rank:
                note = (
                    f"With rank={count} landmarks, distances between bags are off by {error:.0%}. "
                    "To come closer to the exact fit, raise rank, lengthen inner_scale, or use "
                    "solver='exact'."
                )
                return self._views([features])[0], [note] if error > 2 * tolerance else []
            rank *= 2

    def refined(self, candidate: Embedder) -> tuple[Embedder, list[str]]:
        """Rebuild a candidate exactly or on enough landmarks, and return it with any warnings."""
        design, points, features = self.design, self.points, candidate.views[0].features
        if not isinstance(features, LandmarkMap):
            return candidate, []
        kernel, shrink = features.kernel, candidate.shrinks
        small = points.n <= _EXACT_POINTS and len(self.sizes) <= 2000 and design.rank is None
        if isinstance(points, Block) and (
            design.solver == "exact" or (design.solver == "auto" and small and not shrink)
        ):
            view = self._exact(kernel)
            return self._embedder([self._shrunk(view) if shrink else view]), []
        if not shrink:
            view, notes = self._enough_landmarks(kernel, 64, 0.005)
            return self._embedder([view]), notes
        # What landmarks miss is mostly sampling noise, which shrinkage removes anyway. But it also
        # draws on faint directions, wherever there are points enough to measure their noise.
        measured = len(points.sample) // _EACH
        least = max(rank for rank in (64, 128, 256) if rank <= max(measured, 64))
        view, notes = self._enough_landmarks(kernel, least, 0.05)
        return self._embedder([self._shrunk(view, _EACH * 256)]), notes
