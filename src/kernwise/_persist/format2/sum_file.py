"""A sum's basis, sums and settings, in a model file."""

from typing import Any

import numpy as np

from kernwise._design.periods import Period
from kernwise._io.rows import Block, Rows
from kernwise._kernels.respacing import Respacing
from kernwise._persist.format2.parts import Arrays, axis_from
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.sum_gram import Gram
from kernwise._solvers.sum_solver import SumSolver
from kernwise._terms.basis import Basis
from kernwise._terms.bends import Bends
from kernwise._terms.patches import Patches
from kernwise._terms.piece import Piece
from kernwise._terms.prior import FixedPrior
from kernwise._terms.slopes import Slope, Slopes
from kernwise._terms.splines import REACH, Splines
from kernwise._terms.sum_basis import SumBasis
from kernwise._terms.sum_kernel import SumKernel
from kernwise._terms.table import Setting
from kernwise._terms.term import Term

_SUMS = ("blocks", "cross", "rest")


def _period(saved: dict[str, Any] | None) -> Period | None:
    return Period(axis_from(saved["axis"]), saved["cycle"], saved["start"]) if saved else None


def _margins(spacing: Respacing, cells: int) -> tuple[tuple[float, ...], ...]:
    """Return the widths of the cells beyond the data, which in format 2 always double."""
    below, above = spacing.inverse(np.array([1 / cells - 0.5, 0.5 - 1 / cells]))
    firsts = np.clip([below + 0.5, 0.5 - above], 1e-4, None)
    return tuple(tuple(first * 2 ** np.arange(np.log2(REACH / first) + 0.01)) for first in firsts)


def _basis(saved: dict[str, Any]) -> Basis:
    if own := saved.get("splines"):
        spacing, period = own["spacing"] and Respacing(**own["spacing"]), _period(own["period"])
        margins = _margins(spacing, own["cells"]) if spacing else ()
        breaks = tuple(own["breaks"])
        return Splines(own["column"], own["cells"], spacing, period, breaks, own["joined"], margins)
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


def rebuild(
    saved: dict[str, Any], arrays: Arrays, rows: Rows, dependence: Dependence
) -> tuple[SumSolver, list[Any]]:
    """Rebuild a sum's solver and kernels. Those shifted by a shape constraint come first."""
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
    roots = [
        [next(flat).reshape(s) for s in zip(sizes, own, strict=True)] for own in saved["ranks"]
    ]
    terms = tuple(
        Term(piece, own[0][:, :free], FixedPrior(tuple(root[:, free:] for root in own)))
        for piece, free, *own in zip(basis.pieces, saved["free"], *roots, strict=True)
    )
    shifts, uncut = iter(arrays.get("pushes", ())), (None,) * len(terms)
    kernels = [
        SumKernel(basis, terms, (Setting(k),) * len(terms), uncut, next(shifts, None))
        for k in range(len(roots))
    ]
    return SumSolver(rows, basis, dependence, summed, inflated), kernels
