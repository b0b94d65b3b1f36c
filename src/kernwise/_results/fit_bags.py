"""``fit_bags``: the entry point for distribution regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from kernwise._bags import bag_errors
from kernwise._bags.bag_choice import Regression
from kernwise._bags.folds import Folds
from kernwise._design import options
from kernwise._design.bag_preparation import PreparedBags, prepare_bags
from kernwise._design.design import BAG_SOLVERS, BagDesign
from kernwise._design.linear import linear_terms
from kernwise._design.outcome import suggested_family
from kernwise._errors import flag, one_of, warn
from kernwise._families.table import with_family
from kernwise._fitting.confounding import confounding_notes
from kernwise._fitting.model import Model, shared_settings
from kernwise._fitting.pipeline import Fitted
from kernwise._io.rows import Block
from kernwise._kernels.embeddings import INNER, LandmarkMap, MeanMap
from kernwise._kernels.outer import OUTER, Embedded, Outer
from kernwise._kernels.outer_sum import OuterSum
from kernwise._results.bag_fit import BagFit
from kernwise._runtime.limits import require_memory
from kernwise._runtime.progress import showing_progress
from kernwise._runtime.threads import serial_blas
from kernwise._terms.embedder import Embedder
from kernwise._terms.embedding_sum import summands_of
from kernwise._terms.views import Views


@serial_blas
def fit_bags(
    data: Any,
    y: str,
    x: str | Sequence[str],
    bag: str,
    *,
    labels: Any = None,
    linear: str | Sequence[str] = (),
    family: str = "auto",
    link: str | None = None,
    event: Any = None,
    trials: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    point_weights: str | None = None,
    inner: str = "auto",
    inner_scale: Any = "auto",
    outer: str = "auto",
    outer_scale: str | float = "auto",
    shrink: str | bool = "auto",
    noise: str | float = "auto",
    loss: Any = "squared",
    loss_scale: str | float = "auto",
    quantile: float | None = None,
    penalty: str | float = "auto",
    tune: str = "auto",
    intercept: bool = True,
    solver: str = "auto",
    rank: str | int = "auto",
    missing: str = "drop",
    read: Mapping[str, Any] | None = None,
    client: Any = None,
    seed: int = 0,
    progress: bool | None = None,
) -> BagFit:
    """Learn a label from the distribution of each bag's points.

    By default the model is a sum of terms, weighted by the evidence: each feature's mean, its own
    distribution and its tails, and the joint embedding of all features. The joint embedding is the
    only term given ``inner``, an ``outer`` other than "linear", or the papers' ways of tuning.

    Options that are not listed here are those of ``fit``. ``noise="varying"`` varies with bag size.

    Parameters
    ----------
    data
        A long table: one row a point.
    y, linear, weights, trials, exposure, offset
        Columns that are constant within a bag, or that are in ``labels``.
    x
        The points' features. Text columns are categories.
    bag
        The column that names each point's bag.
    labels
        A second table, with one row a bag.
    point_weights
        A column of weights within a bag.
    inner : {"auto", "gaussian", "laplace", "matern", "linear"}
        The kernel on points. "linear" embeds a bag as its mean.
    inner_scale
        A number, or one for each feature, in the data's units.
    outer : {"auto", "linear", "gaussian", "laplace", "cauchy"}
        The kernel on embeddings. "linear" keeps the terms that ``subgroups`` can take apart.
    outer_scale
        In units of distance between embeddings.
    shrink
        Whether the embeddings of small bags are pulled toward the population.
    solver : {"auto", "exact", "nystrom"}
        The exact Gram matrix, or landmark features of size ``rank``.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> rng = np.random.default_rng(0)
    >>> spread = np.repeat(rng.uniform(1, 3, 60), 50)
    >>> long = {"bag": np.arange(3000) // 50, "x": rng.normal(0, spread), "y": spread}
    >>> fit = kw.fit_bags(long, y="y", x="x", bag="bag")
    >>> fit.value({"bag": "new", "x": rng.normal(0, 2, 1000)}).estimate.round()
    array([2.])
    """
    inputs = options.names("x", x)
    design = BagDesign(
        y=str(options.name("y", y, required=True)),
        x=inputs,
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
        remedy=options.remedy(missing),
        seed=options.seed(seed),
        solver=one_of("solver", solver, BAG_SOLVERS),
        bag=str(options.name("bag", bag, required=True)),
        point_weights=options.name("point_weights", point_weights),
        inner=options.word_or_auto("inner", inner, (*INNER, "linear")),
        inner_scale=options.per_input("inner_scale", inner_scale, inputs),
        outer=options.word_or_auto("outer", outer, OUTER),
        outer_scale=options.number_or_auto("outer_scale", outer_scale),
        shrink=options.flag_or_auto("shrink", shrink),
    )
    design = with_family(design, family, link, event, trials, exposure, offset)
    design.check()
    with showing_progress(options.progress(progress)):
        result = _fit(prepare_bags(design, data, labels, read, client), design)
    for note in result._model.notes:
        warn(note)
    return result


def _kernel_settings(
    embedder: Embedder, fitted: Fitted, design: BagDesign, widths: list[int]
) -> dict[str, Any]:
    """Return the settings of the joint embedding. For a sum, use its last view and last term."""
    kernel, features = fitted.posterior.smoother.system.kernel, embedder.views[-1].features
    outer = kernel.summands[-1].outer if isinstance(kernel, OuterSum) else cast(Outer, kernel)
    if isinstance(features, MeanMap):
        inner, scale = "linear", features.scale
    else:
        inner, scale = design.inner or "gaussian", cast(LandmarkMap, features).kernel.length_scale
    scales = [float(part.mean()) for part in np.split(scale, np.cumsum(widths)[:-1])]
    maps = [view.features for view in embedder.views]
    ranks = [len(each.landmarks) for each in maps if isinstance(each, LandmarkMap)]
    of_bags = fitted.posterior.mixture.solver.rank
    return {
        "inner": inner,
        "inner_scale": scales,
        "outer": outer.name,
        "outer_scale": None if outer.name == "linear" else outer.scale,
        "shrink": embedder.shrinks,
        "terms": len(kernel.summands) if isinstance(kernel, OuterSum) else 1,
        "solver": "nystrom" if ranks or of_bags else "exact",
        "rank": max(ranks, default=None),
        "landmark_bags": of_bags,
        "nu": INNER.get(inner),
        "length_scale": scales,
    }


def _with_leak(fitted: Fitted, embedder: Embedder, places: list[int]) -> tuple[Fitted, list[int]]:
    """Add the linear terms' squared attenuation bias to their variance, where it matters.

    Return the fit, and the positions of the terms whose bias is over half their standard error.
    """
    posterior = fitted.posterior
    bias = bag_errors.attenuation(posterior.mixture, embedder)
    variances = posterior.variance * posterior.mixture.average(lambda part: part.slope_forms)
    biased = [place for place in places if bias[place] > variances[place] / 4]
    bias *= np.isin(np.arange(len(bias)), biased)
    if biased:
        posterior = replace(
            posterior,
            linear_variance=bias
            + (0 if posterior.linear_variance is None else posterior.linear_variance),
        )
    return replace(fitted, posterior=posterior), biased


def _regress(
    views: Views, candidates: list[Embedder], regression: Regression, labelled: Block
) -> tuple[Embedder, Fitted, list[Embedded], list[str]]:
    """Fit on the best candidate embedder.

    Return it, the fit, the embeddings among which a fold may choose, and any warnings.
    """
    embedded = [candidate.training for candidate in candidates]
    best, outer, working = regression.choose(labelled, embedded)
    embedder, notes = views.refined(candidates[best])
    if outer and embedder is not candidates[best]:
        outer = regression.scaled(outer.name, working, embedder.training)[0]
    fitted = regression.fit(labelled, embedder.training, outer)
    return embedder, fitted, embedded if len(embedded) > 1 else [embedder.training], notes


def _fit(prepared: PreparedBags, design: BagDesign) -> BagFit:
    schema, labelled, count = prepared.schema, prepared.labelled, len(prepared.labelled)
    if design.solver == "exact":
        require_memory(6 * count**2, f"solver='exact' on {count:,} bags", "Use solver='nystrom'.")
    design, widths = design.for_rows(count), [feature.width for feature in schema.reader.features]
    views = Views(prepared.points, design, widths)
    regression = Regression(design, schema.outcome, sum(place > 0 for place in schema.kept))
    candidates, notes = views.of_sum() if design.summed else (views.candidates(), [])
    if design.summed:
        summands = summands_of(candidates[0], schema.reader.owners, design.outer == "linear")
        regression = replace(regression, summands=summands)
    embedder, fitted, embedded, more = _regress(views, candidates, regression, labelled)
    rows = replace(labelled, x=embedder.training)
    terms = linear_terms(schema.covariates, schema.kept, 1)
    cautions = confounding_notes(terms, fitted.confounded)
    if terms and design.penalty is None:
        fitted, biased = _with_leak(fitted, embedder, [term.place for term in terms])
        cautions += (
            [bag_errors.attenuation_note([t for t in terms if t.place in biased])] if biased else []
        )
    settings: dict[str, Any] = {"n": count, "points": int(prepared.points.n)}
    of_kernels = _kernel_settings(embedder, fitted, design, widths)
    settings |= of_kernels | shared_settings(fitted, design.penalty is not None)
    settings |= of_kernels | schema.outcome.settings
    if fitted.family.response is None and design.family == "auto" and not design.robust:
        notes = notes + suggested_family((rows.y + schema.level).round(9), schema.y)
    model = Model(
        fitted.posterior,
        rows,
        settings,
        (*prepared.notes, *notes, *more, *fitted.notes, *cautions),
        prepared.positions,
        prepared.length,
        fitted.family,
        about_coefficients=tuple(cautions),
        response=fitted.family.response,
        level=schema.level,
        copies=prepared.copies,
        separated=fitted.family.is_separated,
    )
    folds = Folds(rows, prepared.positions, regression, embedded, views.plain, views.summaries)
    return BagFit(schema, embedder, folds, model)
