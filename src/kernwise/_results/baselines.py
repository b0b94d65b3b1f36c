"""Leave-one-out errors of a fit to bags, beside those of simple models."""

from dataclasses import replace
from typing import cast

import numpy as np

from kernwise._design.design import Design
from kernwise._families.response import offset_of, size_of
from kernwise._fitting.likelihood import ridge_bounds
from kernwise._fitting.model import Model
from kernwise._fitting.one_kernel import one_kernel
from kernwise._fitting.screening import common_scale, subsample
from kernwise._fitting.tuned import Round
from kernwise._io.rows import Block
from kernwise._kernels.outer import Embedded, Outer, typical_distance
from kernwise._runtime.threads import serial_blas
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.embedding import LOG_SCALES, Embedding
from kernwise._types import Array

_PLAIN = Design(y="label", x=("bag means",), tune="reml")


def own_errors(model: Model) -> Array:
    """Each label less its prediction from the other bags. One step of a robust fit's iteration."""
    mixture = model.posterior.mixture
    working = mixture.rows.sample
    observed = model.observed.sample
    predicted = working.y - mixture.left_out_residuals(working) + offset_of(observed)
    return observed.y - (
        size_of(observed) * model.response.scale.mean(predicted) if model.response else predicted
    )


def _errors_on_means(rows: Block, outer: str) -> Array:
    kernel = Outer(outer, typical_distance(rows.x))
    if outer != "linear":
        few = subsample(rows, 500)
        best = common_scale(DenseSolver(few), kernel, _PLAIN, LOG_SCALES, ridge_bounds(len(few)))
        kernel = cast(Outer, best.kernel)
    return one_kernel(rows, Embedding(kernel), _PLAIN, Round()).mixture.left_out_residuals(rows)


@serial_blas
def compare(model: Model, means: Embedded) -> dict[str, Array]:
    observed = model.observed
    assert isinstance(observed, Block)
    rows, count = replace(observed, x=means).sample, len(observed.sample)
    size = size_of(rows)  # all are scored for one trial or unit of exposure
    rows = replace(rows, y=rows.y / size, size=None, offset=None)
    errors = {
        "kernwise": own_errors(model) / size,
        "mean": (rows.y - rows.y.mean()) * count / (count - 1),
        "ridge on bag means": _errors_on_means(rows, "linear"),
        "kernel ridge on bag means": _errors_on_means(rows, "gaussian"),
    }
    squares = np.array(list(errors.values())) ** 2
    rmse = np.sqrt(squares.mean(axis=1))
    error = squares.std(axis=1, ddof=1) / (2 * np.sqrt(count) * np.maximum(rmse, 1e-300))
    return {"model": np.array(list(errors), dtype=object), "rmse": rmse, "std_error": error}
