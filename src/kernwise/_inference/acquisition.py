"""Acquisition functions for the next runs: expected improvement, and variance reduction.

Everything here maximises.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.linalg import lapack
from scipy.special import erfcx, ndtr

from kernwise._inference.answers import Answering
from kernwise._kernels.questions import Question
from kernwise._types import Array

_DRAWS = 2048  # posterior draws of the surface, for choosing a batch
_STEP = 1e-5  # the step of a finite difference


def _log_excess(z: Array) -> Array:
    """The log of the mean of max(0, z + a standard normal), without underflow far below zero."""
    near, far = z.clip(-1), -z.clip(-1e4, -1)
    direct = np.log(near * ndtr(near) + np.exp(-(near**2) / 2) / np.sqrt(2 * np.pi))
    tail = np.log((1 - far * np.sqrt(np.pi / 2) * erfcx(far / np.sqrt(2))) / np.sqrt(2 * np.pi))
    return np.where(z > -1, direct, tail - far**2 / 2)


def log_improvement(posterior: Answering, gains: Question) -> Array:
    """Return the log expected improvement, log E[max(gain, 0)], for each row of ``gains``."""
    each = []
    for share, mean, variance in posterior.components(gains, False):
        error = np.sqrt(variance.clip(1e-18 * np.max(mean**2) + 1e-300))
        each.append(np.log(share * error) + _log_excess(mean / error))
    return np.logaddexp.reduce(each, axis=0)


def climbed(score: Callable[[Array], Array], starts: Array, inputs: int) -> Array:
    """Climb from each start to a local maximum along the first ``inputs`` coordinates.

    One L-BFGS-B run moves all the starts together.
    """
    from scipy.optimize import minimize

    def placed(flat: Array) -> Array:
        return np.column_stack([flat.reshape(-1, inputs), starts[:, inputs:]])

    def cost(flat: Array) -> tuple[float, Array]:
        points = placed(flat)
        steps = np.where(points[:, :inputs] > 0.5, -_STEP, _STEP).T
        moves = np.eye(inputs, points.shape[1])[:, None] * steps[..., None]
        scores = score(np.vstack([points, *(points + moves)])).reshape(1 + inputs, -1)
        return -scores[0].sum(), -((scores[1:] - scores[0]) / steps).T.ravel()

    flat = starts[:, :inputs].ravel()
    options = {"maxfun": 20, "ftol": 1e-5, "maxls": 8}
    found = minimize(
        cost, flat, jac=True, method="L-BFGS-B", bounds=[(0, 1)] * len(flat), options=options
    )
    return placed(found.x)


def _draws(parts: Iterable[tuple[float, Array, Array]], rng: np.random.Generator) -> Array:
    found = []
    for share, mean, covariance in parts:
        tolerance = 1e-10 * covariance.diagonal().max()
        factor, pivots, rank, _ = lapack.dpstrf(covariance, tol=tolerance, lower=True)
        root = np.tril(factor[:, :rank])[np.argsort(pivots)]
        normal = rng.standard_normal((round(share * _DRAWS / 2) + 1, rank)) @ root.T
        found += [mean + normal, mean - normal]
    return np.vstack(found)


def improving(
    posterior: Answering, gains: Question, chances: Array, free: Array, first: int
) -> Iterator[int]:
    """Yield candidates greedily by Monte Carlo batch expected improvement, until none adds any.

    ``chances`` are the probabilities of meeting the limits. The first candidate is ``first``, and
    the caller removes candidates from the mask ``free`` as it goes.
    """
    rng = np.random.default_rng(posterior.seed)
    draws = _draws(posterior.components(gains, True), rng)
    draws = np.where(rng.random((len(draws), 1)) < chances, draws, 0.0)
    best, chosen = np.zeros((len(draws), 1)), first
    while True:
        yield chosen
        best = np.maximum(best, draws[:, chosen, None])
        added = np.where(free, (draws - best).clip(0).mean(axis=0), 0)
        if not added[chosen := int(added.argmax())]:
            return


class Learner:
    """The posterior covariance of some candidate points, updated as runs are made at them."""

    def __init__(self, covariance: Array, noise: Array, weights: Array) -> None:
        """``noise`` is a run's noise variance at each point, and ``weights`` weight the points."""
        self._covariance, self._weights = covariance.copy(), weights
        self._noise = noise + 1e-9 * covariance.diagonal().max() + 1e-300

    def worth(self) -> Array:
        """Return the weighted variance that a run at each point would remove (Cohn, 1996)."""
        spread = self._covariance.diagonal().clip(0) + self._noise
        return self._weights @ self._covariance**2 / spread

    def run(self, place: int) -> None:
        column = self._covariance[place].copy()
        self._covariance -= np.outer(column, column / (max(column[place], 0) + self._noise[place]))
