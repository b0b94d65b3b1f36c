"""Square roots of a curve's kernel matrices at the nodes of its splines.

Most do not depend on the data, so they are cached from fit to fit.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag

from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary
from kernwise._terms.curve import CurveShape, Focus
from kernwise._terms.prior import Root, cholesky_root, variance_beyond
from kernwise._terms.splines import Splines
from kernwise._types import Array

_SMALL, _MEDIUM = 100, 300  # coefficients


def on_circle(phases: Array, focus: Focus | None = None) -> Array:
    """Map phases to points on a circle of circumference one: (rows, 2).

    Without a focus, the distance between nearby points is about their difference in phase.
    """
    if focus is not None:  # a Möbius map, which magnifies the centre as much as on a line
        zoom = Respacing(0.0, focus[1]).zoom()
        phases = np.arctan(zoom * np.tan(np.pi * (phases - focus[0]))) / np.pi
    return np.column_stack([np.cos(2 * np.pi * phases), np.sin(2 * np.pi * phases)]) / (2 * np.pi)


def _factor(shape: CurveShape, basis: Splines, through: bool) -> Array:
    if basis.joined:
        circle = on_circle(basis.nodes, shape.focus)
        kernel = Stationary(shape.nu, np.full(2, shape.length))
        return cholesky_root(kernel.matrix(circle, circle), True)
    matrix = shape.kernel(basis.spacing).matrix
    each = [basis.nodes[stretch > 0, None] for stretch in basis.steps.T]
    parts = [cholesky_root(matrix(nodes, nodes), True) for nodes in each]
    root = block_diag(*parts) if basis.breaks else parts[0]
    if through and not basis.breaks:
        # As coefficients, the kernel's values would be blurred, and a slope would lose variance.
        root[basis.inside] = basis.interpolating @ root
    # A wide cell averages its coefficients, which would lose some of the kernel's variance.
    root[~basis.inside] /= np.linalg.norm(basis.at_outer_nodes @ root, axis=1)[:, None]
    return root


def _root(shape: CurveShape, basis: Splines, lined: bool, through: bool) -> Root:
    """Return the kernel's root, centred, with its columns by falling variance over the data."""
    root, inside = _factor(shape, basis, through), basis.inside
    root -= root[inside].mean(axis=0)
    if basis.size < _SMALL and basis.tabulated:  # principal components need the fewest columns
        root = root @ np.linalg.eigh(root[inside].T @ root[inside])[1][:, ::-1]
    else:
        root = root[:, np.argsort(-np.square(root[inside]).sum(axis=0), kind="stable")]
    span = basis.free_span if lined else basis.free_span[:, :1]
    return Root(root, variance_beyond(root[inside], span), inside)


# Each cache holds some tens of megabytes at most.
_tabulated, _small, _medium, _large = (lru_cache(n)(_root) for n in (640, 320, 256, 8))


def curve_root(shape: CurveShape, basis: Splines, lined: bool, through: bool = True) -> Root:
    """Return the cached root of a shape's prior covariance on a spline basis.

    If ``lined``, the amplitude counts only the variance beyond straight lines. If ``through``, the
    splines interpolate the kernel's values at the nodes. Otherwise those values are taken as the
    coefficients.
    """
    basis = basis.unspaced if shape.evened and not basis.breaks else basis.anywhere
    if basis.size < _SMALL:
        return (_tabulated if basis.tabulated else _small)(shape, basis, lined, through)
    return (_medium if basis.size < _MEDIUM else _large)(shape, basis, lined, through)
