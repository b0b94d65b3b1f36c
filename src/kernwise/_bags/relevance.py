"""Which features explain a fit to bags: each one's covariance with the fit, over the bags."""

from collections.abc import Sequence

import numpy as np

from kernwise._io.bags import codes_of
from kernwise._io.rows import Block
from kernwise._kernels.outer import Embedded
from kernwise._kernels.outer_sum import Expansion
from kernwise._terms.embedder import Embedder, View
from kernwise._types import Array

_BAGS = 1000
_WORK = 4e7  # a budget on the numbers read while the features are shuffled in turn


def _by_shuffling(
    views: list[tuple[View, Array]], points: Block, owners: Array, fitted: Array
) -> Array:
    """Return each feature's permutation importance: the loss of covariance with the fit.

    Each view comes with the joint terms' gradients in it. The shuffle is over the points of all
    bags.
    """
    codes, others = codes_of(points), points.x[np.random.default_rng(0).permutation(len(points))]
    shares = points.precision / np.bincount(codes, points.precision)[codes]

    def covariance(x: Array) -> float:
        each = (np.vecdot(v.features.influence(x, v.raw, codes), g[codes]) for v, g in views)
        return float(sum(each) @ (shares * fitted[codes]))

    whole = covariance(points.x)
    features = range(owners[-1] + 1)
    return np.array([whole - covariance(np.where(owners == k, others, points.x)) for k in features])


def relevance(parts: Sequence[Expansion], embedder: Embedder, owners: Array) -> Array:
    """Return each feature's share of the fit. They sum to one, unless the fit is constant.

    The fit is the sum of ``parts``. ``owners`` gives the feature of each column of the points.
    """
    rows = np.arange(0, len(embedder.sizes), len(embedder.sizes) // _BAGS + 1)
    bags, count = embedder.training[rows], int(owners[-1]) + 1
    # By the midpoint rule, the gradient halfway from the centre gives the whole change.
    halfway = Embedded((bags.coordinates + bags.coordinates.mean(axis=0)) / 2, bags.sizes)

    def split(part: Expansion) -> Array:
        """Return columns for each feature's terms, the joint terms, and the latter's gradients."""
        kernel, points, coefficients = part
        values, gradients = np.zeros((len(bags), count + 1)), np.zeros(bags.coordinates.shape)
        for summand, weight in kernel.weighted:
            own = weight * coefficients
            place = count if summand.feature is None else summand.feature
            values[:, place] += summand.matrix(bags, points) @ own
            if summand.feature is None:
                gradients[:, summand.columns] += summand.gradients(halfway, points, own)
        return np.hstack([values, gradients])

    values, gradients = np.split(sum(map(split, parts)), [count + 1], axis=1)
    fitted = values.sum(axis=1) - values.sum(axis=1).mean()
    *own, joint = (fitted @ values).tolist()
    directions = embedder.pooled_variance(gradients, bags.sizes)[1]
    pairs = zip(embedder.views, embedder.columns, strict=True)
    places = np.searchsorted(rows, np.arange(len(embedder.sizes))).clip(0, len(rows) - 1)
    views = [(v, directions[places, own]) for v, own in pairs if directions[:, own].any()]
    points = embedder.points.take(np.flatnonzero(np.isin(codes_of(embedder.points), rows)))
    points = points.take(slice(max(int(_WORK / count / len(owners)), 200)))
    lost = (
        _by_shuffling(views, points, owners, fitted[places]).clip(0) if views else np.zeros(count)
    )
    shares = (np.array(own) + joint * lost / (lost.sum() or 1.0)).clip(0)
    return shares / (shares.sum() or 1.0)
