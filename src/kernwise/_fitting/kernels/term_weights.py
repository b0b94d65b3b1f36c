"""Weighing the terms of a sum on bags: their most probable weights, and draws around those.

Newton's method climbs the evidence with the average information in place of the curvature. That
costs no more than the gradient, and also gives the normal approximation behind the draws.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from kernwise._design.design import Design
from kernwise._fitting.kernels import one_kernel
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.tuned import Choice, Round, Tuned
from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._kernels.outer import Embedded
from kernwise._kernels.outer_sum import OuterSum
from kernwise._posterior.mixture import Mixture
from kernwise._runtime.limits import DENSE_ROWS, require_memory
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.embedding import Embedding
from kernwise._terms.embedding_sum import EmbeddingSum
from kernwise._types import Array

# Limits on the total entries of the terms' matrices: for holding them, and for drawing weights.
_AT_ONCE, _DRAWN = 4.5e7, 1.5e7
_LEAST_BAGS, _MOST_BAGS = 150, 1000  # bounds on the number of bags used to find the weights
_PAIRS = 4  # antithetic pairs of draws
_LOUDEST = 16.0  # the largest log weight; beyond it, rounding would swamp the noise's part
# The most Newton steps, and the gains in log posterior at which a draft and a final search stop.
_STEPS, _ROUGH, _CLOSE = 60, 0.05, 2e-4


def spread_over(length: int, most: int) -> Array:
    """Return the indices of at most ``most`` evenly spaced rows out of ``length``."""
    return np.arange(min(length, most)) * length // min(length, most)


@dataclass(frozen=True, eq=False)
class Grams:
    """The terms' kernel matrices at some of the bags, each divided by its variance among them."""

    term: EmbeddingSum
    rows: Array
    bags: Embedded
    matrices: Array  # (terms, bags, bags)
    variances: Array

    @staticmethod
    def of(term: EmbeddingSum, bags: Embedded) -> "Grams":
        terms = len(term.summands)
        count = min(len(bags), int(np.clip((_AT_ONCE / terms) ** 0.5, _LEAST_BAGS, _MOST_BAGS)))
        require_memory(terms * count**2, f"Weighing {terms:,} terms", "Use fewer features.")
        rows = spread_over(len(bags), count)
        few = bags if count == len(bags) else bags[rows]
        matrices, variances = np.empty((terms, count, count)), np.empty(terms)
        for k, summand in enumerate(term.summands):
            matrix = summand.matrix(few, few)
            variance = np.trace(matrix) / count - matrix.mean()
            variances[k] = variance if variance > 1e-10 * np.abs(matrix).max() else math.inf
            np.divide(matrix, variances[k], out=matrices[k])
        return Grams(term, rows, few, matrices, variances)

    def weights(self, place: Array) -> Array:
        """Return the terms' weights, given the prior's standard normal coordinates ``place``."""
        mean, loadings = self.term.prior
        return np.exp((mean + loadings @ place).clip(-50, _LOUDEST))

    def setting(self, place: Array) -> tuple[OuterSum, float]:
        """Return the unit-variance kernel and its ridge, at the coordinates ``place``."""
        weights = self.weights(place)
        shares = weights / weights.sum()
        known = {self.bags: np.tensordot(shares, self.matrices, 1)}
        return OuterSum(self.term.summands, shares / self.variances, known), 1 / weights.sum()


class _Point(NamedTuple):
    place: Array
    score: float  # the log posterior
    lower: Array  # the Cholesky factor of the whitened rows' covariance


class _Posterior:
    """The posterior of the terms' weights, in the prior's standard normal coordinates."""

    def __init__(self, grams: Grams, rows: Block, design: Design) -> None:
        self.grams, self.criterion = grams, Restricted.of(rows, design)
        self.roots = np.sqrt(rows.precision)
        self.columns = (rows.columns * self.roots).T

    def at(self, place: Array) -> _Point:
        matrix = np.tensordot(self.grams.weights(place), self.grams.matrices, 1)
        matrix *= np.outer(self.roots, self.roots)
        matrix[np.diag_indices(len(matrix))] += 1
        lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            return _Point(place, -math.inf, lower)
        half = blas.dtrsm(1.0, lower, self.columns, lower=True)
        logdet = 2 * np.log(lower.diagonal()).sum(keepdims=True)
        evidence = self.criterion(np.ones(1), logdet, (half.T @ half)[None])[0]
        return _Point(place, float(evidence - place @ place / 2), lower)

    def slopes(self, point: _Point) -> tuple[Array, Array]:
        """Return the gradient, and U such that I + U'U approximates the negative Hessian."""
        grams, criterion, roots = self.grams, self.criterion, self.roots
        inverse = lapack.dpotri(point.lower, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        terms, y = self.columns[:, :-1], self.columns[:, -1]
        solved = inverse @ terms
        inverse -= solved @ floored_inverse(terms.T @ solved) @ solved.T
        residuals = inverse @ y
        squares = max(float(residuals @ y), criterion.rounding + 1e-200)
        noise = squares / criterion.dof if criterion.noise_sd is None else criterion.noise_sd**2
        residuals /= math.sqrt(noise)
        weights, flat = grams.weights(point.place), grams.matrices.reshape(-1, len(y))
        weights *= weights < 0.999 * math.exp(_LOUDEST)
        fits = (flat @ (roots * residuals)).reshape(len(weights), -1) * roots * weights[:, None]
        traces = flat.reshape(len(weights), -1) @ (inverse * np.outer(roots, roots)).ravel()
        gradient = (fits @ residuals - weights * traces) / 2
        if criterion.noise_sd is None:  # sigma takes up whatever is a multiple of y
            fits -= np.outer(fits @ residuals, y * math.sqrt(noise) / squares)
        half = blas.dtrsm(1.0, point.lower, np.column_stack([terms, fits.T]), lower=True)
        free, half = np.split(half, [terms.shape[1]], axis=1)
        half = half - free @ np.linalg.lstsq(free, half)[0]
        loadings = grams.term.prior[1]
        return gradient @ loadings - point.place, half @ loadings / math.sqrt(2)

    def climb(self, start: Array, tolerance: float) -> tuple[_Point, Array]:
        """Return the posterior mode by Newton's method, and the U of ``slopes`` there."""
        point = self.at(start)
        for _ in range(_STEPS):
            gradient, root = self.slopes(point)
            step = _times_covariance(root, gradient, 1.0)
            if gradient @ step < tolerance:
                break
            step /= max(np.abs(self.grams.term.prior[1] @ step).max() / 2, 1)
            trials = (self.at(point.place + step / 3**k) for k in range(5))
            better = next((trial for trial in trials if trial.score > point.score), None)
            if better is None:
                break
            point = better
        return point, root


def _times_covariance(root: Array, vectors: Array, power: float) -> Array:
    """Rows of vectors times (I + U'U)^-power."""
    _, singular, turn = np.linalg.svd(root, full_matrices=False)
    return vectors + (vectors @ turn.T * ((1 + singular**2) ** -power - 1)) @ turn


class WeightSearch(NamedTuple):
    grams: Grams
    place: Array


def _draws(posterior: _Posterior, top: _Point, root: Array) -> list[Array]:
    """Draw antithetic points from the normal approximation at the mode.

    A draw whose log posterior falls more than that approximation expects is pulled toward the mode.
    """
    steps = np.random.default_rng(0).normal(size=(_PAIRS, len(top.place)))
    steps /= np.sqrt(np.mean(steps**2, axis=0))
    steps = _times_covariance(root, np.vstack([steps, -steps]), 0.5)
    usual = len(top.place) / 2
    falls = [top.score - posterior.at(top.place + step).score for step in steps]
    return [
        top.place + s * (usual / max(f, usual)) ** 0.5 for s, f in zip(steps, falls, strict=True)
    ]


def best_score(rows: Block, term: EmbeddingSum, design: Design) -> float:
    """The log posterior of the most probable weights."""
    grams = Grams.of(term, rows.x)
    posterior = _Posterior(grams, rows.take(grams.rows), design)
    return posterior.climb(np.zeros(term.prior[1].shape[1]), _ROUGH)[0].score


def weigh_terms(rows: Rows, term: EmbeddingSum, design: Design, round_: Round) -> Tuned:
    assert isinstance(rows, Block)
    search = round_.start.search if round_.start else None
    grams, start = search or (Grams.of(term, rows.x), np.zeros(term.prior[1].shape[1]))
    posterior = _Posterior(grams, rows.take(grams.rows), design)
    top, root = posterior.climb(start, _ROUGH if round_.draft else _CLOSE)
    kernel, ridge = grams.setting(top.place)
    averaged, choice = design.averaged and not round_.draft, Choice(kernel, ridge)
    if grams.bags is not rows.x:  # weights came from a subset, so refit the amplitude on all bags
        if len(rows) <= DENSE_ROWS:
            kernel.known[rows.x] = kernel.matrix(rows.x, rows.x)
        held = Embedding(kernel, term.covariates)
        tuned = one_kernel.solve(rows, held, design, round_, choice)
    else:
        tuned = Tuned(Mixture.of(DenseSolver(rows), [(kernel, ridge)], np.ones(1)), choice)
    if averaged and grams.matrices.size <= _DRAWN and grams.bags is rows.x:
        settings = [grams.setting(place) for place in _draws(posterior, top, root)]
        shares = np.full(len(settings), 1 / len(settings))
        tuned = replace(tuned, mixture=Mixture.of(tuned.mixture.solver, settings, shares))
    elif averaged:
        tuned = one_kernel.over_amplitude(tuned)
    return replace(tuned, unfinished=round_.draft, search=WeightSearch(grams, top.place))
