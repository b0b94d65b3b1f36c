"""``fit``: the entry point for a table of points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernwise._checks.groups import amended
from kernwise._checks.surface_steps import has_step, with_stepped_curves
from kernwise._checks.term_tests import is_quick, tested_terms
from kernwise._design import options, smooth
from kernwise._design.copies import as_repeats, copies_note, merged_copies, require_agreement
from kernwise._design.design import POINT_SOLVERS, PointDesign
from kernwise._design.linear import linear_terms
from kernwise._design.outcome import suggested_family
from kernwise._design.preparation import Prepared, prepare, require_rows
from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth
from kernwise._errors import KernwiseError, collected_warnings, flag, one_of, warn
from kernwise._families.table import family_of, response_of
from kernwise._fitting.confounding import confounding_notes
from kernwise._fitting.kernels.one_kernel import is_given
from kernwise._fitting.model import Model, shared_settings
from kernwise._fitting.pipeline import Fitted, fit_rows
from kernwise._fitting.sums import sum_settings
from kernwise._fitting.sums.pair_search import found_pairs
from kernwise._fitting.tied_rows import few_values
from kernwise._io.rows import Block, Rows
from kernwise._io.sources import Source
from kernwise._io.survey import Survey
from kernwise._kernels.stationary import MARKOV
from kernwise._questions import diagnosis
from kernwise._results.point_fit import Fit
from kernwise._results.specification import Specification, with_outcome, with_survey
from kernwise._runtime.progress import showing_progress
from kernwise._runtime.threads import serial_blas
from kernwise._terms.points import term_of
from kernwise._terms.sum import lone_curve, sum_of

_OF_Y = ("noise_sd", "loss_scale")
SPLINE_NU = 2.5  # a sum's bases have two derivatives, whatever its kernels have


@dataclass(frozen=True)
class Repeats:
    """A table whose weights stand for this many repeated rows, as scikit-learn's do."""

    table: Any
    count: float
    column: str  # the column that says how often each row counts


def fit(
    data: Any,
    y: str,
    x: str | Smooth | Sequence[str | Smooth] | None = None,
    *,
    additive: bool = False,
    interactions: str | int | None = None,
    linear: str | Sequence[str] = (),
    random: str | Sequence[Any] | Mapping[Any, Any] | None = None,
    family: str = "auto",
    link: str | None = None,
    event: Any = None,
    levels: Sequence[Any] | None = None,
    status: str | None = None,
    entry: str | None = None,
    censored: Any = None,
    zeros: bool | str | Smooth | Sequence[str | Smooth] = False,
    trials: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    std_error: str | None = None,
    sampling_weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    noise: str | float = "auto",
    spread: bool | str | Smooth | Sequence[str | Smooth] = False,
    loss: Any = "squared",
    loss_scale: str | float = "auto",
    quantile: float | None = None,
    kernel: str = "matern",
    nu: str | float = "auto",
    length_scale: Any = "auto",
    warp: str | Mapping[str, str] | None = None,
    penalty: str | float = "auto",
    tune: str = "auto",
    intercept: bool = True,
    solver: str = "auto",
    rank: str | int = "auto",
    missing: str | None = None,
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
        The response's column; and input columns and ``smooth`` terms, which add up. Bare names
        together are one joint surface. Inputs may be dates or durations. With ``x=[]`` the model
        is linear, generalised linear or mixed. A column of text gets a shift for each level.
        Without ``x``, every column that has no other role gets a term: see ``summary()``.
    additive
        Give each bare name its own curve.
    interactions : "auto" or int
        Add to a sum the pairs of columns that the evidence supports, up to this many. They are
        named "a:b". By default "auto" without ``x``, and otherwise 0.
    linear
        Columns that enter linearly, unpenalised. Text, categories and booleans become level shifts.
    random
        Columns of groups, each with an intercept of its own. In a list, a tuple of columns is a
        group for each combination, as in ``["school", ("school", "room")]``. A dict such as
        ``{"subject": ["days"]}`` adds slopes, correlated with the intercept.
    family : {"auto", "gaussian", "binomial", "poisson", "negative-binomial", "gamma", "beta"}
        Or "tweedie", "box-cox", "ordered" or "multinomial". The distribution of y. "auto" is
        binomial for two labels or with ``trials``, Poisson with ``exposure``, ordered for an
        ordered categorical, multinomial for other labels, and otherwise Gaussian.
    link : {"logit", "probit", "cloglog", "log", "identity"}
        By default logit for binomial and beta, identity for Gaussian, and log for the rest.
    event
        The level of y that counts as 1. By default the later, in a categorical's own order or else
        sorted.
    levels
        The levels of an ordered y, from the lowest; or the classes, with the reference first.
    status, entry
        Columns that make y a time to an event. ``status`` is 1 for an event and 0 for none, or
        holds labels of competing events. ``entry`` is when a row's time at risk began.
    censored
        With ``status``, its label for no event. Otherwise ``{"below": L, "above": U}``, where each
        is a limit, or a column that flags the rows whose y is their limit.
    zeros
        Give zeros a cause of their own: a hurdle. List its terms, or give True for the mean's.
    trials, exposure, offset
        Columns. y counts successes out of ``trials``; its mean is proportional to ``exposure``;
        ``offset`` is added on the link scale.
    weights
        A column of precisions, known up to a constant. A zero deletes its row.
    std_error
        A column of each row's known standard error. With ``random``, this is a meta-regression.
    sampling_weights, strata
        Columns of a survey, whose sampling unit is ``cluster``.
    cluster
        A column that names groups of dependent rows.
    noise : {"auto", "constant", "varying", "ar1", "plug-in"} or float
        The noise model, or its known standard deviation. "auto" picks constant or varying.
        With 0 the fit passes through the rows.
        For counts, "auto" allows for overdispersion, and 1 forbids it.
    spread
        Fit the standard deviation of y too, to ask about with ``part="spread"``. With
        True it follows each input and linear column. Or list its own terms, which add up in logs.
    loss : {"squared", "huber", "welsch", "cauchy", "fair"} or (V, dV)
        A robust loss sigma^2 V(residual^2 / sigma^2) discounts outliers.
    loss_scale
        That sigma, in units of y. For a quantile, the width over which the loss is smoothed.
    quantile
        A level between 0 and 1: fit that conditional quantile.
    kernel : {"matern", "gaussian"}
    nu
        Matérn smoothness. "auto" is 2.5 for one kernel, and from 2.5 up in an average.
    length_scale
        A number, or one for each x, on the warped scale. Days, for dates.
    warp : {"log", "sqrt"} or dict by column
        Smooth on that scale. Questions and answers stay in the original units.
    penalty : {"auto", "pointwise", "uniform", "l2"} or float
        lambda, in the system K + n lambda I. With "auto", a plane in x is left unpenalised.
    tune : {"auto", "reml", "loo", "gcv"}
        "auto" averages the posterior over whatever is not given: amplitude, length scale,
        smoothness, and where along x the detail lies. The others choose one stationary kernel, as
        does a given ``penalty`` or ``intercept=False``.
    intercept
        Whether a constant is left unpenalised.
    solver : {"auto", "dense", "state-space", "grid", "nystrom"}
    rank
        The size of an approximate solver's basis. "auto" grows it until answers settle.
    missing : {"drop", "keep", "error"}
        For a row that lacks an input. With "keep", being missing has an effect of its own. By
        default "keep" without ``x``, and otherwise "drop". A row without y is never kept.
    read
        Settles an ambiguous file: ``sheet``, ``header_row``, ``separator``, ``decimal``,
        ``date_format``, ``encoding``, ``skip_rows``, ``na_values``, ``names``.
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
    effects, whole = smooth.random_effects(random), x is None
    missing = ("keep" if whole else "drop") if missing is None else missing
    plain = PointDesign(
        y=str(options.name("y", y, required=True)),
        x=(),
        linear=options.names("linear", linear),
        weights=options.name("weights", weights),
        noise=options.noise(noise),
        noise_sd=options.noise_sd(noise),
        loss=loss,
        loss_scale=options.number_or_auto("loss_scale", loss_scale),
        quantile=options.quantile(quantile),
        penalty=options.penalty(penalty),
        rate=options.rate(penalty),
        tune=one_of("tune", tune, options.TUNINGS),
        intercept=flag("intercept", intercept),
        rank=options.rank(rank),
        remedy=options.remedy(missing, ("drop", "keep", "error")),
        seed=options.seed(seed),
        solver=one_of("solver", solver, POINT_SOLVERS),
        cluster=options.name("cluster", cluster),
        random={smooth.name_of(own): slopes for own, slopes in effects.items()},
        combined={smooth.name_of(own): own for own in effects if isinstance(own, tuple)},
        repeats=data.column if isinstance(data, Repeats) else None,
        keeps_missing=missing == "keep",
    )
    plain = with_outcome(plain, levels, status, entry, censored, zeros, std_error)
    plain = with_survey(
        plain, options.name("sampling_weights", sampling_weights), options.name("strata", strata)
    )
    searches = whole and plain.averaged
    pairs = options.interactions(
        ("auto" if searches else 0) if interactions is None else interactions
    )
    asked = Specification(
        replace(plain, pairs=pairs),
        flag("additive", additive),
        options.smoothness(kernel, nu),
        length_scale,
        warp,
        spread,
        zeros,
        (family, link, event, trials, exposure, offset),
    )
    data, count = (data.table, data.count) if isinstance(data, Repeats) else (data, None)
    with showing_progress(options.progress(progress)):
        design, source = (
            asked.for_table(data, read, client) if whole else asked.for_x(x, data, read, client)
        )
        schema, model = _fit_in_full(source, design, count)
    for note in model.notes:
        warn(note)
    return Fit(schema, model)


def _counted(prepared: Prepared, design: PointDesign, count: float | None) -> Prepared:
    """Merge duplicate rows if anything is tuned, and treat weights as repeats.

    ``count`` is the sum of ``sample_weight``.
    """
    rows = prepared.rows
    if not isinstance(rows, Block) or design.outcome.follow_up:
        return prepared
    if design.noise_sd == 0:
        require_agreement(rows, design.y)
    if not design.tunes_penalty:
        if count is None:
            return prepared
        needed = len(rows.terms) + 2
        require_rows(count, needed, "rows, counting sample_weight as repeats", Survey())
        return replace(prepared, rows=rows.counted(count))
    if not design.outcome.sampled and (merged := merged_copies(rows)):
        places = np.arange(len(rows)) if prepared.positions is None else prepared.positions
        # Repeats that ``sample_weight`` asked for are no surprise.
        said = [] if design.repeats else [copies_note(len(merged[0]), len(rows), "rows")]
        rows, numbers = merged
        first = places[np.unique(numbers, return_index=True)[1]]
        copies, notes = np.array([places, numbers]), prepared.notes + said
        prepared = replace(prepared, positions=first, copies=copies, notes=notes)
    counts = prepared.schema.outcome.is_count(design.support)
    return replace(prepared, rows=rows if counts else as_repeats(rows))


def _kernel_settings(fitted: Fitted, design: PointDesign, schema: Schema) -> dict[str, Any]:
    chosen: Any = fitted.posterior.smoother.system.kernel
    kernel, inputs = chosen.stationary, len(schema.axes)
    lengths = np.array(design.length_scale or [axis.frame[1] for axis in schema.axes])
    if design.length_scale is None:  # a constant input has no length scale, and any will do
        lengths[schema.varied] *= kernel.length_scale
    return {
        "kernel": "gaussian" if kernel.nu == math.inf else "matern",
        "nu": kernel.nu,
        "length_scale": lengths.tolist() if inputs > 1 else float(lengths[0]),
        "trend": any(1 <= place <= inputs for place in schema.kept),
    }


class _Solved(NamedTuple):
    schema: Schema  # with any pairs that were found
    fitted: Fitted
    settings: dict[str, Any]
    notes: list[str]
    roughest: float


def _averaged(term: Any, rows: Rows, design: PointDesign) -> Any:
    """Restate a curve whose settings are averaged as a sum of one term, and keep any other term."""
    if not (design.averaged and term.kernel.on_line):
        return term
    if design.solver == "state-space" and len(term.smoothnesses) > 1:
        term = replace(term, smoothnesses=MARKOV[2:])
    return lone_curve(term, rows.sample.x)


def _fit_kernel(rows: Rows, prepared: Prepared, design: PointDesign) -> _Solved:
    schema = prepared.schema
    term, inputs = term_of(design, schema, rows.n), len(schema.varied)
    # The rate n^(-2m / (2m + d)), where the Sobolev order is m = nu + d / 2.
    design = design.for_rows(rows.n, 1 - inputs / (2 * term.kernel.nu + 2 * inputs))
    family = family_of(design, schema.outcome, term.covariates)
    fitted = fit_rows(rows, _averaged(term, rows, design), family)
    settings = _kernel_settings(fitted, design, schema)
    settings |= shared_settings(fitted, is_given(term, design))
    return _Solved(schema, fitted, settings, few_values(rows, schema), min(term.smoothnesses))


def _in_units(options: dict[str, Any], factor: float) -> dict[str, Any]:
    """Scale the options that are in units of y by ``factor``.

    This converts between totals, in which the user states the noise, and the fitted rates.
    """
    return {key: options[key] and options[key] * factor for key in _OF_Y}


def _fit_sum(rows: Rows, prepared: Prepared, design: PointDesign) -> _Solved:
    schema, design = prepared.schema, design.for_rows(rows.n)
    usual = schema.window.usual if schema.window and schema.window.divides else 1.0
    design = replace(design, **_in_units({key: getattr(design, key) for key in _OF_Y}, 1 / usual))
    model = sum_of(
        schema, rows.x if isinstance(rows, Block) else rows.sample.x, design.averaged, design.pairs
    )
    fitted = fit_rows(rows, model, family_of(design, schema.outcome, model.covariates))
    state = fitted.state
    assert state is not None
    pairs = (smooth.chosen("pair", *names) for names in found_pairs(state))
    schema = replace(schema, terms=(*schema.terms, *pairs))
    settings = sum_settings.of_kernels(schema, state)
    settings |= shared_settings(fitted, False) | {"penalty": design.penalty}
    settings |= sum_settings.of_groups(schema, state, fitted.posterior.variance, prepared.series)
    if usual != 1:
        settings |= _in_units(settings, usual) | {"dispersion": settings["dispersion"] * usual**2}
    roughest = min([SPLINE_NU, *(each.nu or SPLINE_NU for each in design.terms)])
    return _Solved(
        schema,
        fitted,
        settings,
        sum_settings.few_groups(schema) + sum_settings.unpaired(design),
        roughest,
    )


@serial_blas
def _fit_in_full(source: Source, design: PointDesign, count: float | None) -> tuple[Schema, Model]:
    """Fit the declared model, and refit with any steps or random effects its residuals show."""
    schema, model = _fit(source, design, count)
    notes: list[str] = []
    if stepped := with_stepped_curves(design, schema, model):
        with collected_warnings():
            rival = _fit(source, stepped, count)
        schema, model = rival if has_step(rival[1]) else (schema, model)
    while design.random and design.averaged:
        if (found := amended(design, diagnosis.of_points(schema, model))) is None:
            break
        design, notes = found[0], notes + found[1]
        with collected_warnings():  # warnings about the files were given on the first reading
            schema, model = _fit(source, design, count)
    return schema, replace(model, notes=(*notes, *model.notes))


def _fit(source: Source, design: PointDesign, count: float | None) -> tuple[Schema, Model]:
    prepared = prepare(source, design)
    design = prepared.design
    n, prepared = count or prepared.used, _counted(prepared, design, count)
    schema, rows, notes = prepared.schema, prepared.rows, prepared.notes
    by_loss = (response := response_of(design, schema.outcome)) is None
    if schema.window and response and response.link.name != "identity":
        raise KernwiseError(
            "until averages the predictor, which is the mean of y only under the identity link, "
            f"and this fit has the {response.link.name} link. Give link='identity'."
        )
    if by_loss and design.family == "auto" and not (design.robust or design.by_law):
        notes = notes + suggested_family((rows.sample.y + schema.level).round(9), schema.y)
    found = (_fit_sum if schema.summed else _fit_kernel)(rows, prepared, design)
    schema = found.schema
    terms = linear_terms(schema.covariates, schema.kept, schema.first)
    confounding = confounding_notes(terms, found.fitted.confounded)
    tests = partial(tested_terms, schema, found.fitted.posterior, found.fitted.state)
    return schema, Model(
        found.fitted.posterior,
        found.fitted.rows,
        {"n": int(n) if n == int(n) else n} | found.settings | schema.outcome.settings,
        (*notes, *found.notes, *found.fitted.notes, *confounding),
        prepared.positions,
        prepared.length,
        found.fitted.family,
        about_coefficients=tuple(confounding),
        roughest=found.roughest,
        copies=prepared.copies,
        level=schema.level,
        atoms=found.fitted.family.atoms,
        separated=found.fitted.family.is_separated,
        response=None if design.by_law else found.fitted.family.response,
        law=found.fitted.law,
        tested_terms=tests if schema.summed or is_quick(schema, rows) else None,
    )
