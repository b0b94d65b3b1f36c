"""From the contents of a format 1 file to a model that gives its answers."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from kernwise._bags import bag_errors
from kernwise._design.linear import LinearTerm
from kernwise._errors import warn
from kernwise._fitting.confounding import confounding_notes
from kernwise._fitting.model import Model
from kernwise._io.rows import Rows
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.outer import Outer
from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import Stationary
from kernwise._persist.format1.posterior import StoredSolver, WidenedPosterior
from kernwise._persist.format2 import parts
from kernwise._persist.format2.parts import Arrays
from kernwise._posterior.clusters import ClusterScores
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._saving import saved
from kernwise._solvers.choice import plan
from kernwise._solvers.contract import System
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import Spectrum
from kernwise._solvers.grid import GridBasis
from kernwise._solvers.moments import FeatureBasis
from kernwise._solvers.nystrom import NystromBasis
from kernwise._terms.embedder import Embedder
from kernwise._types import Array

_DECOMPOSITION = ("values", "rotation", "from_basis", "cross", "plain")


@saved("format 1 model")
@dataclass(frozen=True, eq=False)
class WidenedModel(Model):
    embedder: Embedder | None = None

    first_format = True

    def coefficient_allowance(self, terms: list[LinearTerm], variances: Array) -> Array:
        posterior, places = cast(WidenedPosterior, self.posterior), [term.place for term in terms]
        if not posterior.local:
            return np.zeros(len(terms))
        allowance = posterior.confounding()
        for note in confounding_notes(terms, np.flatnonzero(allowance).tolist()):
            warn(note)
        if self.embedder is None:
            return allowance[places]
        bias = bag_errors.attenuation(posterior.mixture, self.embedder)[places]
        if (biased := bias > variances / 4).any():
            warn(bag_errors.attenuation_note([terms[k] for k in np.flatnonzero(biased)]))
        return allowance[places] + bias * biased


def _system(saved: dict[str, Any], arrays: Arrays, rows: Rows, kernel: Kernel) -> System:
    name, dependence = saved["solver"], Dependence(**saved["dependence"])
    if "basis" not in saved:
        exact = plan(name, None, rows, kernel, False, True)
        return exact.system(rows, kernel, dependence, saved["ridge"])[0]
    landmarks = Landmarks(kernel, parts.points_from("landmarks", arrays), arrays["landmarks.lower"])
    basis: FeatureBasis = NystromBasis(landmarks, saved["basis"]["whitened"])
    basis = GridBasis(saved["basis"]["size"] - 3) if name == "grid" else basis
    spectrum = Spectrum(landmarks, *(arrays[f"features.{part}"] for part in _DECOMPOSITION))
    meat = arrays.get("features.meat")
    return StoredSolver(rows, basis, dependence, None, meat, spectrum).system(kernel)


def rebuild(manifest: dict[str, Any], arrays: Arrays, embedder: Embedder | None = None) -> Model:
    saved, nu = manifest["fit"], float(manifest.get("nu", math.inf))
    kernel: Kernel = (
        Outer(**manifest["outer"]) if embedder else Stationary(nu, arrays["kernel.length_scale"])
    )
    observed, working = parts.rows_from(saved, arrays)
    mixture = Mixture.single(Smoother(_system(saved, arrays, working, kernel), saved["ridge"]))
    variance, dof, clusters = saved["variance"], float(saved["freedom"]), None
    if saved["clusters"]:
        stored = arrays.get("features.scores")
        clusters = ClusterScores.of(mixture) if stored is None else ClusterScores(stored, dof)
    posterior = WidenedPosterior(
        mixture,
        np.array([variance]),
        dof,
        parts.noise_from(saved["noise"], arrays),
        saved["reweighted"],
        clusters,
        saved["seed"],
        bias_weight=saved["amplitude"] * saved["ridge"] / variance if variance else 1.0,
        local=saved["local"],
        of_points=embedder is None,
    )
    return WidenedModel(
        posterior,
        observed,
        parts.settings_from(saved["settings"]) | {"averaged": 1},
        tuple(saved["notes"]),
        arrays.get("rows.positions"),
        saved["length"],
        remembered=parts.remembered_from(arrays),
        roughest=nu,
        embedder=embedder,
    )
