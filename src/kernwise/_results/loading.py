"""``load``: open a model file."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._families.response import size_of
from kernwise._fitting.model import Model
from kernwise._io.rows import Block
from kernwise._persist.archive import VERSION, Archive, damaged, read_archive
from kernwise._persist.format1 import reader as format1
from kernwise._persist.format1.baselines import LeftOut
from kernwise._persist.format2 import bag_file, fold_file, model_file, point_file
from kernwise._persist.objects import contents_of
from kernwise._results.bag_fit import BagFit
from kernwise._results.bag_sum_fit import BagSumFit
from kernwise._results.point_fit import Fit
from kernwise._runtime.threads import serial_blas


def _with_masses(model: Model) -> Model:
    """Restore each row's weight in averages, which older files omit, from its size and weight."""
    rows, response = model.observed, model.response
    if not (response and isinstance(rows, Block) and rows.mass is None):
        return model
    sizes = size_of(rows) + np.zeros(len(rows))
    mass = rows.weighted(sizes) if response.distribution.whole else sizes
    return replace(model, observed=replace(rows, mass=mass)) if np.ptp(mass) else model


def _older(archive: Archive) -> dict[str, Any]:
    """The contents of a file of format 1 or 2, as format 3 has them."""
    manifest, arrays, version = archive
    bags = bag_file.rebuild(manifest, arrays) if manifest["kind"] == "bags" else None
    if version == 1:
        model = format1.rebuild(manifest, arrays, bags[1] if bags else None)
    else:
        model = _with_masses(model_file.rebuild(manifest["fit"], arrays))
    if bags is None:
        return {"schema": point_file.schema_from(manifest["columns"], arrays), "model": model}
    folds = manifest.get("folds") and fold_file.rebuild(manifest["folds"], arrays, *bags, model)
    validation = folds or LeftOut(model, bags[2])
    return {"schema": bags[0], "embedder": bags[1], "validation": validation, "model": model}


def _rebuild(archive: Archive) -> Fit | BagFit:
    contents = contents_of(archive) if archive.version == VERSION else _older(archive)
    if "features" in contents:
        return BagSumFit(**contents)
    return (BagFit if "embedder" in contents else Fit)(**contents)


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
