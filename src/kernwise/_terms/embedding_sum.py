"""An additive function of a bag, with terms for each feature's marginal and for the joint law."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernwise._kernels.embeddings import MeanMap
from kernwise._kernels.marginals import TAILS, OrderMap, RampMap
from kernwise._kernels.outer import ROUNDED, Embedded, Outer
from kernwise._kernels.outer_sum import OuterSum, Summand
from kernwise._terms.embedder import Embedder, View
from kernwise._types import Array

_LINEAR = Outer("linear")
_OWN_SCALE, _JOINT_SCALE = 1.0, 2.0  # in root mean square distances between bags
_TAIL = 0.05  # the share of the points that counts as the tail, at each end of a feature

# The prior. A log weight, in units of the noise's variance, is a sum of normal parts with these
# standard deviations: one for all terms, one for its kind, one for its feature, and its own.
# So a few terms can stand out, and yet many faint ones can add up.
_ALL, _KIND, _FEATURE, _OWN = 2.0, 1.0, 1.0, 1.5
# The prior mean of the log of the weights' sum, and the offset for a term of a single feature.
_LEVEL, _PARTIAL = -1.0, -1.0


def _of_means(owners: Array, varied: Array, curved: Array, linear: bool) -> Iterator[Summand]:
    """Yield the terms on bag means. Those are the first view, so they keep the points' columns."""
    for feature in np.unique(owners[varied]).tolist():
        columns = tuple(np.flatnonzero(varied & (owners == feature)).tolist())
        yield Summand("mean", feature, columns, _LINEAR)
        if not linear and not curved[columns[0]]:
            yield Summand("distribution", feature, columns, Outer(ROUNDED))
    if not linear and varied.any():
        yield Summand("means", None, tuple(np.flatnonzero(varied).tolist()), Outer("gaussian"))


def _of_marginal(view: View, feature: int, columns: tuple[int, ...]) -> Iterator[Summand]:
    if isinstance(view.features, OrderMap):
        yield Summand("distribution", feature, columns, Outer(ROUNDED))
        yield Summand("tails", feature, tuple(columns[k] for k in TAILS), Outer("cauchy"))
        yield Summand("shape", feature, columns, _LINEAR, centred=True)
        return
    yield Summand("distribution", feature, columns, _LINEAR)
    outer = np.abs(view.raw.mean(axis=0) - 0.5) > 0.5 - _TAIL
    if outer.any():
        yield Summand("tails", feature, tuple(np.array(columns)[outer].tolist()), _LINEAR)


def summands_of(embedder: Embedder, owners: Array, linear: bool) -> tuple[Summand, ...]:
    """Return the terms of the sum, whose scales ``EmbeddingSum.on`` sets later.

    ``owners`` gives the feature that each column of the points belongs to.
    """
    found: list[Summand] = []
    curved = np.zeros(len(owners), bool)
    for view, own in zip(embedder.views, embedder.columns, strict=True):
        columns = tuple(range(own.start, own.stop))
        if isinstance(view.features, RampMap):
            curved[view.features.column] = True
            found += _of_marginal(view, int(owners[view.features.column]), columns)
        elif not isinstance(view.features, MeanMap):
            outers = (_LINEAR,) if linear else (_LINEAR, Outer("gaussian"))
            found += [Summand(f"joint {own.start} {k.name}", None, columns, k) for k in outers]
    varied = np.ptp(embedder.views[0].raw, axis=0) > 0
    return (*_of_means(owners, varied, curved, linear), *found)


@dataclass(frozen=True, eq=False)
class EmbeddingSum:
    summands: tuple[Summand, ...]
    covariates: int = 0

    of_points = free_scale = False

    @staticmethod
    def on(
        bags: Embedded, summands: tuple[Summand, ...], covariates: int, joint_scale: float | None
    ) -> "EmbeddingSum":
        """Build the sum with scales that suit these bags, dropping terms that do not vary."""
        kept = []
        for summand in summands:
            distance = float(np.sqrt(2 * summand.of(bags).coordinates.var(axis=0).sum()))
            scale = distance * (_JOINT_SCALE if summand.feature is None else _OWN_SCALE)
            scale = joint_scale if joint_scale and summand.kind.startswith("joint") else scale
            if distance > 1e-9:
                kept.append(replace(summand, outer=replace(summand.outer, scale=scale)))
        return EmbeddingSum(tuple(kept) or summands[:1], covariates)

    @cached_property
    def kernel(self) -> OuterSum:
        return OuterSum(self.summands, np.exp(self.prior[0]))

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        """The log weights' mean, and their loadings on independent standard normal parts."""
        kinds = np.unique([each.kind for each in self.summands], return_inverse=True)[1]
        features = np.array([-1 if s.feature is None else s.feature for s in self.summands])
        partial, counts = features >= 0, np.bincount(kinds)
        loadings = [
            _ALL * np.ones((len(kinds), 1)),
            _KIND * np.eye(len(counts))[kinds],
            _FEATURE * (features[:, None] == np.unique(features[partial])),
            _OWN * np.eye(len(kinds))[:, partial],
        ]
        mean = _LEVEL + _PARTIAL * partial - np.log(counts[kinds] * len(counts))
        return mean, np.hstack(loadings)
