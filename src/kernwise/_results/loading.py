"""``load``: open a model file."""

import os

from kernwise._errors import KernwiseError
from kernwise._persist import bag_file, point_file
from kernwise._persist.archive import damaged, read_archive
from kernwise._results.bag_fit import BagFit
from kernwise._results.point_fit import Fit
from kernwise._runtime.threads import serial_blas


@serial_blas
def load(path: str | os.PathLike[str]) -> Fit | BagFit:
    """Open a file written by ``save``. It holds no code, and none is run.

    Examples
    --------
    >>> import tempfile, numpy as np, kernwise as kw
    >>> x = np.linspace(0, 6, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> fit = kw.fit({"x": x, "y": y}, "y", "x")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/sine.kw")
    ...     kw.load(f"{folder}/sine.kw").settings == fit.settings
    True
    """
    model, arrays = read_archive(path)
    try:
        if model["kind"] == "bags":
            return BagFit(*bag_file.rebuild(model, arrays))
        return Fit(*point_file.rebuild(model, arrays))
    except KernwiseError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        AssertionError,
    ) as error:
        raise damaged(path, error) from error
