"""Find a step along one input of a joint surface, which no smooth kernel can represent.

Such an input gets a curve of its own beside the surface, and the curve's search finds the step.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernwise._design.point_design import PointDesign
from kernwise._design.schema import Schema
from kernwise._design.smooth import smooth
from kernwise._fitting.model import Model
from kernwise._fitting.sums.step_search import BINS, FittedCurve, step_places
from kernwise._terms.steps import StepSplines

# The fewest rows that can show a step; the most inputs that a sum's surface represents well.
_ROWS, _INPUTS = 100, 6
_CLEAR = 4.0  # standard errors
_SECTION = np.linspace(-0.5, 0.5, 65)


def _stepped_inputs(schema: Schema, model: Model) -> list[str]:
    mixture = model.posterior.mixture
    rows, found = mixture.rows.sample, []
    gaps, surface = rows.y - mixture.fitted()(rows), mixture.typical.fitted().smooth_part
    weights = rows.precision / max(np.mean(rows.weighted(gaps) * gaps), 1e-300)
    clear = math.sqrt(_CLEAR**2 + 4 * math.log(len(schema.varied)))
    for j, k in enumerate(schema.varied):
        section = np.tile(np.median(rows.x, axis=0), (len(_SECTION), 1))
        section[:, j], x = _SECTION, rows.x[:, j]
        at: Any = partial(np.interp, xp=_SECTION, fp=surface(section))
        curve = FittedCurve(at((np.arange(BINS) + 0.5) / BINS - 0.5), at)
        found += [schema.names[k]] * any(step_places(x, x, weights, gaps, curve, clear))
    return found


def with_stepped_curves(design: PointDesign, schema: Schema, model: Model) -> PointDesign | None:
    """Return the design with a curve added for each input that shows a step.

    Return None if none does, or if the user's options tie the fit to one kernel.
    """
    free = design.averaged and design.solver == "auto" and not (design.rank or design.length_scale)
    whole = 1 < len(schema.varied) == len(schema.axes) <= _INPUTS
    if schema.summed or not (free and whole) or design.nu or model.observed.n < _ROWS:
        return None
    curves = tuple(smooth(name, name=name) for name in _stepped_inputs(schema, model))
    return replace(design, terms=design.terms + curves) if curves else None


def has_step(model: Model) -> bool:
    """Whether a fitted sum contains a step."""
    pieces = model.posterior.mixture.solver.basis.pieces  # type: ignore[attr-defined]
    return any(isinstance(piece.basis, StepSplines) for piece in pieces)
