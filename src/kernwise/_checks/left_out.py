"""Each row's prediction and log density under the fit to the others, from one fit.

With C the posterior covariance of f at some rows and Omega that of their noise,
P = Omega^-1 - Omega^-1 C Omega^-1 is the precision of their y given all other rows. Leaving out a
set of them leaves the residuals P_ss^-1 (Omega^-1 r)_s, with the covariance P_ss^-1.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np
from scipy.special import logsumexp

from kernwise._errors import KernwiseError
from kernwise._families.response import offset_of, size_of
from kernwise._fitting.model import Model
from kernwise._io.rows import Block
from kernwise._io.streamed import Streamed
from kernwise._kernels.questions import Question
from kernwise._posterior.smoother import Smoother
from kernwise._runtime.limits import JOINT_ANSWERS, at_most
from kernwise._solvers.dependence import Whitening
from kernwise._solvers.sum_solver import cluster_scores
from kernwise._terms.sum_basis import loaded
from kernwise._types import Array

_BATCH, _LAW_BATCH = 300, 4000  # rows taken jointly
# The most multiplications for which leverages are computed under every setting.
_EVERY_SETTING = 3e9
_STEPS = np.linspace(-6, 6, 49)  # standard errors


def _batches(codes: Array, size: int = _BATCH) -> list[Array]:
    """Split the row numbers into batches of about ``size``, without splitting any group."""
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    return np.split(order, starts[np.unique(starts // size, return_index=True)[1]][1:])


def _together(part: Smoother, block: Block, residuals: Array, units: Array) -> tuple[Array, Array]:
    at_most(
        len(block),
        JOINT_ANSWERS,
        "rows in one cluster or series",
        "Fit a part of them, and ask that fit.",
    )
    white = Whitening(block, part.solver.dependence)(np.eye(len(block)))
    inverse = white.T @ white
    form = part.answer(Question.at(block.x, block.terms.T), True)[1] / part.ridge
    precision = (inverse - inverse @ form @ inverse) * (units[:, None] == units)
    covariance = np.linalg.inv(precision + 1e-9 * np.diag(inverse.diagonal()))
    return covariance @ (inverse @ residuals), covariance.diagonal()


def _left_out(part: Smoother, rows: Block, units: Array | None) -> tuple[Array, Array]:
    """Return the working rows' leave-out residuals, and their variances at unit noise variance."""
    dependence = part.solver.dependence
    residuals, joined = rows.y - part.fitted()(rows), rows.cluster if units is None else units
    if dependence.correlation:
        joined = np.append(0, np.cumsum(rows.gaps == np.inf))
    if joined is None:
        left = np.maximum(1 - part.leverages(rows), 1e-9)
        return residuals / left, 1 / (rows.precision * left)
    found, units = np.empty((2, len(rows))), np.arange(len(rows)) if units is None else units
    for some in _batches(joined):
        found[:, some] = _together(part, rows.take(some), residuals[some], units[some])
    return found[0], found[1]


def _heavy_tailed(errors: Array, variances: Array) -> Array:
    """A robust loss names no distribution, so its errors are scored by the best Student's t."""
    from scipy.stats import t

    scaled = errors / np.sqrt(variances)
    few = scaled[:: len(scaled) // 5000 + 1]
    size = np.median(np.abs(few)) or 1.0
    dof, _, scale = t.fit(few / size, 5, floc=0, scale=1.4)
    return t.logpdf(scaled, dof, 0, scale * size) - np.log(variances) / 2


def _log_densities(model: Model, part: Smoother, variance: float, units: Array | None) -> Array:
    observed, working, response = model.observed.sample, part.rows.sample, model.response
    residuals, spread = _left_out(part, cast(Block, part.rows), units)
    predictor, unsure = (
        working.y - residuals + offset_of(observed),
        variance * (spread - 1 / working.precision).clip(0),
    )
    if response is not None:
        values = predictor + _STEPS[:, None] * np.sqrt(np.minimum(unsure, 1e4))
        family = response.with_weight(observed.own_precision).distribution
        each = np.exp(family.log_density(observed.y, response.mean(values), size_of(observed)))
        masses = np.exp(-(_STEPS**2) / 2)
        return np.log((masses @ each / masses.sum()).clip(1e-300))
    posterior = model.posterior
    own = 1.0 if posterior.noise is None else posterior.noise(observed)
    variances, errors = unsure + variance * own / observed.own_precision, observed.y - predictor
    if model.settings["loss"] != "squared":
        return _heavy_tailed(errors, variances)
    return -(errors**2 / variances + np.log(2 * np.pi * variances)) / 2


def _law_predictors(model: Model, observed: Block, working: Block, units: Array | None) -> Array:
    """Approximate the predictors with each row's unit left out, shape (predictors, rows).

    This takes one Fisher scoring step from the full fit, with the average leverage.
    """
    mixture, found = model.posterior.mixture, model.predictors(observed)
    part, basis = mixture.typical, cast(Any, mixture.solver).basis
    units = units if observed.cluster is None else observed.cluster
    codes = np.arange(len(observed)) if units is None else np.unique(units, return_inverse=True)[1]
    left = 1 - min(
        mixture.dimension / (model.observed.n / len(observed) * (codes.max() + 1) * len(found)), 0.5
    )
    residuals = mixture.fitted().residuals(working)
    for some in _batches(codes, _LAW_BATCH):
        own = np.unique(codes[some], return_inverse=True)[1]
        rows = replace(residuals.take(some), cluster=own, clusters=int(own.max()) + 1)
        smooth, slopes = part.solve(cluster_scores(basis, rows)[:-1] / left)
        for k, loadings in enumerate(np.eye(len(found))):
            design = basis.design(loaded(rows.x, loadings) if k else rows.x)
            owners = np.repeat(np.arange(len(some)), np.diff(design.indptr))
            found[k, some] -= np.bincount(
                owners, design.data * smooth[design.indices, own[owners]], len(some)
            )
        found[0, some] -= (rows.terms * slopes[:, own]).sum(axis=0)
    return found


def _noise_parameters(model: Model) -> float:
    """Return the number of fitted noise parameters.

    They were fitted to every row, which raises the log score by about one each (Akaike).
    """
    if model.response is not None:
        return 1.0 - model.response.distribution.fixed
    noise = model.posterior.noise
    return 0.0 if model.settings["noise"] == "known" else noise.dimension if noise else 1.0


def log_scores(model: Model, units: Array | None) -> Array:
    """Return each row's leave-out log predictive density.

    ``units`` codes the sets of rows that are left out together, and None leaves out single rows.

    Settings are reweighted, so one counts for less if it owes its weight to the row left out.
    """
    posterior = model.posterior
    if model.law:
        rows = cast(Block, model.observed)
        units = model.positions if units is None else units
        return model.law.log_density(
            rows, _law_predictors(model, rows, cast(Block, posterior.mixture.rows), units)
        )
    pairs = zip(posterior.mixture.parts, posterior.variances.tolist(), strict=True)
    each = np.array([_log_densities(model, *pair, units) for pair in pairs])
    scores = -logsumexp(-each, axis=0, b=posterior.mixture.shares[:, None])
    return scores - _noise_parameters(model) / len(scores)


def cost(model: Model) -> float:
    """Return roughly how many multiplications it takes to leave out every row, for one setting."""
    solver, sample = model.posterior.mixture.solver, model.observed.sample
    joint = len(sample) if solver.dependence.correlation else 0
    if sample.cluster is not None:
        joint = max(_BATCH, int(np.bincount(sample.cluster).max()))
    return model.observed.n * (
        (solver.rank or len(sample)) ** 2 + 6.0 * min(joint, len(sample)) ** 2
    )


def held_out(model: Model) -> Iterator[tuple[Array, Block, Array]]:
    """Yield the observed rows in blocks, as (positions in the table, block, leave-out means)."""
    mixture, sample = model.posterior.mixture, model.observed.sample
    quick = cost(model) < _EVERY_SETTING

    def means(observed: Block, working: Block, places: Array | None) -> Array:
        if model.law:
            return model.law.expected(observed, _law_predictors(model, observed, working, places))

        def moved(part: Smoother) -> Array:
            return working.y - part.fitted()(working) - _left_out(part, working, working.cluster)[0]

        change = mixture.average(moved) if quick else moved(mixture.typical)
        return model.expected(observed, model.predictor(observed) + change)

    if isinstance(model.observed, Block):
        found = means(model.observed, cast(Block, mixture.rows), model.positions)
        ((places, block),) = model.blocks()
        yield places, block, found if model.copies is None else found[model.copies[1]]
        return
    if sample.clusters:
        raise KernwiseError(
            "Whole clusters cannot be left out of a fit that was streamed. Fit a table in memory."
        )
    for places, block in model.blocks():
        steps = cast(Streamed, mixture.rows).steps
        yield places, block, means(block, reduce(lambda own, step: step(own), steps, block), places)
