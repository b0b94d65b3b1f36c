"""The whole fit: the loop, then the posterior and what the user should know about it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._design.design import Design
from kernwise._families.contract import Family, WorkingResponse
from kernwise._families.response import Response, is_exact, offset_of
from kernwise._fitting import checks, skewed_noise
from kernwise._fitting.clusters import ClusterScores
from kernwise._fitting.confounding import confounded, confounded_in_sum, with_confounders
from kernwise._fitting.loop import Loop
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.monotone import constrained
from kernwise._fitting.posterior import Posterior
from kernwise._fitting.scoring import Scoring
from kernwise._fitting.smoother import Smoother
from kernwise._io.rows import Block, Rows
from kernwise._terms.contract import Term
from kernwise._terms.sum import Sum
from kernwise._types import Array

_SERIES = 50  # rows from which a family's residuals can show serial correlation


@dataclass(frozen=True, eq=False)
class Fitted:
    posterior: Posterior
    working: WorkingResponse | None
    notes: list[str]
    confounded: list[int]  # places of the linear terms that follow the inputs
    search: Any = None  # where tuning ended
    response: Response | None = None  # with its dispersion


def _noise_variances(loop: Loop, mixture: Mixture) -> tuple[Array, float]:
    """sigma^2 under each setting, and its degrees of freedom."""
    design, working, parts, n = loop.design, loop.working, mixture.parts, loop.rows.n
    if design.noise_sd is not None:
        return np.full(len(parts), design.noise_sd**2), math.inf
    if design.noise == "plug-in":
        return np.array([part.residual_squares / n for part in parts]), math.inf
    dof = max(n - mixture.dimension, 1e-9)
    if design.averaged:  # the amplitude is a setting too, so the prior's part counts
        variances = np.array([part.penalised_squares for part in parts])
        variances /= n - (loop.tuned.unpenalised or len(loop.sample.terms))
    else:
        variances = np.array([parts[0].residual_squares / dof])
    spent = 1.0 if loop.noise is None else loop.noise.dimension
    if working is not None:  # Huber's correction for the curvature's own sampling error
        variances *= 1 + loop.share * working.curvature_variance
        variances = np.maximum(variances, (1e-12 * loop.floor) ** 2)  # the rounding of psi
        spent += working.spent
    if (dependence := mixture.solver.dependence).correlation:
        spent *= 1 + 2 * dependence.inflation  # which is itself estimated
    return variances, max(dof / spent, 2.0)


def _stationary(loop: Loop | Scoring) -> Smoother:
    """The most probable stationary setting, on the solver of the average."""
    choice, parts = loop.tuned.choice, loop.mixture.parts
    built = [part.system for part in parts if part.system.kernel is choice.kernel]
    return Smoother(built[0] if built else loop.mixture.solver.system(choice.kernel), choice.ridge)


def _notes(loop: Loop, residuals: Array | None) -> list[str]:
    design, mixture, sample = loop.design, loop.mixture, loop.sample
    notes = loop.tuned.notes + checks.interpolation(mixture) + checks.long_memory(mixture)
    if not loop.converged:
        notes.append(
            "The robust fit did not converge, so its answers may be off. Raise loss_scale or "
            "penalty, or use loss='huber'."
        )
    if loop.step:
        notes.append(
            f"y takes a few whole numbers or steps of {loop.step:g}, which is more than its noise. "
            "A robust loss or a quantile would follow those steps, so it was smoothed over half a "
            "step, and the fit lies between the mean and what was asked for. For ratings and "
            "counts, prefer the squared loss."
        )
    if residuals is None or loop.exact or np.abs(residuals).max() <= 1e-6 * np.ptp(sample.y):
        return notes
    residuals = loop.standardised(residuals)
    if loop.noise is not None and not loop.reweighs:
        residuals = residuals / np.sqrt(loop.noise(sample))
    if loop.working is not None:
        notes += loop.family.stages[-1].notes(residuals, design.loss_scale, loop.rows.n)
        residuals = loop.working.psi(residuals)
    elif design.noise == "auto" and loop.share < 0.7 and not skewed_noise.is_piled(sample.y):
        notes += checks.gross_rows(residuals)
    if design.noise == "auto" and not sample.clusters:
        notes += _serial_notes(loop, residuals)
    return notes


def _less_offset(block: Block) -> Block:
    return replace(block, y=block.y - offset_of(block), offset=None)


def _scoring_notes(loop: Scoring) -> list[str]:
    mixture, sample = loop.mixture, loop.mixture.rows.sample
    notes = loop.tuned.notes + loop.notes() + checks.long_memory(mixture)
    if loop.design.noise == "ar1" or sample.clusters or len(sample) < _SERIES:
        return notes
    residuals = (sample.y - mixture.fitted()(sample)) * np.sqrt(sample.precision)
    if loop.separated or is_exact(
        loop.response, loop.sample, loop.predictor(loop.sample) + offset_of(loop.sample)
    ):
        return notes
    return notes + _serial_notes(loop, residuals)


def _serial_notes(loop: Loop | Scoring, residuals: Array) -> list[str]:
    if isinstance(loop.term, Sum):
        return checks.serial_residuals(loop.mixture, loop.term, residuals)
    design = replace(loop.design, noise_sd=None)
    return checks.serial_correlation(loop.mixture, loop.term, design, residuals)


def _posterior(loop: Loop | Scoring, mixture: Mixture) -> Posterior:
    variances, dof = (
        loop.variances(mixture) if isinstance(loop, Scoring) else _noise_variances(loop, mixture)
    )
    clusters = ClusterScores.of(mixture) if loop.sample.clusters else None
    dof = clusters.dof if clusters else dof
    posterior = Posterior(mixture, variances, dof, clusters=clusters, seed=loop.design.seed)
    if loop.design.averaged or isinstance(loop.term, Sum):
        posterior = replace(posterior, stationary=_stationary(loop))
    if isinstance(loop, Scoring):
        return posterior
    if loop.working and loop.working.height_variance and len(terms := loop.sample.terms):
        constant = np.ptp(terms, axis=1) == 0
        posterior = replace(posterior, leak=loop.working.height_variance * constant)
    return replace(posterior, noise=loop.noise, reweighted=loop.reweighs)


def fit_rows(rows: Rows, term: Term | Sum, family: Family | Response, design: Design) -> Fitted:
    loop: Loop | Scoring
    if isinstance(family, Response):
        loop = Scoring(rows, term, family, design)
        loop.run()
        notes, working, response = _scoring_notes(loop), None, loop.response
    else:
        loop = Loop(
            rows if rows.sample.offset is None else rows.mapped(_less_offset), term, family, design
        )
        notes, working, response = _notes(loop, loop.run()), loop.working, None
    mixture, places = loop.mixture, []
    if isinstance(term, Sum):
        places = confounded_in_sum(mixture, loop.tuned.search, term)
    elif design.penalty is None:
        places = confounded(mixture, term)
        mixture = with_confounders(mixture, places, term) if design.averaged else mixture
    posterior = _posterior(loop, mixture)
    if isinstance(term, Sum) and term.shapes:
        mixture, said = constrained(mixture, term.shapes, posterior.variance)
        posterior, notes = replace(posterior, mixture=mixture), notes + said
    return Fitted(posterior, working, notes, places, loop.tuned.search, response)
