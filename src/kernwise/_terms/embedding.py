"""A function of a bag's distribution: an outer kernel on the bags' embeddings."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._kernels.outer import Embedded, Outer, typical_distance

LOG_SCALES = (-0.7, 1.9)  # the range of the outer scale, in typical distances between bags
_SCALES = 5
_KINDS = {"linear": 0.2, "gaussian": 0.4, "cauchy": 0.4}  # from the smoothest to the roughest


@dataclass(frozen=True, eq=False)
class Embedding:
    kernel: Any  # an outer kernel or, if there is nothing to tune, a sum of them
    covariates: int = 0
    open_kind: bool = False  # whether an average may try other outer kernels
    open_scale: bool = False  # whether an average may try other scales

    of_points = False
    free_scale = False  # a single kernel's scale is chosen along with the embedding

    def priors(self, bags: Embedded) -> list[tuple[Outer, float]]:
        """Return the candidate outer kernels, each with its log prior weight."""
        scales = typical_distance(bags) * np.exp(np.linspace(*LOG_SCALES, _SCALES))
        found = []
        for kind, weight in (_KINDS if self.open_kind else {self.kernel.name: 1.0}).items():
            if kind == "linear":
                found += [(Outer(kind), math.log(weight))] if self.open_scale else []
            elif self.open_scale:
                found += [(Outer(kind, float(s)), math.log(weight / _SCALES)) for s in scales]
            else:
                found.append((Outer(kind, self.kernel.scale), math.log(weight)))
        return found or [(self.kernel, 0.0)]
