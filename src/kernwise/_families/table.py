"""From the user's options to a family."""

from kernwise._design.design import Design
from kernwise._errors import KernwiseError, one_of
from kernwise._families.contract import Family
from kernwise._families.gaussian import Gaussian
from kernwise._families.pinball import Pinball
from kernwise._families.windowed import LOSSES, custom

_NAMED: dict[str, Family] = {"squared": Gaussian(), **LOSSES}


def family_of(design: Design) -> Family:
    loss = design.loss
    if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
        chosen: Family = custom(*loss)
    else:
        chosen = _NAMED[one_of("loss", loss, _NAMED, "a pair of functions (V, dV)")]
    if design.quantile is None:
        return chosen
    if chosen.stages:
        raise KernwiseError(
            "quantile has its own loss, which already resists outliers. Leave loss out."
        )
    return Pinball(design.quantile)
