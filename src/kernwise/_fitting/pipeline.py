"""The whole fit: the loop, then the posterior and what the user should know about it."""

from dataclasses import dataclass, replace

import numpy as np

from kernwise._families.family import Family
from kernwise._families.laws.hazards import Hazards
from kernwise._families.laws.law import Law
from kernwise._fitting import tied_rows
from kernwise._fitting.confounding import allowing_for_confounders
from kernwise._fitting.dependence_warnings import Suspect, long_memory, suspect
from kernwise._fitting.kernels.designed import allowing_between_runs
from kernwise._fitting.loop import Loop
from kernwise._fitting.monotone import constrained
from kernwise._fitting.sums.state import State
from kernwise._io.rows import Rows
from kernwise._posterior.clusters import ClusterScores
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.posterior import Posterior
from kernwise._posterior.smoother import Smoother
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.sum import Sum
from kernwise._terms.surface import Surface, is_designed


@dataclass(frozen=True, eq=False)
class Fitted:
    posterior: Posterior
    family: Family  # with all that it estimated
    rows: Rows  # as observed, with any clusters that were found among them
    notes: list[str]
    confounded: list[int]  # indices of the linear terms that are confounded with the inputs
    state: State | None  # where tuning ended, if the fit is on a basis
    suspect: Suspect | None  # dependence in the noise that the model leaves out

    @property
    def law(self) -> Law | None:
        follow_up = self.family.design.outcome.follow_up
        return self.family.law or (Hazards(follow_up) if follow_up else None)


def _stationary(loop: Loop) -> Smoother:
    """The most probable stationary setting, on the solver of the average."""
    choice, parts = loop.tuned.choice, loop.mixture.parts
    built = [part.system for part in parts if part.system.kernel is choice.kernel]
    return Smoother(built[0] if built else loop.mixture.solver.system(choice.kernel), choice.ridge)


def _posterior(loop: Loop, mixture: Mixture, state: State | None) -> Posterior:
    family, sample, (variances, dof) = loop.family, loop.rows.sample, loop.family.variances(loop)
    clusters = ClusterScores.of(mixture) if sample.clusters else None
    if clusters and (sample.excess is not None or (family.noise and not family.reweighted)):
        clusters = replace(clusters, share=1.0)  # the working model leaves out uneven noise
    if clusters and clusters.share == 1:
        dof = clusters.dof
    elif clusters:
        dof = 1 / (clusters.share / clusters.dof + (1 - clusters.share) / dof)
    heights = family.height_variance and len(sample.terms)
    return Posterior(
        mixture,
        variances * loop.tuned.noise_factor,
        dof,
        family.noise,
        family.reweighted,
        clusters,
        family.design.seed,
        _stationary(loop) if family.design.averaged or state else None,
        family.height_variance * (np.ptp(sample.terms, axis=1) == 0) if heights else None,
        1 / loop.tuned.noise_factor,
    )


def fit_rows(rows: Rows, term: KernelTerm | Sum, family: Family) -> Fitted:
    loop = Loop(rows, term, family)
    rows, loop = tied_rows.with_shared_noise(loop, family) or (rows, loop)
    loop.run()
    notes = tied_rows.notes(loop) + loop.tuned.notes
    notes += loop.family.notes(loop, loop.converged) + long_memory(loop.mixture)
    state = loop.tuned.search.fit.state if loop.mixture.solver.common_basis else None
    mixture, confounded = allowing_for_confounders(loop.mixture, state, term, family.design)
    posterior = _posterior(loop, mixture, state)
    tuned = isinstance(term, Surface) and term.free_scale and family.design.averaged
    if tuned and is_designed(rows.sample.x):
        posterior = allowing_between_runs(posterior, term.covariates)
    if state and state.model.shapes:
        mixture, said = constrained(mixture, state.model.shapes, posterior.variance)
        posterior, notes = replace(posterior, mixture=mixture), notes + said
    return Fitted(posterior, loop.family, rows, notes, confounded, state, suspect(loop))
