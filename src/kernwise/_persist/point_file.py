"""A fit to points, in a model file."""

from dataclasses import asdict
from typing import Any

from kernwise._design.axes import Axis
from kernwise._design.schema import Schema
from kernwise._fitting.model import Model
from kernwise._io.records import Unit
from kernwise._persist import model_file
from kernwise._persist.archive import Archive
from kernwise._persist.parts import Arrays, covariates_from


def describe(schema: Schema, model: Model) -> Archive:
    fit, arrays = model_file.describe(model)
    columns = {key: value for key, value in asdict(schema).items() if key != "blind"}
    manifest = {"kind": "points", "columns": columns, "fit": fit}
    return Archive(manifest, arrays | {"columns.blind": schema.blind})


def schema_from(saved: dict[str, Any], arrays: Arrays) -> Schema:
    axes = tuple(
        Axis(a["name"], Unit(**a["unit"]), a["warp"], a["low"], a["high"]) for a in saved["axes"]
    )
    return Schema(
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
