"""A fit to points, in a model file."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from kernwise._design.axes import Axis
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._fitting.model import Outcome
from kernwise._io.records import Unit
from kernwise._io.rows import Block
from kernwise._kernels.stationary import Stationary
from kernwise._persist.outcome_file import (
    Arrays,
    covariates_from,
    describe_outcome,
    finite,
    outcome_from,
)
from kernwise._results.integrals import over_data


def describe(schema: Schema, outcome: Outcome) -> tuple[dict[str, Any], Arrays]:
    kernel = outcome.posterior.smoother.system.kernel
    assert isinstance(kernel, Stationary)
    if not isinstance(outcome.observed, Block):  # the rows stay behind, so their averages go along
        over_data(schema, outcome, ())
        for order in np.eye(len(schema.axes), dtype=int).tolist() if kernel.nu > 1 else ():
            with suppress(KernwiseError):  # a warp may have no slope at some row
                over_data(schema, outcome, tuple(order))
    fit, arrays = describe_outcome(outcome)
    columns = {key: value for key, value in asdict(schema).items() if key != "blind"}
    model = {"kind": "points", "columns": columns, "nu": finite(kernel.nu), "fit": fit}
    return model, arrays | {
        "kernel.length_scale": kernel.length_scale,
        "columns.blind": schema.blind,
    }


def rebuild(model: dict[str, Any], arrays: Arrays) -> tuple[Schema, Outcome]:
    saved = model["columns"]
    axes = tuple(
        Axis(a["name"], Unit(**a["unit"]), a["warp"], a["low"], a["high"]) for a in saved["axes"]
    )
    schema = Schema(
        saved["y"],
        saved["level"],
        axes,
        covariates_from(saved["covariates"]),
        saved["weights"],
        saved["mean_weight"],
        saved["cluster"],
        tuple(saved["kept"]),
        arrays["columns.blind"],
    )
    return schema, outcome_from(
        model["fit"], arrays, Stationary(float(model["nu"]), arrays["kernel.length_scale"])
    )
