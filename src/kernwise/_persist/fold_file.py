"""What a model file holds so that a fit to bags can be fitted again on folds."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kernwise._design.bag_preparation import BagSchema
from kernwise._design.design import BagDesign
from kernwise._families.table import DISTRIBUTIONS
from kernwise._fitting.bag_choice import Regression
from kernwise._fitting.folds import Folds, Predicted
from kernwise._fitting.model import Model
from kernwise._kernels.outer import Embedded
from kernwise._persist import kernel_file
from kernwise._persist.parts import Arrays, named
from kernwise._terms.embedder import Embedder

_OPTIONS = (
    *("noise", "noise_sd", "loss", "loss_scale", "quantile", "penalty", "tune", "intercept"),
    *("solver", "seed", "family", "link", "inner", "inner_scale", "outer", "outer_scale", "shrink"),
)


def describe(folds: Folds, arrays: Arrays) -> dict[str, Any]:
    design = folds.regression.design
    options = {name: getattr(design, name) for name in _OPTIONS}
    arrays |= named("folds", summaries=folds.summaries)
    if not isinstance(design.loss, str):  # a file holds no functions, so it holds their results
        options["loss"] = None
        arrays |= named("folds", own=np.concatenate([own.means for own in folds.own]))
    others = folds.candidates if len(folds.candidates) > 1 else []
    arrays |= {f"candidates.{k}": bags.coordinates for k, bags in enumerate(others)}
    return {
        "options": options,
        "support": design.support and design.support.name,
        "covariates": folds.regression.covariates,
        "summands": [asdict(summand) for summand in folds.regression.summands],
        "candidates": len(others),
    }


def rebuild(
    saved: dict[str, Any],
    arrays: Arrays,
    schema: BagSchema,
    embedder: Embedder,
    means: Embedded,
    model: Model,
) -> Folds:
    support: Any = saved["support"] and DISTRIBUTIONS[saved["support"]]
    names = tuple(feature.name for feature in schema.reader.features)
    design = BagDesign(y=schema.y, x=names, bag=schema.reader.bag, **saved["options"])
    design = replace(design, support=support and support(), outcome=schema.outcome)
    summands = kernel_file.summands_from(saved["summands"])
    others = [Embedded(arrays[f"candidates.{k}"], means.sizes) for k in range(saved["candidates"])]
    folds = Folds(
        model.observed.sample,
        arrays["rows.positions"],
        Regression(design, schema.outcome, saved["covariates"], summands),
        others or [embedder.training],
        means,
        arrays["folds.summaries"],
    )
    if "folds.own" in arrays:
        ends = np.cumsum([len(test) for _, test in folds.splits])[:-1]
        vars(folds)["own"] = [Predicted(part) for part in np.split(arrays["folds.own"], ends)]
    return folds
