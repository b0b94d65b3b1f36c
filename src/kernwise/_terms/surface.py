"""A smooth function of several inputs, with a length scale for each."""

import math
from dataclasses import dataclass

import numpy as np

from kernwise._kernels.stationary import Stationary
from kernwise._types import Array

# Each log length scale is normal, about _USUAL sqrt(inputs) ranges, so that two random rows are
# as far apart in any number of inputs.
_USUAL, _SPREAD = 0.3, 1.0
SMOOTHNESSES = (2.5, math.inf)  # equally likely. Each takes a search of its own.


def usual_length(inputs: int) -> float:
    return _USUAL * math.sqrt(inputs)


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
