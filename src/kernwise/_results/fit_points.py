"""``fit``: the entry point for a table of points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design import options
from kernwise._design.axes import WARPS
from kernwise._design.preparation import Layout, prepare, require_rows
from kernwise._errors import KernwiseError, number, one_of, warn
from kernwise._fitting.model import Outcome
from kernwise._fitting.pipeline import fit_rows
from kernwise._io.rows import Block
from kernwise._io.sources import open_source
from kernwise._io.survey import Survey
from kernwise._kernels.stationary import Stationary
from kernwise._results.point_fit import Fit
from kernwise._runtime import limits
from kernwise._runtime.progress import showing_progress
from kernwise._runtime.threads import serial_blas
from kernwise._solvers.choice import SOLVERS

DEFAULT_NU = 2.5
_SEARCHED_FOR_COPIES = 50_000  # rows


def fit(
    data: Any,
    y: str,
    x: str | Sequence[str],
    *,
    linear: str | Sequence[str] = (),
    weights: str | None = None,
    cluster: str | None = None,
    noise: str | float = "auto",
    loss: Any = "squared",
    loss_scale: str | float = "auto",
    quantile: float | None = None,
    kernel: str = "matern",
    nu: str | float = "auto",
    length_scale: Any = "auto",
    warp: str | Mapping[str, str] | None = None,
    penalty: str | float = "auto",
    tune: str = "reml",
    intercept: bool = True,
    solver: str = "auto",
    rank: str | int = "auto",
    missing: str = "drop",
    read: Mapping[str, Any] | None = None,
    client: Any = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Fit:
    """Fit a smooth function of ``x`` to ``y``, ready for questions. All units are the user's.

    Parameters
    ----------
    data
        A pandas, Polars or Arrow table, a dict of columns, a path or glob (delimited text, xlsx,
        Parquet), or a Dask frame.
    y, x
        The response's column, and one input column or several. Inputs may be dates or durations.
    linear
        Columns that enter linearly, unpenalised. Text, categories and booleans become level shifts.
    weights
        A column of precisions, known up to a constant. A zero deletes its row.
    cluster
        A column that names groups of dependent rows.
    noise : {"auto", "constant", "varying", "ar1", "plug-in"} or float
        The noise model, or its known standard deviation. "auto" picks constant or varying.
    loss : {"squared", "huber", "welsch", "cauchy", "fair"} or (V, dV)
        A robust loss sigma^2 V(residual^2 / sigma^2) discounts outliers.
    loss_scale
        That sigma, in units of y. For a quantile, the width over which the loss is smoothed.
    quantile
        A level between 0 and 1: fit that conditional quantile.
    kernel : {"matern", "gaussian"}
    nu
        Matérn smoothness. "auto" is 2.5.
    length_scale
        A number, or one for each x, on the warped scale. Days, for dates.
    warp : {"log", "sqrt"} or dict by column
        Smooth on that scale. Questions and answers stay in the original units.
    penalty : {"auto", "pointwise", "uniform", "l2"} or float
        lambda, in the system K + n lambda I. With "auto", a plane in x is left unpenalised.
    tune : {"reml", "loo", "gcv"}
        How automatic length scales and penalty are chosen.
    intercept
        Whether a constant is left unpenalised.
    solver : {"auto", "dense", "state-space", "grid", "nystrom"}
    rank
        The size of an approximate solver's basis. "auto" grows it until answers settle.
    missing : {"drop", "error"}
    read
        Settles an ambiguous file: ``sheet``, ``header_row``, ``separator``, ``decimal``,
        ``date_format``, ``encoding``, ``skip_rows``.
    client
        A ``dask.distributed.Client`` on which to pass over long tables.
    seed
        For the simulations behind bands and optima.
    progress
        Whether long work shows a bar. By default, on a terminal or in a notebook.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> x = np.linspace(0, 6, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> fit = kw.fit({"x": x, "y": y}, y="y", x="x")
    >>> fit.slope(np.pi).estimate.round()
    array([-1.])
    """
    return fit_counted(dict(locals()), None)


def _warps(warp: Any, inputs: tuple[str, ...]) -> dict[str, str]:
    chosen = warp if isinstance(warp, Mapping) else dict.fromkeys(inputs, warp)
    return {
        one_of("warp column", str(n), inputs): one_of("warp", w, WARPS)
        for n, w in chosen.items()
        if w is not None
    }


def _smoothness(kernel: Any, nu: Any) -> float:
    if one_of("kernel", kernel, ("matern", "gaussian")) == "gaussian":
        if not options.is_auto(nu) and nu != math.inf:
            raise KernwiseError(
                "nu belongs to the Matérn kernel. Leave it out with kernel='gaussian'."
            )
        return math.inf
    if options.is_auto(nu):
        return DEFAULT_NU
    return math.inf if nu == math.inf else number("nu", nu, 0, limits.NU)


def _check_dependence(layout: Layout, shared: options.Shared) -> None:
    if shared.noise == "ar1" and len(layout.x) > 1:
        raise KernwiseError(
            "noise='ar1' runs along a single x. Move the other inputs to linear, or use cluster."
        )
    if layout.cluster and shared.noise in ("ar1", "plug-in", "known"):
        raise KernwiseError(
            "cluster already allows any noise within a group. With it, use noise='auto', "
            "'constant' or 'varying'."
        )
    if shared.tune == "loo" and (layout.cluster or shared.noise == "ar1"):
        raise KernwiseError(
            "tune='loo' would fit dependent noise as signal. Use tune='reml' or 'gcv'."
        )


def _counted(
    rows: Block, count: float | None, tuned: bool, notes: list[str]
) -> tuple[Block, list[str]]:
    """A repeat weighs on the fit, but to tuning it would look like proof that there is no noise."""
    needed = len(rows.terms) + 2
    if count is not None and not tuned:
        require_rows(count, needed, "rows, counting sample_weight as repeats", Survey())
        return rows.counted(count), notes
    groups = rows.copies() if tuned and len(rows) <= _SEARCHED_FOR_COPIES else None
    if groups is None or (distinct := int(groups.max()) + 1) < needed:
        return rows, notes
    note = (
        f"Only {distinct:,} of the {len(rows):,} rows differ, and the rest are exact copies. "
        "Copies add weight, but were not counted as further evidence about the noise."
    )
    return rows.counted(distinct), [*notes, note]


@serial_blas
def fit_counted(given: dict[str, Any], count: float | None) -> Fit:
    """``fit`` from its arguments. With ``count``, the weights stand for that many repeated rows."""
    shared, inputs = options.Shared.of(given), options.names("x", given["x"])
    limits.at_most(
        len(inputs), limits.INPUTS, "inputs", "Move most to linear, or reduce them first."
    )
    layout = Layout(
        str(options.name("y", given["y"], required=True)),
        inputs,
        options.names("linear", given["linear"]),
        options.name("weights", given["weights"]),
        options.name("cluster", given["cluster"]),
        _warps(given["warp"], inputs),
        shared.intercept,
        shared.penalty == "auto",
        shared.remedy,
        shared.loss is not None,
    )
    options.separate(layout.y, inputs, layout.linear)
    _check_dependence(layout, shared)
    nu, solver = (
        _smoothness(given["kernel"], given["nu"]),
        one_of("solver", given["solver"], SOLVERS),
    )
    free = options.is_auto(given["length_scale"])
    lengths = np.array(
        [1.0] if free else options.per_input("length_scale", given["length_scale"], inputs)
    )
    with showing_progress(shared.progress):
        source = open_source(given["data"], layout.roles.request(), given["read"], given["client"])
        serial = shared.noise == "ar1"
        prepared = prepare(source, layout, serial, serial or solver in ("dense", "state-space"))
        schema, rows = prepared.schema, prepared.rows
        n, notes = count or rows.n, prepared.notes
        if isinstance(rows, Block):
            rows, notes = _counted(rows, count, shared.penalty == "auto", notes)
        widths = np.array([axis.frame[1] for axis in schema.axes])
        kernel = Stationary(nu, (np.ones(len(inputs)) if free else lengths / widths)[schema.varied])
        # The rate n^(-2m / (2m + d)), where the Sobolev order is m = nu + d / 2.
        power = 1 - len(schema.varied) / (2 * nu + 2 * len(schema.varied))
        recipe = shared.recipe(kernel, free, solver, rows.n, power)
        own_terms = sum(place > len(inputs) for place in schema.kept)
        fitted = fit_rows(rows, replace(recipe, covariates=own_terms))
    if free:
        chosen = fitted.posterior.smoother.system.kernel
        assert isinstance(chosen, Stationary)
        lengths = widths.copy()  # a constant input has no length scale, and any will do
        lengths[schema.varied] *= chosen.length_scale
    own = {
        "kernel": "gaussian" if nu == math.inf else "matern",
        "nu": nu,
        "length_scale": lengths.tolist() if len(inputs) > 1 else float(lengths[0]),
        "trend": any(1 <= place <= len(inputs) for place in schema.kept),
    }
    outcome = Outcome.of(fitted, recipe, rows, own, prepared.positions, prepared.length, notes)
    outcome.settings["n"] = int(n) if n == int(n) else n
    for note in outcome.notes:
        warn(note)
    return Fit(schema, outcome)
