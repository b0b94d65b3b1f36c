"""Baselines for a file that cannot be fitted again: leave-one-out, with the settings held."""

from dataclasses import dataclass, replace
from typing import cast

from kernwise._bags.folds import error_table
from kernwise._design.design import Design
from kernwise._errors import KernwiseError
from kernwise._families.response import Response, offset_of, size_of
from kernwise._fitting.kernels.one_kernel import one_kernel
from kernwise._fitting.kernels.screening import common_scale, subsample
from kernwise._fitting.likelihood import ridge_bounds
from kernwise._fitting.model import Model
from kernwise._fitting.tuned import Round
from kernwise._io.rows import Block
from kernwise._kernels.outer import Embedded, Outer, typical_distance
from kernwise._runtime.threads import serial_blas
from kernwise._saving import saved
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.embedding import LOG_SCALES, Embedding
from kernwise._types import Array

_PLAIN = Design(y="label", x=("bag means",), tune="reml")


def _own_errors(model: Model) -> Array:
    """Return each label's leave-one-out error. For a robust fit it is a one-step approximation."""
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


@saved("format 1 validation")
@dataclass(frozen=True, eq=False)
class LeftOut:
    model: Model
    means: Embedded

    method, brief = "leave-one-out errors, with the settings held", "without the bag"

    @property
    def predicted(self) -> Array:
        return self.model.observed.sample.y - _own_errors(self.model)

    def held_out(self) -> Array:
        raise KernwiseError(
            "This model was saved by an earlier release, without what is needed to fit it on "
            "folds. Fit the data again."
        )

    @serial_blas
    def baselines(self, response: Response | None) -> dict[str, Array]:
        rows = replace(self.model.observed.sample, x=self.means)
        size, count = size_of(rows), len(rows)  # all are scored for one trial or unit of exposure
        rows = replace(rows, y=rows.y / size, size=None, offset=None)
        errors = {
            "kernwise": _own_errors(self.model) / size,
            "mean": (rows.y - rows.y.mean()) * count / (count - 1),
            "ridge on bag means": _errors_on_means(rows, "linear"),
            "kernel ridge on bag means": _errors_on_means(rows, "gaussian"),
        }
        return error_table(errors)
