"""What a model file holds so that a fit to bags can be fitted again on folds."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._bags.bag_choice import Regression
from kernwise._bags.folds import Folds
from kernwise._design.bag_design import BagDesign
from kernwise._design.bag_preparation import BagSchema
from kernwise._families.table import DISTRIBUTIONS
from kernwise._fitting.model import Model
from kernwise._kernels.outer import Embedded
from kernwise._persist.format2 import kernel_file
from kernwise._persist.format2.parts import Arrays
from kernwise._terms.embedder import Embedder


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
        return replace(folds, known=tuple(np.split(arrays["folds.own"], ends)))
    return folds
