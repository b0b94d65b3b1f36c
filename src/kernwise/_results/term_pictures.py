"""One panel a term."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from kernwise._errors import KernwiseError
from kernwise._present import plots
from kernwise._results import contrasts
from kernwise._results.asking import Places
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._results.point_fit import Fit

_ROWS = 2000  # that are drawn


def _partial_residuals(fit: "Fit", number: int) -> tuple[Array, Array, Array]:
    """Some training points, the term at each, and that plus what the whole fit leaves."""
    schema, sample = fit._schema, fit._model.observed.sample
    few = sample.take(np.sort(sample.shuffled[:_ROWS]))
    full = schema.full_at(few.x)
    if (by := schema.terms[number].by) and by not in fit._schema.labelled:
        full[schema.rows_of(by)] = np.nan
    own = fit._asker.estimates(
        fit._asker.term(Places(full, frozenset(schema.every_column)), number)
    )
    return few.x, own, own + fit._model.residuals(few)


def _in_first_cycle(fit: "Fit", number: int, x: Array) -> Array:
    """The points, moved into the cycle that the panel shows."""
    own, x = replace(fit._schema, terms=(fit._schema.terms[number],)), x.copy()
    for k in map(own.place, own.inputs):
        if cycle := own.cycle(k):
            x[:, k] = (x[:, k] + 0.5) % cycle - 0.5
    return x


def panel(fit: "Fit", number: int, ax: Axes) -> Axes:
    schema, term = fit._schema, fit._schema.terms[number]
    x, own, partial = _partial_residuals(fit, number)
    inputs = schema.columns(_in_first_cycle(fit, number, x))
    title = f"{term.name}: effect on {schema.y}"
    if len(term.columns) > 2:
        return plots.plot_against(ax, own, partial, (title, "partial residual"), diagonal=True)
    size = int(np.clip(6 * fit._tested[number, 0], 200, 1500)) if len(term.columns) == 1 else 1600
    grid = contrasts.term_grid(fit, number, size)
    if len(term.columns) == 2:
        lattice = {name: grid[name][:size] for name in term.columns}
        values = fit.term(term.name, lattice).estimate
        plots.plot_estimates(ax, lattice, (values,) * 3, title, "", False)
        return plots.add_points(ax, inputs[term.columns[0]], inputs[term.columns[1]], "white")
    name, found = term.columns[0], fit.term(term.name, grid)
    levels = grid.get(term.by or "", np.full(len(found), None))
    codes = x[:, schema.place(term.by)] if term.by in grid else np.zeros(len(x))
    cuts = schema.axes[schema.place(name)].unscaled(schema.breaks(schema.place(name)))
    curves = [
        plots.Curve(
            level,
            grid[name][levels == level],
            tuple(bound[levels == level] for bound in (found.estimate, found.low, found.high)),
            (inputs[name][codes == code], partial[codes == code]),
        )
        for code, level in enumerate(dict.fromkeys(levels))
    ]
    cuts = schema.units[name].restore(cuts) if term.breaks else cuts[:0]
    return plots.plot_term(ax, curves, cuts, (name, title))


def panels(fit: "Fit", ax: Any) -> Any:
    count = len(fit._schema.terms)
    if ax is None:
        from matplotlib import pyplot

        across = 2 if count == 4 else min(count, 3)
        down = math.ceil(count / across)
        figure = pyplot.figure(figsize=(4.8 * across, 3.8 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    axes = np.ravel(ax)
    if len(axes) < count:
        raise KernwiseError(
            f"This fit has {count} terms, and each needs a panel. Give that many Axes, or none."
        )
    for number, own in enumerate(axes[:count]):
        panel(fit, number, own)
    return axes[0] if count == 1 else axes[:count]
