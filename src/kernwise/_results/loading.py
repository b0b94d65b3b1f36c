"""``load``: open a model file."""

import os

from kernwise._errors import KernwiseError
from kernwise._persist import bag_file, fold_file, model_file, point_file
from kernwise._persist.archive import VERSION, Archive, damaged, read_archive
from kernwise._persist.format1 import reader as format1
from kernwise._persist.format1.baselines import LeftOut
from kernwise._results.bag_fit import BagFit
from kernwise._results.point_fit import Fit
from kernwise._runtime.threads import serial_blas


def _rebuild(archive: Archive) -> Fit | BagFit:
    manifest, arrays, version = archive
    bags = bag_file.rebuild(manifest, arrays) if manifest["kind"] == "bags" else None
    if version == 1:
        model = format1.rebuild(manifest, arrays, bags[1] if bags else None)
    else:
        model = model_file.rebuild(manifest["fit"], arrays)
    result: Fit | BagFit
    if bags is None:
        result = Fit(point_file.schema_from(manifest["columns"], arrays), model)
    elif "folds" in manifest:
        result = BagFit(
            *bags[:2], fold_file.rebuild(manifest["folds"], arrays, *bags, model), model
        )
    else:
        result = BagFit(*bags[:2], LeftOut(model, bags[2]), model)
    result._archive = archive if version < VERSION or (bags and "folds" not in manifest) else None
    return result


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
    archive = read_archive(path)
    try:
        return _rebuild(archive)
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
