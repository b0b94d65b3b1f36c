"""A smooth function of several inputs, with a length scale for each."""

import math
from dataclasses import dataclass

import numpy as np

from kernwise._kernels.questions import Kernel
from kernwise._kernels.shapes import Quadratics, WithShapes
from kernwise._kernels.stationary import Stationary
from kernwise._types import Array

# Each log length scale is normal, about _USUAL sqrt(inputs) ranges, so that two random rows are
# as far apart in any number of inputs.
_USUAL, _SPREAD = 0.3, 1.0
_QUADRATIC = (3.0, 30.0, 300.0, 3e3, 3e4)  # the quadratic's variance over that of the kernel
_SETTINGS = 5  # the most values per input for which the rows count as a designed experiment
SMOOTHNESSES = (2.5, math.inf)  # equally likely. Each takes a search of its own.
_EXACT_SPREAD = 3.0  # exact runs show which inputs hardly matter, so scales may be far longer
_DENSE = 15  # exact runs for each input, with fewer of which the Gaussian kernel claims too much


def smoothnesses(exact: bool, rows_per_input: float) -> tuple[float, ...]:
    """Return the values of nu to average over, which are equally likely."""
    if not exact:
        return SMOOTHNESSES
    return (2.5, 3.5, math.inf) if rows_per_input >= _DENSE else (2.5, 3.5)


def usual_length(inputs: int) -> float:
    return _USUAL * math.sqrt(inputs)


def is_designed(x: Array) -> bool:
    """Whether these rows are the runs of a designed experiment: a few settings of each input."""
    return all(len(np.unique(column)) <= _SETTINGS for column in x.T)


def quadratic_kernels(inputs: int, designed: bool) -> list[Kernel]:
    """Return equally likely kernels: a quadratic, plus a Matérn part of smaller variance.

    A designed experiment cannot tell a large Matérn part from the quadratic, so there the largest
    is left out.
    """
    lengths, shapes = np.full(inputs, usual_length(inputs)), Quadratics()
    return [WithShapes(Stationary(2.5, lengths), shapes, ratio) for ratio in _QUADRATIC[designed:]]


def log_length_prior(log_lengths: Array, exact: bool = False) -> tuple[float, Array]:
    """Return the log prior density of the log length scales, and its gradient."""
    apart = log_lengths - math.log(usual_length(len(log_lengths)))
    spread = np.where(exact & (apart > 0), _EXACT_SPREAD, _SPREAD)
    return -float(np.square(apart / spread).sum()) / 2, -apart / spread**2


@dataclass(frozen=True, eq=False)
class Surface:
    kernel: Stationary
    free_scale: bool
    smoothnesses: tuple[float, ...]
    covariates: int = 0
    exact: bool = False  # whether the rows are free of noise

    of_points = True
