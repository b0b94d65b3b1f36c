"""Format 2: the part of a model file that points and bags share.

The keys written here are the format. Changing one needs a new version and a migration. A file
holds each setting of the average, with the rows or their sums. Opening it chooses nothing, and a
setting's system is factorised when a question first needs it.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from kernwise._families.links import LINKS
from kernwise._families.response import Overdispersion, Response
from kernwise._families.table import DISTRIBUTIONS
from kernwise._fitting.clusters import ClusterScores
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.model import Model
from kernwise._fitting.posterior import Posterior
from kernwise._fitting.smoother import Smoother
from kernwise._io.rows import Block, Rows
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.questions import Kernel
from kernwise._kernels.respacing import Respacing
from kernwise._persist import kernel_file, parts, sum_file
from kernwise._persist.parts import Arrays, finite, named
from kernwise._solvers.choice import EXACT
from kernwise._solvers.contract import Solver
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.grid import GridBasis
from kernwise._solvers.moments import Basis, Moments
from kernwise._solvers.nystrom import NystromBasis
from kernwise._solvers.sum_solver import SumSolver
from kernwise._solvers.waved import WavedBasis


def _held(rows: Rows) -> Block:
    return rows if isinstance(rows, Block) else rows.sample


def _place(kernel: Kernel, kernels: list[Kernel]) -> int:
    """In the file's list, which gains it if it is new."""
    if kernel not in kernels:
        kernels.append(kernel)
    return kernels.index(kernel)


def _describe_solver(posterior: Posterior, arrays: Arrays, kernels: list[Kernel]) -> dict[str, Any]:
    solver = posterior.mixture.solver
    saved: dict[str, Any] = {"name": solver.name, "dependence": asdict(solver.dependence)}
    if isinstance(solver, SumSolver):  # its kernels are stored together, with their basis
        saved |= {"sum": sum_file.describe(solver, kernels, posterior.excess, arrays)}
        kernels.clear()
    if not isinstance(solver, FeatureSolver):
        return saved
    (gram, logdet), basis = solver.whitened, solver.basis
    inflated = solver.meat(posterior.excess) if posterior.excess else None
    arrays |= named("sums", gram=gram, inflated=inflated)
    if isinstance(basis, WavedBasis):
        saved, basis = saved | {"waves": basis.inputs}, basis.plain
    if isinstance(basis, NystromBasis):
        arrays |= parts.point_arrays("landmarks", basis.landmarks.points)
        arrays |= named("landmarks", lower=basis.landmarks.lower)
        return saved | {
            "logdet": logdet,
            "whitened": basis.whitened,
            "kernel": _place(basis.landmarks.kernel, kernels),
        }
    assert isinstance(basis, GridBasis)
    return saved | {"logdet": logdet, "grid": asdict(basis)}


def _solver(saved: dict[str, Any], arrays: Arrays, rows: Rows, kernels: list[Kernel]) -> Solver:
    dependence = Dependence(**saved["dependence"])
    if saved["name"] in EXACT:
        assert isinstance(rows, Block)
        return EXACT[saved["name"]](rows, dependence)
    basis: Basis
    if grid := saved.get("grid"):
        basis = GridBasis(grid["cells"], grid["spacing"] and Respacing(**grid["spacing"]))
    else:
        points = parts.points_from("landmarks", arrays)
        plain = NystromBasis(
            Landmarks(kernels[saved["kernel"]], points, arrays["landmarks.lower"]),
            saved["whitened"],
        )
        basis = WavedBasis(plain, tuple(saved["waves"])) if "waves" in saved else plain
    moments = Moments(arrays["sums.gram"], saved["logdet"])
    return FeatureSolver(rows, basis, dependence, moments, arrays.get("sums.inflated"))


def _describe_posterior(posterior: Posterior, arrays: Arrays) -> dict[str, Any]:
    mixture, noise, clusters = posterior.mixture, posterior.noise, posterior.clusters
    smoothers = [*mixture.parts, *filter(None, [posterior.stationary])]
    kernels: list[Kernel] = []
    settings = [[_place(each.system.kernel, kernels), each.ridge] for each in smoothers]
    solver = _describe_solver(posterior, arrays, kernels)
    arrays |= named("average", shares=mixture.shares, variances=posterior.variances)
    arrays |= named("posterior", leak=posterior.leak, scores=clusters.rhs if clusters else None)
    for k, pair in enumerate(zip(noise.knots, noise.heights, strict=True) if noise else ()):
        arrays[f"noise.{k}"] = np.array(pair)
    return {
        "solver": solver,
        "kernels": [kernel_file.describe(kernel, arrays) for kernel in kernels],
        # One for each share and then, in an average, the most probable stationary one.
        "settings": settings,
        "dof": finite(posterior.dof),
        "noise": noise and {"inputs": noise.inputs, "dimension": noise.dimension},
        "reweighted": posterior.reweighted,
        "seed": posterior.seed,
    }


def _posterior(saved: dict[str, Any], arrays: Arrays, rows: Rows) -> Posterior:
    kernels = [kernel_file.rebuild(kernel, arrays) for kernel in saved["kernels"]]
    solver: Solver
    if summed := saved["solver"].get("sum"):
        dependence = Dependence(**saved["solver"]["dependence"])
        solver, kernels = sum_file.rebuild(summed, arrays, rows, dependence)
    else:
        solver = _solver(saved["solver"], arrays, rows, kernels)
    shares = arrays["average.shares"]
    systems = [solver.system(kernel) for kernel in kernels]
    smoothers = [Smoother(systems[k], ridge) for k, ridge in saved["settings"]]
    dof, scores = float(saved["dof"]), arrays.get("posterior.scores")
    return Posterior(
        Mixture(tuple(smoothers[: len(shares)]), shares),
        arrays["average.variances"],
        dof,
        parts.noise_from(saved["noise"], arrays),
        saved["reweighted"],
        None if scores is None else ClusterScores(scores, dof),
        saved["seed"],
        smoothers[-1] if len(smoothers) > len(shares) else None,
        arrays.get("posterior.leak"),
    )


def _describe_response(response: Response | None) -> dict[str, Any] | None:
    if response is None:
        return None
    return {
        "family": response.distribution.name,
        "dispersion": response.distribution.dispersion,
        "link": response.link.name,
        "overdispersion": response.overdispersion,
    }


def _response(saved: dict[str, Any] | None) -> Response | None:
    if not saved:
        return None
    distribution = DISTRIBUTIONS[saved["family"]](saved["dispersion"])
    return Response(distribution, LINKS[saved["link"]], Overdispersion(*saved["overdispersion"]))


def describe(model: Model) -> tuple[dict[str, Any], Arrays]:
    observed, working = _held(model.observed), _held(model.posterior.mixture.rows)
    model.outliers()  # which need the loss, and perhaps rows that stay behind
    model.terms()
    arrays = parts.block_arrays("rows", observed) | named("rows", positions=model.positions)
    arrays |= named(
        "working", y=None if working.y is observed.y else working.y, weight=working.weight
    )
    arrays |= named("working", excess=working.excess)
    arrays |= named("remembered", **model.remembered)
    return {
        "settings": {
            key: [*map(finite, value)] if isinstance(value, list) else finite(value)
            for key, value in model.settings.items()
        },
        "response": _describe_response(model.response),
        "notes": model.notes,
        "about_coefficients": model.about_coefficients,
        "roughest": finite(model.roughest),
        "n": model.observed.n,
        "length": model.length,
        "streamed": not isinstance(model.observed, Block),
        "clusters": observed.clusters,
        "posterior": _describe_posterior(model.posterior, arrays),
    }, arrays


def rebuild(saved: dict[str, Any], arrays: Arrays) -> Model:
    observed, working = parts.rows_from(saved, arrays)
    return Model(
        _posterior(saved["posterior"], arrays, working),
        observed,
        parts.settings_from(saved["settings"]),
        tuple(saved["notes"]),
        arrays.get("rows.positions"),
        saved["length"],
        remembered=parts.remembered_from(arrays),
        about_coefficients=tuple(saved["about_coefficients"]),
        roughest=float(saved["roughest"]),
        response=_response(saved.get("response")),
    )
