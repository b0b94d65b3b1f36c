"""A fit to bags, in a model file."""

from typing import Any

from kernwise._design.bag_preparation import BagSchema
from kernwise._io.bags import Feature, PointReader
from kernwise._kernels.embeddings import ExactMap, FeatureMap, LandmarkMap, MeanMap
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.marginals import OrderMap, RampMap
from kernwise._kernels.outer import Embedded
from kernwise._kernels.shrinkage import Shrinkage
from kernwise._kernels.stationary import Stationary
from kernwise._persist.format2 import parts
from kernwise._persist.format2.parts import Arrays
from kernwise._terms.embedder import Embedder, View
from kernwise._types import Array

_SHRINKAGE = ("mean", "forward", "backward", "between")


def _features_from(saved: dict[str, Any], arrays: Arrays, prefix: str, bags: int) -> FeatureMap:
    def own(name: str) -> Array:
        return arrays[f"{prefix}.{name}"]

    if saved["kind"] == "means":
        return MeanMap(own("scale"), own("low"), own("high"))
    if saved["kind"] in ("orders", "ramps"):
        return (OrderMap if saved["kind"] == "orders" else RampMap)(saved["column"], own("knots"))
    kernel = Stationary(float(saved["nu"]), own("scale"))
    if saved["kind"] == "landmarks":
        return LandmarkMap(kernel, Landmarks(kernel, own("x"), own("lower")))
    return ExactMap(kernel, parts.block_from(prefix, arrays, bags), own("turn"))


def _prefix(view: int) -> str:
    """Return the prefix of a view's array names. The first has none, as in format 1."""
    return f"view{view}." if view else ""


def _view_from(saved: dict[str, Any], arrays: Arrays, prefix: str) -> View:
    raw, shrinkage = arrays[f"{prefix}bags.raw"], None
    if f"{prefix}shrinkage.mean" in arrays:
        shrinkage = Shrinkage(*(arrays[f"{prefix}shrinkage.{name}"] for name in _SHRINKAGE))
    return View(_features_from(saved, arrays, f"{prefix}inner", len(raw)), raw, shrinkage)


def rebuild(model: dict[str, Any], arrays: Arrays) -> tuple[BagSchema, Embedder, Embedded]:
    """Return the schema, the embedder and the bags' plain means: all but the fit to the labels."""
    saved, points = model["columns"], model["columns"]["reader"]
    features = tuple(
        Feature(f["name"], parts.unit_from(f["unit"]), tuple(f["levels"]))
        for f in points["features"]
    )
    reader = PointReader(
        features, points["bag"], points["point_weights"], points["remedy"], tuple(points["bags"])
    )
    covariates = parts.covariates_from(saved["covariates"])
    schema = BagSchema(
        saved["y"],
        saved["level"],
        reader,
        covariates,
        saved["weights"],
        saved["mean_weight"],
        tuple(saved["kept"]),
        arrays["columns.blind"],
        parts.outcome_from(saved.get("outcome")),
    )
    sizes = arrays["bags.sizes"]
    views = [model["inner"], *model.get("other_views", ())]
    embedder = Embedder(
        tuple(_view_from(view, arrays, _prefix(k)) for k, view in enumerate(views)),
        sizes,
        parts.block_from("sample", arrays, len(sizes)),
        model["centred"],
    )
    return schema, embedder, Embedded(arrays["bags.means"], sizes)
