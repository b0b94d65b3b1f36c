"""Kernel regression that answers questions, with intervals that hold."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from kernwise._errors import KernwiseError, KernwiseWarning
from kernwise._version import __version__

if _TYPE_CHECKING:
    from kernwise._design.smooth import smooth
    from kernwise._inference.crossing import Crossing
    from kernwise._inference.estimates import Estimates
    from kernwise._inference.extremum import Extremum
    from kernwise._results.bag_fit import BagFit
    from kernwise._results.comparison import compare
    from kernwise._results.fit_bags import fit_bags
    from kernwise._results.fit_points import fit
    from kernwise._results.loading import load
    from kernwise._results.point_fit import Fit
    from kernwise._sklearn.bags import BagClassifier, BagRegressor
    from kernwise._sklearn.points import KernelClassifier, KernelRegressor

__all__ = [
    "BagClassifier",
    "BagFit",
    "BagRegressor",
    "Crossing",
    "Estimates",
    "Extremum",
    "Fit",
    "KernelClassifier",
    "KernelRegressor",
    "KernwiseError",
    "KernwiseWarning",
    "__version__",
    "compare",
    "fit",
    "fit_bags",
    "load",
    "smooth",
]

_HOMES = {
    "BagClassifier": "_sklearn.bags",
    "KernelClassifier": "_sklearn.points",
    "BagFit": "_results.bag_fit",
    "BagRegressor": "_sklearn.bags",
    "Crossing": "_inference.crossing",
    "compare": "_results.comparison",
    "Estimates": "_inference.estimates",
    "Extremum": "_inference.extremum",
    "Fit": "_results.point_fit",
    "KernelRegressor": "_sklearn.points",
    "fit": "_results.fit_points",
    "fit_bags": "_results.fit_bags",
    "load": "_results.loading",
    "smooth": "_design.smooth",
}


def __getattr__(name: str) -> object:
    # Names load on first use, so that only the estimators pay for scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module 'kernwise' has no attribute {name!r}")
    globals()[name] = getattr(_import_module(f"kernwise.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
