"""A fit to bags, in a model file."""

from dataclasses import asdict
from typing import Any

from kernwise._design.bag_preparation import BagSchema
from kernwise._fitting.model import Model
from kernwise._io.bags import Feature, PointReader
from kernwise._kernels.embeddings import ExactMap, FeatureMap, LandmarkMap, MeanMap
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.outer import Embedded
from kernwise._kernels.shrinkage import Shrinkage
from kernwise._kernels.stationary import Stationary
from kernwise._persist import model_file, parts
from kernwise._persist.archive import Archive
from kernwise._persist.parts import Arrays, named
from kernwise._terms.embedder import Embedder

_SHRINKAGE = ("mean", "forward", "backward", "between")


def _describe_features(features: FeatureMap) -> tuple[dict[str, Any], Arrays]:
    if isinstance(features, MeanMap):
        return {"kind": "means"}, named(
            "inner", scale=features.scale, low=features.low, high=features.high
        )
    nu, arrays = (
        parts.finite(features.kernel.nu),
        named("inner", scale=features.kernel.length_scale),
    )
    if isinstance(features, LandmarkMap):
        return {"kind": "landmarks", "nu": nu}, arrays | named(
            "inner", x=features.landmarks.points, lower=features.landmarks.lower
        )
    return {"kind": "exact", "nu": nu}, arrays | parts.block_arrays("inner", features.bags) | named(
        "inner", turn=features.turn
    )


def _features_from(saved: dict[str, Any], arrays: Arrays, bags: int) -> FeatureMap:
    if saved["kind"] == "means":
        return MeanMap(arrays["inner.scale"], arrays["inner.low"], arrays["inner.high"])
    kernel = Stationary(float(saved["nu"]), arrays["inner.scale"])
    if saved["kind"] == "landmarks":
        return LandmarkMap(kernel, Landmarks(kernel, arrays["inner.x"], arrays["inner.lower"]))
    return ExactMap(kernel, parts.block_from("inner", arrays, bags), arrays["inner.turn"])


def describe(schema: BagSchema, embedder: Embedder, means: Embedded, model: Model) -> Archive:
    fit, arrays = model_file.describe(model)
    inner, more = _describe_features(embedder.features)
    arrays |= more | named("bags", raw=embedder.raw, sizes=embedder.sizes, means=means.coordinates)
    arrays |= parts.block_arrays("sample", embedder.points) | named("columns", blind=schema.blind)
    if embedder.shrinkage:
        arrays |= named(
            "shrinkage", **{name: getattr(embedder.shrinkage, name) for name in _SHRINKAGE}
        )
    manifest = {
        "kind": "bags",
        "columns": {key: value for key, value in asdict(schema).items() if key != "blind"},
        "inner": inner,
        "centred": embedder.centred,
        "fit": fit,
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
    embedder = Embedder(
        _features_from(model["inner"], arrays, len(sizes)),
        arrays["bags.raw"],
        sizes,
        parts.block_from("sample", arrays, len(sizes)),
        Shrinkage(*(arrays[f"shrinkage.{name}"] for name in _SHRINKAGE))
        if "shrinkage.mean" in arrays
        else None,
        model["centred"],
    )
    return schema, embedder, Embedded(arrays["bags.means"], sizes)
