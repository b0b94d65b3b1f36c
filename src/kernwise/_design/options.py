"""Checks of users' options, one at a time."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from kernwise._design.axes import WARPS
from kernwise._errors import KernwiseError, flag, number, one_of, whole_number
from kernwise._runtime import limits

NOISES = ("auto", "constant", "varying", "ar1", "plug-in")
RATES = ("pointwise", "uniform", "l2")
TUNINGS = ("auto", "reml", "loo", "gcv")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def names(role: str, value: Any) -> tuple[str, ...]:
    """Check an option that names one column or several, and return the names as a tuple."""
    given = [] if value is None else [value] if isinstance(value, str | int) else value
    if not hasattr(given, "__iter__") or not all(isinstance(item, str | int) for item in given):
        raise KernwiseError(
            f"{role} must name columns of the data, and got {value!r:.60}. Put the values in the "
            "table, and give their name."
        )
    found = tuple(str(item) for item in given)
    if len(set(found)) < len(found):
        raise KernwiseError(f"{role} names a column twice. Name each once.")
    return found


def name(role: str, value: Any, required: bool = False) -> str | None:
    found = names(role, value)
    if len(found) > 1 or (required and not found):
        raise KernwiseError(f"{role} takes one column, and got {len(found)}. Give one name.")
    return found[0] if found else None


def per_input(option: str, value: Any, inputs: tuple[str, ...]) -> tuple[float, ...] | None:
    """A positive number for each input, from one number, a list or a dict. None is automatic."""
    if is_auto(value):
        return None
    if isinstance(value, dict):
        value = [value.get(column) for column in inputs]
    several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    values = list(value) if several else [value]
    if len(values) not in (1, len(inputs)):
        raise KernwiseError(
            f"{option} has {len(values)} values for {len(inputs)} inputs. Give one, or one for "
            "each."
        )
    return tuple(number(option, item) for item in values) * (len(inputs) // len(values))


def number_or_auto(option: str, value: Any) -> float | None:
    return None if is_auto(value) else number(option, value)


def word_or_auto(option: str, value: Any, words: tuple[str, ...]) -> str | None:
    return None if is_auto(value) else one_of(option, value, words)


def flag_or_auto(option: str, value: Any) -> bool | None:
    return None if is_auto(value) else flag(option, value)


def noise(value: Any) -> str:
    """Return the name of the noise model, which is "known" for a number."""
    known = not isinstance(value, str)
    return "known" if known else one_of("noise", value, NOISES, "a standard deviation")


def noise_sd(value: Any) -> float | None:
    if isinstance(value, str):
        return None
    return (
        0.0
        if isinstance(value, numbers.Real) and value == 0 and value is not False
        else number("noise", value)
    )


def quantile(value: Any) -> float | None:
    return None if value is None else number("quantile", value, 0, 1)


def penalty(value: Any) -> float | None:
    return None if isinstance(value, str) else number("penalty", value, 1e-100, 1e100)


def rate(penalty: Any) -> str | None:
    """Return the name of the penalty's rate in n, or None if it is a number or "auto"."""
    if not isinstance(penalty, str) or is_auto(penalty):
        return None
    return one_of("penalty", penalty, ("auto", *RATES), "a number")


def rank(value: Any) -> int | None:
    return None if is_auto(value) else whole_number("rank", value, 1, limits.RANK)


def seed(value: Any) -> int:
    return whole_number("seed", value, 0, 2**63 - 2)


def progress(value: Any) -> bool | None:
    return None if value is None else flag_or_auto("progress", value)


def remedy(missing: Any, choices: tuple[str, ...] = ("drop", "error")) -> str | None:
    """Return the advice for an error about a missing value, or None if that is no error."""
    refused = one_of("missing", missing, choices) == "error"
    return "Fill it in, or use missing='drop'." if refused else None


def interactions(value: Any) -> int:
    """Return the most pairwise interactions that the fit may add to a sum."""
    if isinstance(value, str):
        one_of("interactions", value, ("auto",), "the most pairs, such as 0")
        return limits.PAIRS
    return whole_number("interactions", value, 0, limits.PAIRS)


def warps(warp: Any, inputs: tuple[str, ...]) -> dict[str, str]:
    chosen = warp if isinstance(warp, Mapping) else dict.fromkeys(inputs, warp)
    return {
        one_of("warp column", str(column), inputs): one_of("warp", kind, WARPS)
        for column, kind in chosen.items()
        if kind is not None
    }


def smoothness(kernel: Any, nu: Any) -> float | None:
    """Return Matérn's nu, which is infinite for the Gaussian kernel and None if automatic."""
    if one_of("kernel", kernel, ("matern", "gaussian")) == "gaussian":
        if not is_auto(nu) and nu != math.inf:
            raise KernwiseError(
                "nu belongs to the Matérn kernel. Leave it out with kernel='gaussian'."
            )
        return math.inf
    if is_auto(nu):
        return None
    return math.inf if nu == math.inf else number("nu", nu, 0, limits.NU)
