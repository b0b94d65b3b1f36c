"""A fit to bags, in a model file."""

from dataclasses import asdict
from typing import Any

from kernwise._design.bag_preparation import BagSchema
from kernwise._fitting.folds import Folds
from kernwise._fitting.model import Model
from kernwise._io.bags import Feature, PointReader
from kernwise._kernels.embeddings import ExactMap, FeatureMap, LandmarkMap, MeanMap
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.marginals import OrderMap, RampMap
from kernwise._kernels.outer import Embedded
from kernwise._kernels.shrinkage import Shrinkage
from kernwise._kernels.stationary import Stationary
from kernwise._persist import fold_file, model_file, parts
from kernwise._persist.archive import Archive
from kernwise._persist.parts import Arrays, named
from kernwise._terms.embedder import Embedder, View
from kernwise._types import Array

_SHRINKAGE = ("mean", "forward", "backward", "between")


def _describe_features(features: FeatureMap, prefix: str) -> tuple[dict[str, Any], Arrays]:
    if isinstance(features, MeanMap):
        bounds = named(prefix, low=features.low, high=features.high)
        return {"kind": "means"}, named(prefix, scale=features.scale) | bounds
    if isinstance(features, RampMap):
        kind = "orders" if isinstance(features, OrderMap) else "ramps"
        return {"kind": kind, "column": features.column}, named(prefix, knots=features.knots)
    nu, arrays = parts.finite(features.kernel.nu), named(prefix, scale=features.kernel.length_scale)
    if isinstance(features, LandmarkMap):
        arrays |= named(prefix, x=features.landmarks.points, lower=features.landmarks.lower)
        return {"kind": "landmarks", "nu": nu}, arrays
    arrays |= parts.block_arrays(prefix, features.bags) | named(prefix, turn=features.turn)
    return {"kind": "exact", "nu": nu}, arrays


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
    """The first view has the names that the only one has in format 1."""
    return f"view{view}." if view else ""


def _describe_view(view: View, prefix: str, arrays: Arrays) -> dict[str, Any]:
    saved, own = _describe_features(view.features, f"{prefix}inner")
    arrays |= own | named(f"{prefix}bags", raw=view.raw)
    if view.shrinkage:
        own = {name: getattr(view.shrinkage, name) for name in _SHRINKAGE}
        arrays |= named(f"{prefix}shrinkage", **own)
    return saved


def _view_from(saved: dict[str, Any], arrays: Arrays, prefix: str) -> View:
    raw, shrinkage = arrays[f"{prefix}bags.raw"], None
    if f"{prefix}shrinkage.mean" in arrays:
        shrinkage = Shrinkage(*(arrays[f"{prefix}shrinkage.{name}"] for name in _SHRINKAGE))
    return View(_features_from(saved, arrays, f"{prefix}inner", len(raw)), raw, shrinkage)


def describe(schema: BagSchema, embedder: Embedder, folds: Folds, model: Model) -> Archive:
    fit, arrays = model_file.describe(model)
    first, *others = (_describe_view(v, _prefix(k), arrays) for k, v in enumerate(embedder.views))
    arrays |= named("bags", sizes=embedder.sizes, means=folds.means.coordinates)
    arrays |= parts.block_arrays("sample", embedder.points) | named("columns", blind=schema.blind)
    manifest = {
        "kind": "bags",
        "columns": {key: value for key, value in asdict(schema).items() if key != "blind"},
        "inner": first,
        "other_views": others,
        "centred": embedder.centred,
        "fit": fit,
        "folds": fold_file.describe(folds, arrays),
    }
    return Archive(manifest, arrays)


def rebuild(model: dict[str, Any], arrays: Arrays) -> tuple[BagSchema, Embedder, Embedded]:
    """All but the fit to the labels. The last part is the bags' plain means."""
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
