"""The one error and the one warning, and checks of single arguments."""

import difflib
import math
import numbers
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class KernwiseError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class UnknownColumn(KernwiseError):
    """A column was asked for that the table lacks."""


class KernwiseWarning(UserWarning):
    """An answer was given, but something about it needs attention."""


def warn(message: str) -> None:
    """Warn at the first caller outside the package."""
    frame: Any = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("kernwise."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, KernwiseWarning, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Our warnings from a block go, once each, into a list that is filled when the block ends."""
    said: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernwiseWarning)
        yield said
    said += dict.fromkeys(str(w.message) for w in caught if w.category is KernwiseWarning)
    for other in caught:
        if other.category is not KernwiseWarning:
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote some names for a message."""
    quoted = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    spellings = {str(name).lower(): name for name in known}
    close = difflib.get_close_matches(str(word).lower(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def one_of(name: str, value: object, choices: Iterable[str], otherwise: str = "") -> str:
    """Check an option that takes one of some words."""
    choices = tuple(choices)
    if isinstance(value, str) and value in choices:
        return value
    other = f", or {otherwise}" if otherwise else ""
    raise KernwiseError(
        f"{name}={value!r} is not known.{suggestion(value, choices)} "
        f"Use one of {listing(choices)}{other}."
    )


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    """Check an option that takes a number strictly between two bounds."""
    if (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and low < float(value) < high
    ):
        return float(value)
    wanted = f" above {low:g}" if high == math.inf else f" between {low:g} and {high:g}"
    wanted = "" if (low, high) == (-math.inf, math.inf) else wanted
    raise KernwiseError(f"{name}={value!r} is not allowed. Give a finite number{wanted}.")


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Check an option that takes an integer, bounds included."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if whole and low <= value <= high:
        return int(value)
    raise KernwiseError(f"{name}={value!r} is not allowed. Give an integer from {low} to {high:,}.")


def flag(name: str, value: object) -> bool:
    """Check an option that is on or off."""
    if isinstance(value, str) or value not in (True, False):
        raise KernwiseError(f"{name}={value!r} is not allowed. Give True or False.")
    return bool(value)
