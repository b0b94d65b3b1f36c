"""Small things that every model file holds, from its manifest and arrays."""

import math
from dataclasses import replace
from typing import Any

from kernwise._design.axes import Axis
from kernwise._design.linear import Covariate
from kernwise._design.outcome import Outcome
from kernwise._families.variance import VarianceFunction
from kernwise._io.records import Unit
from kernwise._io.rows import OPTIONAL, Block, Rows
from kernwise._io.streamed import Streamed
from kernwise._kernels.outer import Embedded
from kernwise._types import Array, Points

Arrays = dict[str, Array]


def unit_from(saved: dict[str, Any] | None) -> Unit | None:
    return Unit(saved["kind"], saved["zone"]) if saved else None


def axis_from(saved: dict[str, Any]) -> Axis:
    return Axis(**{**saved, "unit": Unit(**saved["unit"])})


def outcome_from(saved: dict[str, Any] | None) -> Outcome:
    return replace(Outcome(**saved), levels=tuple(saved["levels"])) if saved else Outcome()


def covariates_from(saved: list[dict[str, Any]]) -> tuple[Covariate, ...]:
    return tuple(
        Covariate(
            c["name"],
            unit_from(c["unit"]),
            tuple(c["levels"]),
            c["centre"],
            c["scale"],
            tuple(c["means"]),
        )
        for c in saved
    )


def points_from(prefix: str, arrays: Arrays) -> Points:
    x, sizes = arrays[f"{prefix}.x"], arrays.get(f"{prefix}.sizes")
    return x if sizes is None else Embedded(x, sizes)


def block_from(prefix: str, arrays: Arrays, clusters: int) -> Block:
    optional: dict[str, Any] = {name: arrays.get(f"{prefix}.{name}") for name in OPTIONAL}
    terms, y = arrays[f"{prefix}.terms"], arrays[f"{prefix}.y"]
    return Block(points_from(prefix, arrays), terms, y, clusters=clusters, **optional)


def rows_from(saved: dict[str, Any], arrays: Arrays) -> tuple[Rows, Rows]:
    """The observed rows and the working ones. Of a streamed table, only the sample was kept."""
    block = block_from("rows", arrays, saved["clusters"])
    working = replace(
        block, y=arrays.get("working.y", block.y), weight=arrays.get("working.weight")
    )
    working = replace(working, excess=arrays.get("working.excess"), size=None, offset=None)
    if saved["streamed"]:
        return Streamed(None, None, saved["n"], block), Streamed(None, None, saved["n"], working)
    return replace(block, count=saved["n"]), replace(working, count=saved["n"])


def noise_from(saved: dict[str, Any] | None, arrays: Arrays) -> VarianceFunction | None:
    if not saved:
        return None
    inputs = tuple(saved["inputs"])
    knots, heights = zip(*(arrays[f"noise.{k}"] for k in range(len(inputs))), strict=True)
    return VarianceFunction(inputs, knots, heights, saved["dimension"])


def settings_from(saved: dict[str, Any]) -> dict[str, Any]:
    if "family" not in saved:
        saved = saved | {
            "family": "gaussian",
            "link": "identity",
            "dispersion": saved["noise_sd"] ** 2,
        }
    return {
        key: [*map(float, value)]
        if isinstance(value, list)
        else math.inf
        if value == "inf"
        else value
        for key, value in saved.items()
    }


def remembered_from(arrays: Arrays) -> Arrays:
    prefix = "remembered."
    return {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}
