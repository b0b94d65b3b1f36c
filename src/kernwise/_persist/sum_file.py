"""A sum's basis, sums and settings, in a model file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kernwise._design.periods import Period
from kernwise._io.rows import Block, Rows
from kernwise._kernels.respacing import Respacing
from kernwise._persist.parts import Arrays, axis_from, named
from kernwise._solvers.contract import Excess
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.sum_gram import Gram
from kernwise._solvers.sum_solver import SumSolver
from kernwise._terms.bends import Bends
from kernwise._terms.patches import Patches
from kernwise._terms.piece import Basis, Piece
from kernwise._terms.slopes import Slope, Slopes
from kernwise._terms.splines import Splines
from kernwise._terms.sum_basis import SumBasis, SumKernel

_KINDS = {Splines: "splines", Patches: "patches", Slopes: "slopes", Bends: "bends"}
_SUMS = ("blocks", "cross", "rest")


def _describe_piece(piece: Piece) -> dict[str, Any]:
    own: Any = piece.basis
    basis = asdict(own) | ({"nodes": own.nodes.tolist()} if isinstance(own, Patches) else {})
    saved = {key: getattr(piece, key) for key in ("term", "group", "levels", "random")}
    return saved | {_KINDS[type(own)]: basis, "times": piece.times and asdict(piece.times)}


def _period(saved: dict[str, Any] | None) -> Period | None:
    return Period(axis_from(saved["axis"]), saved["cycle"], saved["start"]) if saved else None


def _basis(saved: dict[str, Any]) -> Basis:
    if own := saved.get("splines"):
        spacing, period = own["spacing"] and Respacing(**own["spacing"]), _period(own["period"])
        return Splines(
            own["column"], own["cells"], spacing, period, tuple(own["breaks"]), own["joined"]
        )
    if own := saved.get("patches"):
        periods = tuple(map(_period, own["periods"]))
        return Patches(tuple(own["columns"]), periods, np.array(own["nodes"]))
    if own := saved.get("bends"):
        return Bends(own["column"], tuple(own["breaks"]))
    return Slopes(tuple(Slope(**slope) for slope in saved["slopes"]["slopes"]))


def _gram(prefix: str, arrays: Arrays, logdet: float) -> Gram | None:
    if f"{prefix}.rest" not in arrays:
        return None
    return Gram(**{key: arrays[f"{prefix}.{key}"] for key in _SUMS}, logdet=logdet)


def describe(
    solver: SumSolver, kernels: list[Any], excess: Excess | None, arrays: Arrays
) -> dict[str, Any]:
    for prefix, gram in {"sums": solver.gram, "inflated": excess and solver.meat(excess)}.items():
        arrays |= named(prefix, **{key: getattr(gram, key) for key in _SUMS}) if gram else {}
    arrays["roots"] = np.concatenate([root for kernel in kernels for root in kernel.roots], None)
    arrays |= named("basis", means=solver.basis.means)
    pushes = [kernel.push for kernel in kernels if kernel.push is not None]
    arrays |= {"pushes": np.array(pushes)} if pushes else {}
    return {
        "pieces": [*map(_describe_piece, solver.basis.pieces)],
        "local": solver.basis.local,
        "logdet": solver.gram.logdet,
        "free": kernels[0].free,
        "ranks": [[root.shape[1] for root in kernel.roots] for kernel in kernels],
    }


def rebuild(
    saved: dict[str, Any], arrays: Arrays, rows: Rows, dependence: Dependence
) -> tuple[SumSolver, list[Any]]:
    """The kernels that have a push come first."""
    pieces = tuple(
        Piece(
            _basis(p),
            p["term"],
            p["times"] and Slope(**p["times"]),
            p["group"],
            p["levels"],
            p["random"],
        )
        for p in saved["pieces"]
    )
    basis = SumBasis(pieces, rows.x if isinstance(rows, Block) else rows.sample.x, saved["local"])
    basis = basis.knowing(arrays["basis.means"]) if "basis.means" in arrays else basis
    summed, inflated = (_gram(prefix, arrays, saved["logdet"]) for prefix in ("sums", "inflated"))
    sizes = np.array([piece.basis.size for piece in pieces])
    flat = iter(np.split(arrays["roots"], (np.array(saved["ranks"]) * sizes).cumsum()))
    pushes, kernels = iter(arrays.get("pushes", ())), []
    for ranks in saved["ranks"]:
        roots = tuple(next(flat).reshape(shape) for shape in zip(sizes, ranks, strict=True))
        kernels.append(SumKernel(basis, roots, tuple(saved["free"]), next(pushes, None)))
    return SumSolver(rows, basis, dependence, summed, inflated), kernels
