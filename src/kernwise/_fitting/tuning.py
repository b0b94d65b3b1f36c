"""From rows and a recipe to a tuned linear fit: screen on a stand-in, finish on the solver."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kernwise._fitting.cross_validation import cross_validated
from kernwise._fitting.likelihood import Restricted, bounds_under, ridge_bounds
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.relevance import surface_screen
from kernwise._fitting.screening import Choice, Screen, common_scale, line_screen, subsample
from kernwise._fitting.search import Bounds, climb, refine_ridge
from kernwise._fitting.smoother import Smoother
from kernwise._io.rows import Rows
from kernwise._kernels.stationary import Stationary
from kernwise._solvers.choice import plan
from kernwise._solvers.contract import System
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import INDEPENDENT, Dependence

_SPECTRAL = 1500  # rows up to which a dense eigendecomposition is worth its time


@dataclass(frozen=True, eq=False)
class Tuned:
    smoother: Smoother
    choice: Choice
    notes: list[str]
    unfinished: bool  # a draft whose rank has yet to grow


def usual_gap(rows: Rows) -> float:
    """The median gap between neighbours along the one input."""
    return float(np.median(np.diff(np.sort(rows.sample.x[:, 0]))))


def screen_for(rows: Rows, recipe: Recipe, ridges: Bounds, start: Choice | None = None) -> Screen:
    """The search that suits the kernel."""
    sample = rows.sample.distinct()
    if not isinstance(recipe.kernel, Stationary):
        solver = DenseSolver(subsample(sample, 400 if len(sample) <= _SPECTRAL else 800))
        return lambda dependence: common_scale(solver, recipe, dependence, (0.0, 0.0), ridges)
    if recipe.on_a_line:
        return line_screen(sample, recipe, ridges)
    return surface_screen(sample, recipe, ridges, start)


def _with_dependence(screen: Screen, rows: Rows, recipe: Recipe) -> Choice:
    """Tune under the noise model, or dependent noise would be fitted as signal."""
    if recipe.noise == "ar1":
        gap = usual_gap(rows)
        at = cache(lambda t: screen(Dependence(math.tanh(t), gap)))
        return at(climb(lambda t: at(t).score, (0.0, 0.4, 0.8, 1.2, 1.7), (-2.0, 4.0), 0.03))
    if rows.sample.clusters:
        at = cache(lambda t: screen(Dependence(ratio=math.exp(t))))
        return at(climb(lambda t: at(t).score, (-3.0, -0.5, 2.0), (-8.0, 12.0), 0.15))
    return screen(INDEPENDENT)


def tune(
    rows: Rows,
    recipe: Recipe,
    start: Choice | None = None,
    draft: bool = False,
    screen: bool = True,
) -> Tuned:
    """Choose what the recipe leaves open. Without ``screen``, keep the start's kernel."""
    serial = recipe.noise == "ar1"
    solvers = replace(
        plan(recipe.solver, recipe.rank, rows, recipe.kernel, serial, recipe.given), draft=draft
    )
    ridges = ridge_bounds(rows.n)
    if recipe.penalty is not None:
        ridges = (math.log(rows.n * recipe.penalty),) * 2
    choice = Choice(recipe.kernel, math.exp(ridges[0]))
    if start is not None and not screen:
        choice = start
    elif not recipe.given or serial or rows.sample.clusters:
        choice = _with_dependence(screen_for(rows, recipe, ridges, start), rows, recipe)
    ridges = bounds_under(choice.dependence, rows.sample, ridges)

    def build(trial: Choice) -> tuple[System, list[str]]:
        return solvers.system(rows, trial.kernel, trial.dependence, trial.ridge)

    if recipe.tune != "reml" and not recipe.given and screen:
        choice = cross_validated(lambda trial: build(trial)[0], recipe, choice, ridges)
    system, notes = build(choice)
    costly = system.solver.name == "dense" and len(rows.sample) > _SPECTRAL
    if recipe.tune == "reml" and recipe.penalty is None and not costly:
        criterion = Restricted.of(rows, recipe)
        profile = lambda at: criterion(np.exp(at), *system.likelihood(np.exp(at)))  # noqa: E731
        screened = choice.ridge
        choice = replace(
            choice, ridge=math.exp(refine_ridge(profile, math.log(screened), ridges)[0])
        )
        if choice.ridge < screened / 5 and not notes and system.solver.name in ("grid", "nystrom"):
            system, notes = build(choice)  # the basis was sized for a smoother fit
    if recipe.penalty is None and math.log(choice.ridge) > ridges[1] - 0.01:
        notes = [
            *notes,
            (
                "Tuning stopped at a bound, the largest penalty allowed: the data show nothing "
                "beyond "
                "the fit's linear terms. A pattern too faint to detect may lie outside the "
                "intervals."
            ),
        ]
    elif choice.shortest or (recipe.penalty is None and math.log(choice.ridge) < ridges[0] + 0.01):
        what = "shortest length scale" if choice.shortest else "smallest penalty"
        notes = [
            *notes,
            (
                f"Tuning stopped at a bound, the {what} allowed: the data look free of noise, or "
                "vary "
                "faster than the rows are spaced. Intervals between rows rest on the kernel alone. "
                "If you know the noise, give its standard deviation as noise."
            ),
        ]
    unfinished = draft and recipe.rank is None and system.solver.name == "nystrom"
    return Tuned(Smoother(system, choice.ridge), choice, notes, unfinished)
