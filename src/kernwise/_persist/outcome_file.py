"""The part of a model file that points and bags share.

The keys written here are the file format. Changing one needs a new version and a migration.
Exact solvers are factorised again from the rows. Approximate ones keep their decomposition.
"""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kernwise._design.linear import Covariate
from kernwise._fitting.model import Outcome
from kernwise._fitting.posterior import ClusterScores, Posterior
from kernwise._fitting.smoother import Smoother
from kernwise._fitting.variance import VarianceFunction
from kernwise._io.records import Unit
from kernwise._io.rows import Block, Rows
from kernwise._io.streamed import Streamed
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.outer import Embedded
from kernwise._kernels.questions import Kernel
from kernwise._solvers.choice import plan
from kernwise._solvers.contract import System
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureSolver, FeatureSystem
from kernwise._solvers.grid import GridBasis
from kernwise._solvers.moments import Moments
from kernwise._solvers.nystrom import NystromBasis
from kernwise._types import Array, Points

Arrays = dict[str, Array]
_DECOMPOSITION = ("values", "rotation", "from_basis", "cross", "plain")


def finite(value: float | None) -> float | str | None:
    """JSON has no infinity. ``float`` reads this back."""
    return "inf" if value == math.inf else value


def unit_from(saved: dict[str, Any] | None) -> Unit | None:
    return Unit(saved["kind"], saved["zone"]) if saved else None


def covariates_from(saved: list[dict[str, Any]]) -> tuple[Covariate, ...]:
    return tuple(
        Covariate(
            c["name"],
            unit_from(c["unit"]),
            tuple(c["levels"]),
            c["centre"],
            c["scale"],
            tuple(c["means"]),
        )
        for c in saved
    )


def named(prefix: str, **arrays: Array | None) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items() if array is not None}


def point_arrays(prefix: str, points: Points) -> Arrays:
    return named(
        prefix, x=np.asarray(points), sizes=points.sizes if isinstance(points, Embedded) else None
    )


def points_from(prefix: str, arrays: Arrays) -> Points:
    x, sizes = arrays[f"{prefix}.x"], arrays.get(f"{prefix}.sizes")
    return x if sizes is None else Embedded(x, sizes)


def block_arrays(prefix: str, block: Block) -> Arrays:
    return point_arrays(prefix, block.x) | named(
        prefix, terms=block.terms, y=block.y, weight=block.weight, cluster=block.cluster
    )


def block_from(prefix: str, arrays: Arrays, clusters: int) -> Block:
    weight, cluster = arrays.get(f"{prefix}.weight"), arrays.get(f"{prefix}.cluster")
    terms, y = arrays[f"{prefix}.terms"], arrays[f"{prefix}.y"]
    return Block(points_from(prefix, arrays), terms, y, weight, cluster, clusters)


def _held(rows: Rows) -> Block:
    return rows if isinstance(rows, Block) else rows.sample


def describe_outcome(outcome: Outcome) -> tuple[dict[str, Any], Arrays]:
    posterior, smoother = outcome.posterior, outcome.posterior.smoother
    system, noise, clusters = smoother.system, posterior.noise, posterior.clusters
    observed, working = _held(outcome.observed), _held(smoother.rows)
    outcome.outliers()
    model = {
        "settings": {
            k: [*map(finite, v)] if isinstance(v, list) else finite(v)
            for k, v in outcome.settings.items()
        },
        "notes": list(outcome.notes),
        "n": outcome.observed.n,
        "length": outcome.length,
        "streamed": not isinstance(outcome.observed, Block),
        "clusters": observed.clusters,
        "solver": system.solver.name,
        "dependence": asdict(system.dependence),
        "ridge": smoother.ridge,
        "variance": posterior.variance,
        "freedom": finite(posterior.freedom),
        "amplitude": posterior.amplitude,
        "local": posterior.local,
        "reweighted": posterior.reweighted,
        "seed": posterior.seed,
        "noise": noise and {"inputs": noise.inputs, "dimension": noise.dimension},
    }
    arrays = block_arrays("rows", observed) | named("rows", positions=outcome.positions)
    arrays |= named(
        "working", y=None if working.y is observed.y else working.y, weight=working.weight
    )
    arrays |= named("remembered", **outcome.remembered)
    for k, pair in enumerate(zip(noise.knots, noise.heights, strict=True) if noise else ()):
        arrays[f"noise.{k}"] = np.array(pair)
    if isinstance(system, FeatureSystem):
        basis = system.solver.basis
        model["basis"] = {
            "size": basis.size,
            "whitened": isinstance(basis, NystromBasis) and basis.whitened,
            "logdet": system.logdet,
        }
        arrays |= point_arrays("landmarks", system.landmarks.points) | named(
            "landmarks", lower=system.landmarks.lower
        )
        arrays |= named(
            "features",
            meat=system.meat,
            scores=clusters.loads if clusters else None,
            **{name: getattr(system, name) for name in _DECOMPOSITION},
        )
    return model, arrays


def _system(model: dict[str, Any], arrays: Arrays, rows: Rows, kernel: Kernel) -> System:
    saved = model["dependence"]
    name, dependence = (
        model["solver"],
        Dependence(saved["correlation"], saved["spacing"], saved["ratio"]),
    )
    if "basis" not in model:
        return plan(name, None, rows, kernel, False, True).system(
            rows, kernel, dependence, model["ridge"]
        )[0]
    landmarks = Landmarks(kernel, points_from("landmarks", arrays), arrays["landmarks.lower"])
    basis = (
        GridBasis(model["basis"]["size"] - 3)
        if name == "grid"
        else NystromBasis(landmarks, model["basis"]["whitened"])
    )
    parts: dict[str, Any] = {part: arrays[f"features.{part}"] for part in _DECOMPOSITION}
    unused = Moments(np.empty((0, 0)))  # they serve only while fitting
    return FeatureSystem(
        FeatureSolver(name, rows, basis),
        kernel,
        dependence,
        unused,
        landmarks,
        model["basis"]["logdet"],
        meat=arrays.get("features.meat"),
        **parts,
    )


def outcome_from(model: dict[str, Any], arrays: Arrays, kernel: Kernel) -> Outcome:
    block = block_from("rows", arrays, model["clusters"])
    blocks = (
        block,
        replace(block, y=arrays.get("working.y", block.y), weight=arrays.get("working.weight")),
    )
    observed, working = (
        Streamed(None, None, model["n"], b) if model["streamed"] else replace(b, count=model["n"])
        for b in blocks
    )
    smoother, noise, clusters = (
        Smoother(_system(model, arrays, working, kernel), model["ridge"]),
        None,
        None,
    )
    if model["noise"]:
        inputs = tuple(model["noise"]["inputs"])
        knots, heights = zip(*(arrays[f"noise.{k}"] for k in range(len(inputs))), strict=True)
        noise = VarianceFunction(inputs, knots, heights, model["noise"]["dimension"])
    if model["clusters"]:
        clusters = (
            ClusterScores(arrays["features.scores"], model["freedom"])
            if "basis" in model
            else ClusterScores.of(smoother)
        )
    sandwich = (
        smoother.factor.sandwich(noise)
        if noise and not model["reweighted"] and not clusters
        else None
    )
    scalars = model["variance"], float(model["freedom"]), model["amplitude"], model["local"]
    posterior = Posterior(
        smoother, *scalars, noise, model["reweighted"], clusters, sandwich, model["seed"]
    )
    settings = {
        k: [*map(float, v)] if isinstance(v, list) else math.inf if v == "inf" else v
        for k, v in model["settings"].items()
    }
    remembered = {
        name.removeprefix("remembered."): v
        for name, v in arrays.items()
        if name.startswith("remembered.")
    }
    return Outcome(
        posterior,
        observed,
        settings,
        model["notes"],
        arrays.get("rows.positions"),
        model["length"],
        None,
        remembered,
    )
