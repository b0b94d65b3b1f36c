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
_QUADRATIC = (3.0, 30.0, 300.0, 3e3, 3e4)  # its variance, over that of the kernel beside it
SMOOTHNESSES = (2.5, math.inf)  # equally likely. Each takes a search of its own.


def usual_length(inputs: int) -> float:
    return _USUAL * math.sqrt(inputs)


def quadratic_kernels(inputs: int) -> list[Kernel]:
    """Equally likely: a quadratic, with a kernel for the rest that is as loud or far fainter."""
    lengths, shapes = np.full(inputs, usual_length(inputs)), Quadratics()
    return [WithShapes(Stationary(2.5, lengths), shapes, ratio) for ratio in _QUADRATIC]


def log_length_prior(log_lengths: Array) -> tuple[float, Array]:
    """Of the length scales, with its gradient."""
    apart = (log_lengths - math.log(usual_length(len(log_lengths)))) / _SPREAD
    return -float(np.square(apart).sum()) / 2, -apart / _SPREAD


@dataclass(frozen=True, eq=False)
class Surface:
    kernel: Stationary
    free_scale: bool
    smoothnesses: tuple[float, ...]
    covariates: int = 0

    of_points = True
