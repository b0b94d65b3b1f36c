"""Kernels, in a model file."""

from typing import Any

import numpy as np

from kernwise._kernels.focused import Focused
from kernwise._kernels.outer import Outer
from kernwise._kernels.outer_sum import OuterSum, Summand
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.shapes import Expansions, Waves, WithShapes
from kernwise._kernels.stationary import Stationary
from kernwise._persist.format2.parts import Arrays


def summands_from(saved: list[dict[str, Any]]) -> tuple[Summand, ...]:
    return tuple(
        Summand(s["kind"], s["feature"], tuple(s["columns"]), Outer(**s["outer"]), s["centred"])
        for s in saved
    )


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
