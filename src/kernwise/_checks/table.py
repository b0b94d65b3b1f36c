"""Every check that applies to a fit."""

import numpy as np

from kernwise._checks import noise, outcomes, structure
from kernwise._checks.residuals import Diagnosed
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

_CHECKS = (
    structure.shape,
    structure.interaction,
    noise.distribution,
    noise.dispersion,
    noise.serial,
    structure.overlap,
    noise.influence,
    outcomes.proportional_hazards,
    outcomes.proportional_odds,
    outcomes.zeros,
    outcomes.centiles,
)


@serial_blas
def checked(fit: Diagnosed) -> dict[str, Array]:
    """Run the checks that apply, and return the table's columns.

    Without noise, the residuals are rounding error, and only the overlap can be checked.
    """
    exact = fit.noiseless
    each = {
        check.__name__.replace("_", " "): check(fit)
        for check in ((structure.overlap,) if exact else _CHECKS)
    }
    found = {name: finding for name, finding in each.items() if finding is not None}
    return {
        "check": np.array(list(found), dtype=object),
        "passed": np.array([finding.passed for finding in found.values()], dtype=bool),
        "finding": np.array([finding.sentence for finding in found.values()], dtype=object),
    }
