"""Titles for answers that are computed from other answers."""

from dataclasses import replace

import numpy as np

from kernwise._inference.shown import OTHER_SIDE, Caption
from kernwise._types import Array

_SIGNS = {"+": "+", "-": "−", "*": "×", "/": "÷"}
_OF_TWO = {"+": "sum of", "-": "difference in", "*": "product of", "/": "ratio of"}
_FUNCTIONS = {"exp": "exponential", "sqrt": "square root", "ppf": "quantile", "": "function"}
_LONGEST = 120  # the most characters of a title that are copied into another


def _operand(title: str) -> str:
    """Return a title for use as an operand, in brackets if it is a sum or a difference."""
    title = title[:_LONGEST]
    return f"({title})" if " + " in title or " − " in title else title


def with_numbers(caption: Caption, symbol: str, numbers: Array, flipped: bool) -> Caption:
    other = f"{numbers[0]:g}" if len(numbers) == 1 else "given numbers"
    sides = [_operand(caption.title), other][:: -1 if flipped or symbol == "*" else 1]
    title = f" {_SIGNS[symbol]} ".join(sides).replace("-1 × ", "minus ", symbol == "*")
    inverse = title.startswith("minus ") and caption.exponential and f"1 ÷ {caption.exponential}"
    return Caption(title, caption.inputs, caption.signed or symbol == "-", None, inverse or None)


def of_two(first: Caption, symbol: str, second: Caption, count: int) -> Caption:
    """Return the caption for arithmetic on two answers.

    It keeps the input columns of both. Where they differ, those of the second get a prefix.
    """
    title = f"{_operand(first.title)} {_SIGNS[symbol]} {_operand(second.title)}"
    title = f"{_OF_TWO[symbol]} {first.title[:_LONGEST]}" if first.title == second.title else title
    mine, theirs = (
        {name: own.repeat(count // len(own)) for name, own in side.inputs.items()}
        for side in (first, second)
    )
    mark = OTHER_SIDE[symbol in "+*"]
    for name, own in theirs.items():
        if not np.array_equal(mine.setdefault(name, own), own):
            mine[mark + name] = own
    return Caption(title, mine, first.signed or symbol == "-")


def weighted(caption: Caption, matrix: Array) -> Caption:
    """Return the caption for linear combinations of answers.

    An input column is kept if each combination draws on only one of its values.
    """
    first, used = (matrix != 0).argmax(axis=1), matrix != 0
    kept = {
        name: own[first]
        for name, own in caption.inputs.items()
        if not (used & (own != own[first, None])).any()
    }
    return Caption(f"weighted sum of {caption.title[:_LONGEST]}", kept)


def through(caption: Caption, function: object) -> Caption:
    name, title = getattr(function, "__name__", ""), caption.title
    if name == "exp" and (caption.exponential or title.startswith("log ")):
        title = caption.exponential or title.removeprefix("log ").removeprefix("of ")
    else:
        name = name if name.isidentifier() else ""
        title = f"{_FUNCTIONS.get(name, name)} of {_operand(title)}"
    return replace(caption, title=title, signed=False, exponential=None)
