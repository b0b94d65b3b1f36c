"""Choose the two kernels, their scales and shrinkage, by the labels' restricted likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from kernwise._design.design import BagDesign
from kernwise._errors import KernwiseError
from kernwise._fitting.cross_validation import log_error
from kernwise._fitting.likelihood import ridge_bounds
from kernwise._fitting.screening import HELD, common_scale
from kernwise._fitting.smoother import Smoother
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
from kernwise._kernels.outer import Outer, typical_distance
from kernwise._kernels.stationary import Stationary
from kernwise._runtime.limits import require_memory
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.embedder import Embedder, effective_sizes
from kernwise._terms.embedding import LOG_SCALES
from kernwise._types import Array

_SCREENED_BAGS, _SCREENED_RANK, _MOST_RANK = 500, 192, 1024
_WIDTHS = (0.5, 1.0, 2.0)  # inner scales tried, in typical distances between points
_EXACT_POINTS = 50_000  # up to which "auto" is exact, where nothing is shrunk
_EACH = 400  # points that measure the covariance within bags well, for each landmark
# With few bags the best score is often luck. So the conventional choices (the middle width, a
# Gaussian outer kernel, shrinkage) stand unless another beats them by this much log likelihood.
_USUAL_WIDTH, _USUAL_OUTER, _USUAL_SHRINK = 8.0, 2.0, 1.0


@dataclass(frozen=True, eq=False)
class Candidate:
    inner: str
    embedder: Embedder
    outer: Outer
    score: float = 0.0

    @property
    def inner_scale(self) -> Array:
        features = self.embedder.features
        return features.scale if isinstance(features, MeanMap) else features.kernel.length_scale


def bulk(x: Array) -> tuple[Array, Array, Array]:
    """Each column's range and standard deviation without its few most extreme values."""
    ordered, cut = np.sort(x, axis=0), min(max(len(x) // 200, 1), (len(x) - 1) // 2)
    low, high = ordered[cut], ordered[-1 - cut]
    flat = low == high  # such as a rare category
    low, high = np.where(flat, ordered[0], low), np.where(flat, ordered[-1], high)
    spread = x.clip(low, high).std(axis=0)
    return low, high, np.where(high - low > 1e-14 * np.abs(high), spread, np.inf)


class Chooser:
    def __init__(self, points: Rows, design: BagDesign, widths: list[int]) -> None:
        """``widths`` are the numbers of columns that the features take."""
        self.points, self.design = points, design
        given = design.inner_scale
        self.inner_scale = None if given is None else np.repeat(given, widths)
        self.totals, squares = points.total(weight_sums)
        self.sizes = effective_sizes(self.totals, squares)
        sample = points.sample
        self.mixed = sample.take(sample.shuffled[:8000])
        self.low, self.high, self.spread = bulk(self.mixed.x)
        if not np.isfinite(self.spread).any():
            raise KernwiseError(
                "x is constant: the points of the bags are all alike, so there is nothing to learn "
                "from. Use features that vary."
            )

    def _embedder(self, features: FeatureMap, raw: Array | None = None) -> Embedder:
        raw = embed(features, self.points, self.totals) if raw is None else raw
        few = self.mixed.take(slice(2000)) if isinstance(features, ExactMap) else self.mixed
        return Embedder(features, raw, self.sizes, few, centred=self.design.intercept)

    @cached_property
    def means(self) -> Embedder:
        """Plain bag means, each standardised, with wild values held to the bulk's neighbourhood."""
        reach = 2 * (self.high - self.low)
        plain = self._embedder(MeanMap(np.ones(len(reach)), self.low - reach, self.high + reach))
        spread = bulk(plain.raw)[2]
        scale = np.where(np.isfinite(self.spread), np.maximum(spread, 1e-6 * self.spread), np.inf)
        return self._embedder(
            MeanMap(scale, self.low - reach, self.high + reach), plain.raw / scale
        )

    def _inner_kernels(self) -> list[Stationary]:
        from scipy.spatial.distance import pdist

        nu = INNER[self.design.inner or "gaussian"]
        if self.inner_scale is not None:
            return [Stationary(nu, self.inner_scale)]
        distances = pdist(self.mixed.x[:400] / self.spread)
        usual = np.median(distances[distances > 0]) if distances.any() else 1.0
        return [Stationary(nu, self.spread * usual * width) for width in _WIDTHS]

    def _embedders(self) -> Iterator[tuple[str, Embedder, float]]:
        """Each with its inner kernel's name, and its head start."""
        design = self.design
        if design.inner == "linear" and (
            self.inner_scale is not None or design.penalty is not None
        ):
            scale = np.ones(len(self.spread)) if self.inner_scale is None else self.inner_scale
            unbounded = np.full(len(scale), np.inf)
            yield "linear", self._embedder(MeanMap(scale, -unbounded, unbounded)), 0.0
        elif design.inner == "linear" or (design.inner is None and self.inner_scale is None):
            yield "linear", self.means, 0.0
        kernels = self._inner_kernels() if design.inner != "linear" else []
        for k, kernel in enumerate(kernels):
            features = LandmarkMap.choose(
                kernel, self.mixed.x, min(design.rank or _SCREENED_RANK, _SCREENED_RANK)
            )
            yield (
                design.inner or "gaussian",
                self._embedder(features),
                _USUAL_WIDTH * (k == len(kernels) // 2),
            )

    @cached_property
    def screened(self) -> list[tuple[str, Embedder, float]]:
        shrink = self.design.shrink if self.sizes.max() > 1.01 else False
        found = list(self._embedders())
        shrunk = (
            []
            if shrink is False
            else [(n, e.shrunk(), lead + _USUAL_SHRINK) for n, e, lead in found]
        )
        return shrunk if shrink else shrunk + found

    def tuned(self, inner: str, embedder: Embedder, outer: str, labelled: Block) -> Candidate:
        """The best outer scale for one embedding, and its score."""
        given, design = self.design.outer_scale, self.design
        free = given is None and outer != "linear"
        kernel = Outer(outer, typical_distance(embedder.training) if free else given or 1.0)
        rows = replace(labelled, x=embedder.training)
        if len(rows) > _SCREENED_BAGS:
            rows = rows.take(np.arange(_SCREENED_BAGS) * len(rows) // _SCREENED_BAGS)
        ridges = ridge_bounds(len(labelled) if design.penalty else len(rows), design.penalty)
        solver = DenseSolver(rows)
        choice = common_scale(solver, kernel, design, LOG_SCALES if free else HELD, ridges)
        score = choice.score
        if design.criterion != "reml":
            smoother = Smoother(solver.system(choice.kernel), choice.ridge)
            score = -len(rows) / 2 * log_error(smoother, design.criterion)
        return Candidate(inner, embedder, cast(Outer, choice.kernel), score)

    def _outers(self) -> list[str]:
        design = self.design
        if design.outer:
            return [design.outer]
        return ["gaussian", "linear"] if design.outer_scale is None else ["gaussian"]

    def usual(self, labelled: Block) -> Candidate:
        inner, embedder, _ = max(self.screened, key=lambda found: found[2])
        return self.tuned(inner, embedder, self._outers()[0], labelled)

    def _best(self, labelled: Block, piloted: bool) -> Candidate:
        scored = [
            (
                self.tuned(inner, embedder, outer, labelled),
                lead
                + _USUAL_OUTER * (outer == "gaussian")
                - _USUAL_SHRINK * (piloted and embedder.shrinkage is not None),
            )
            for inner, embedder, lead in self.screened
            for outer in self._outers()
        ]
        return max(scored, key=lambda pair: round(pair[0].score + pair[1], 6))[0]

    def _landmarks(
        self, kernel: Stationary, least: int, tolerance: float
    ) -> tuple[LandmarkMap, list[str]]:
        check, rank = DistanceCheck(kernel, self.points.sample), self.design.rank or least
        while True:
            require_memory(
                6 * rank * (rank + len(self.sizes)),
                f"rank={rank} for {len(self.sizes):,} bags",
                "Lower rank.",
            )
            features = LandmarkMap.choose(kernel, self.mixed.x, rank)
            error = check.error(features)
            if (
                error <= tolerance
                or self.design.rank
                or rank >= _MOST_RANK
                or len(features.landmarks) < rank
            ):
                note = (
                    f"With {len(features.landmarks)} landmarks, distances between bags are off by "
                    f"{error:.0%}. "
                    "To come closer to the exact fit, raise rank, lengthen inner_scale, or use "
                    "solver='exact'."
                )
                return features, [note] if error > 2 * tolerance else []
            rank *= 2

    def _final(self, kernel: Stationary, shrink: bool) -> tuple[Embedder, list[str]]:
        design, points = self.design, self.points
        small = points.n <= _EXACT_POINTS and len(self.sizes) <= 2000 and design.rank is None
        if isinstance(points, Block) and (
            design.solver == "exact" or (design.solver == "auto" and small and not shrink)
        ):
            embedder = self._embedder(*ExactMap.of(kernel, points))
            return embedder.shrunk() if shrink else embedder, []
        if not shrink:
            features, notes = self._landmarks(kernel, 64, 0.005)
            return self._embedder(features), notes
        # What landmarks miss is mostly sampling noise, which shrinkage removes anyway. But it also
        # draws on faint directions, wherever there are points enough to measure their noise.
        sample = points.sample
        least = max(rank for rank in (64, 128, 256) if rank == 64 or rank * _EACH <= len(sample))
        features, notes = self._landmarks(kernel, least, 0.05)
        many = sample.take(sample.shuffled[: _EACH * 256])
        return self._embedder(features).shrunk(many), notes

    def choose(self, labelled: Block, piloted: bool) -> tuple[Candidate, list[str]]:
        """Weights from a pilot fit already favour its shrinkage, which then gets no head start."""
        design = self.design
        if (
            design.inner not in (None, "linear")
            and self.inner_scale is not None
            and design.outer
            and design.shrink is not None
        ):
            inner, outer, kernel, shrink = (
                str(design.inner),
                design.outer,
                self._inner_kernels()[0],
                design.shrink,
            )
        else:
            best = self._best(labelled, piloted)
            if isinstance(best.embedder.features, MeanMap):
                return best, []
            inner, outer, kernel, shrink = (
                best.inner,
                best.outer.name,
                best.embedder.features.kernel,
                bool(best.embedder.shrinkage),
            )
        embedder, notes = self._final(kernel, shrink)
        if outer == "linear" or design.outer_scale is not None:
            return Candidate(inner, embedder, Outer(outer, design.outer_scale or 1.0)), notes
        return self.tuned(inner, embedder, outer, labelled), notes
