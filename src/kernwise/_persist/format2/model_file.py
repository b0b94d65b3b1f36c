"""The part of a file that points and bags share: each setting, with the rows or their sums."""

from typing import Any

from kernwise._families.links import LINKS
from kernwise._families.response import Overdispersion, Response
from kernwise._families.table import DISTRIBUTIONS
from kernwise._fitting.model import Model
from kernwise._io.rows import Block, Rows
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.questions import Kernel
from kernwise._kernels.respacing import Respacing
from kernwise._persist.format2 import kernel_file, parts, sum_file
from kernwise._persist.format2.parts import Arrays
from kernwise._posterior.clusters import ClusterScores
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.posterior import Posterior
from kernwise._posterior.smoother import Smoother
from kernwise._solvers.choice import EXACT
from kernwise._solvers.contract import Solver
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.grid import GridBasis
from kernwise._solvers.moments import FeatureBasis, Moments
from kernwise._solvers.nystrom import NystromBasis
from kernwise._solvers.waved import WavedBasis


def _solver(saved: dict[str, Any], arrays: Arrays, rows: Rows, kernels: list[Kernel]) -> Solver:
    dependence = Dependence(**saved["dependence"])
    if saved["name"] in EXACT:
        assert isinstance(rows, Block)
        return EXACT[saved["name"]](rows, dependence)
    basis: FeatureBasis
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


def _response(saved: dict[str, Any] | None) -> Response | None:
    if not saved:
        return None
    distribution = DISTRIBUTIONS[saved["family"]](saved["dispersion"])
    return Response(distribution, LINKS[saved["link"]], Overdispersion(*saved["overdispersion"]))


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
