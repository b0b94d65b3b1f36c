"""``fit``: the entry point for a table of points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernwise._design import options, smooth
from kernwise._design.point_design import POINT_SOLVERS, PointDesign
from kernwise._design.smooth import Smooth
from kernwise._errors import flag, one_of, warn
from kernwise._results.point_fit import Fit
from kernwise._results.point_model import fit_in_full
from kernwise._results.specification import Specification, with_outcome, with_survey
from kernwise._runtime.progress import showing_progress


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
        schema, model = fit_in_full(source, design, count)
    for note in model.notes:
        warn(note)
    return Fit(schema, model)
