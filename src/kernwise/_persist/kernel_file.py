"""Kernels, in a model file."""

from dataclasses import asdict
from functools import singledispatch
from typing import Any

import numpy as np

from kernwise._kernels.focused import Focused
from kernwise._kernels.outer import Outer
from kernwise._kernels.outer_sum import OuterSum, Summand
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.shapes import Expansions, Waves, WithShapes
from kernwise._kernels.stationary import Stationary
from kernwise._persist.parts import Arrays, finite, named


@singledispatch
def describe(kernel: Any, arrays: Arrays) -> dict[str, Any]:
    """What is large goes into ``arrays``. The settings of an average share their shapes."""
    raise TypeError(f"{type(kernel).__name__} has no place in a model file")


@describe.register
def _(kernel: Stationary, arrays: Arrays) -> dict[str, Any]:
    return {"kind": "stationary", "nu": finite(kernel.nu), "scales": kernel.length_scale.tolist()}


@describe.register
def _(kernel: Focused, arrays: Arrays) -> dict[str, Any]:
    return {"kind": "focused", "of": describe(kernel.stationary, arrays)} | asdict(kernel.focus)


@describe.register
def _(kernel: Outer, arrays: Arrays) -> dict[str, Any]:
    return {"kind": "outer"} | asdict(kernel)


@describe.register
def _(kernel: OuterSum, arrays: Arrays) -> dict[str, Any]:
    summands = [asdict(summand) for summand in kernel.summands]
    return {"kind": "outer sum", "summands": summands, "weights": kernel.weights.tolist()}


def summands_from(saved: list[dict[str, Any]]) -> tuple[Summand, ...]:
    return tuple(
        Summand(s["kind"], s["feature"], tuple(s["columns"]), Outer(**s["outer"]), s["centred"])
        for s in saved
    )


@describe.register
def _(kernel: WithShapes, arrays: Arrays) -> dict[str, Any]:
    parts = {"of": describe(kernel.kernel, arrays), "shapes": describe(kernel.shapes, arrays)}
    return {"kind": "with shapes", "variance": kernel.variance} | parts


@describe.register
def _(shapes: Waves, arrays: Arrays) -> dict[str, Any]:
    arrays |= named("waves", heights=shapes.heights)
    return {"kind": "waves", "inputs": shapes.inputs}


@describe.register
def _(shapes: Expansions, arrays: Arrays) -> dict[str, Any]:
    arrays |= named("expansions", points=shapes.points, coefficients=shapes.coefficients)
    return {"kind": "expansions", "of": describe(shapes.kernel, arrays)}


def rebuild(saved: dict[str, Any], arrays: Arrays) -> Any:
    inner: Any = rebuild(saved["of"], arrays) if "of" in saved else None
    match saved["kind"]:
        case "stationary":
            return Stationary(float(saved["nu"]), np.array(saved["scales"], dtype=float))
        case "focused":
            return Focused(inner, Respacing(saved["centre"], saved["width"]))
        case "outer":
            return Outer(saved["name"], saved["scale"])
        case "outer sum":
            return OuterSum(summands_from(saved["summands"]), np.array(saved["weights"], float))
        case "with shapes":
            return WithShapes(inner, rebuild(saved["shapes"], arrays), saved["variance"])
        case "waves":
            return Waves(tuple(saved["inputs"]), arrays["waves.heights"])
        case "expansions":
            return Expansions(inner, arrays["expansions.points"], arrays["expansions.coefficients"])
    raise ValueError(f"an unknown kernel, {saved['kind']!r}")
