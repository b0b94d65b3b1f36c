"""``fit_bags``: the entry point for distribution regression."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from kernwise._design import options
from kernwise._design.bag_design import BAG_SOLVERS, BagDesign
from kernwise._design.bag_preparation import distinct_bags, prepare_bags, read_bags
from kernwise._design.design import Design
from kernwise._design.point_design import PointDesign
from kernwise._design.resolution import resolved_by_cells
from kernwise._errors import KernwiseError, flag, one_of, warn
from kernwise._families.table import with_family
from kernwise._kernels.embeddings import INNER
from kernwise._kernels.outer import OUTER
from kernwise._results.bag_fit import BagFit
from kernwise._results.bag_model import fit_in_sum, fit_kernel
from kernwise._results.specification import Specification, with_outcome, with_survey
from kernwise._runtime.progress import showing_progress
from kernwise._runtime.threads import serial_blas

# What a sum with one row a bag leaves to the bags' points.
_OF_POINTS: dict[str, Any] = {"x": (), "solver": "auto", "rank": None, "of_bags": True}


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
    levels: Sequence[Any] | None = None,
    status: str | None = None,
    entry: str | None = None,
    censored: Any = None,
    zeros: bool = False,
    trials: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    std_error: str | None = None,
    sampling_weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    point_weights: str | None = None,
    inner: str = "auto",
    inner_scale: Any = "auto",
    outer: str = "auto",
    outer_scale: str | float = "auto",
    shrink: str | bool = "auto",
    noise: str | float = "auto",
    spread: bool = False,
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
    Every outcome of ``fit`` may be a bag's label, but ``zeros`` and ``spread`` are True or False.

    Parameters
    ----------
    data
        A long table: one row a point.
    y, linear, weights, trials, exposure, offset, status, entry, std_error, cluster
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
    shared = {own.name: getattr(design, own.name) for own in fields(Design)}
    plain = PointDesign(**shared | _OF_POINTS, cluster=options.name("cluster", cluster))
    zeros, spread = flag("zeros", zeros), flag("spread", spread)
    plain = with_outcome(plain, levels, status, entry, censored, zeros, std_error)
    plain = with_survey(
        plain, options.name("sampling_weights", sampling_weights), options.name("strata", strata)
    )
    outcome = family, link, event, trials, exposure, offset
    asked = Specification(plain, False, None, "auto", None, spread, zeros, outcome)
    of_labels = with_family(plain, *outcome)
    in_sum = spread or of_labels.by_law or any([std_error, sampling_weights, strata, cluster])
    design = design if in_sum else with_family(design, *outcome)
    design.check()
    if in_sum and design.noise == "varying":
        raise KernwiseError(
            "noise='varying' follows the bags' sizes only in a fit of the mean to independent "
            "bags. Leave it out, or use spread=True."
        )
    roles = (asked.design([]) if in_sum else of_labels).roles
    if design.bag in roles.request().required:
        raise KernwiseError(
            f"Column {design.bag!r} names the bags, so it can have no other role. Use a copy of it."
        )
    with showing_progress(options.progress(progress)):
        bags = read_bags(design, roles, data, labels, read, client)
        if in_sum or resolved_by_cells(of_labels, bags.survey).by_law:
            result = fit_in_sum(distinct_bags(bags, design, roles), design, asked)
        else:
            result = fit_kernel(prepare_bags(design, roles, bags), design)
    for note in result._model.notes:
        warn(note)
    return result
