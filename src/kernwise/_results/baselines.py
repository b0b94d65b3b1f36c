"""Leave-one-out errors of a fit to bags, beside those of simple models."""

from dataclasses import replace

import numpy as np

from kernwise._fitting.cross_validation import left_out_residuals
from kernwise._fitting.likelihood import ridge_bounds
from kernwise._fitting.model import Outcome
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.screening import common_scale, subsample
from kernwise._fitting.tuning import tune
from kernwise._io.rows import Block
from kernwise._kernels.outer import Embedded, Outer, typical_distance
from kernwise._runtime.threads import serial_blas
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import INDEPENDENT
from kernwise._types import Array


def own_errors(outcome: Outcome) -> Array:
    """Each label less its prediction from the other bags. One step of a robust fit's iteration."""
    smoother = outcome.posterior.smoother
    working = smoother.rows.sample
    return outcome.observed.sample.y - working.y + left_out_residuals(smoother, working)


def _errors_on_means(rows: Block, outer: str) -> Array:
    recipe = Recipe(Outer(outer, typical_distance(rows.x)), free_scale=False)
    if outer != "linear":
        few = subsample(rows, 500)
        choice = common_scale(
            DenseSolver(few), recipe, INDEPENDENT, (-0.7, 1.9), ridge_bounds(len(few))
        )
        recipe = replace(recipe, kernel=choice.kernel)
    return left_out_residuals(tune(rows, recipe).smoother, rows)


@serial_blas
def compare(outcome: Outcome, means: Embedded) -> dict[str, Array]:
    observed = outcome.observed
    assert isinstance(observed, Block)
    rows, count = replace(observed, x=means).sample, len(observed.sample)
    errors = {
        "kernwise": own_errors(outcome),
        "mean": (rows.y - rows.y.mean()) * count / (count - 1),
        "ridge on bag means": _errors_on_means(rows, "linear"),
        "kernel ridge on bag means": _errors_on_means(rows, "gaussian"),
    }
    squares = np.array(list(errors.values())) ** 2
    rmse = np.sqrt(squares.mean(axis=1))
    error = squares.std(axis=1, ddof=1) / (2 * np.sqrt(count) * np.maximum(rmse, 1e-300))
    return {"model": np.array(list(errors), dtype=object), "rmse": rmse, "std_error": error}
