"""``fit_bags``: the entry point for distribution regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design import options
from kernwise._design.bag_preparation import BagLayout, prepare_bags
from kernwise._errors import KernwiseError, flag, number, one_of, warn
from kernwise._families.losses import robust_spread
from kernwise._fitting.bag_choice import Candidate, Chooser, Wishes
from kernwise._fitting.model import Outcome
from kernwise._fitting.pipeline import Fitted, fit_rows
from kernwise._fitting.recipe import Recipe
from kernwise._io.rows import Block
from kernwise._kernels.embeddings import INNER, LandmarkMap
from kernwise._kernels.outer import OUTER, Outer
from kernwise._results.bag_fit import BagFit
from kernwise._runtime.limits import require_memory
from kernwise._runtime.progress import showing_progress
from kernwise._runtime.threads import serial_blas


@serial_blas
def fit_bags(
    data: Any,
    y: str,
    x: str | Sequence[str],
    bag: str,
    *,
    labels: Any = None,
    linear: str | Sequence[str] = (),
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
    tune: str = "reml",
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

    Options that are not listed here are those of ``fit``. ``noise="varying"`` varies with bag size.

    Parameters
    ----------
    data
        A long table: one row a point.
    y, linear, weights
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
        The kernel on embeddings.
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
    given = dict(locals())
    shared = options.Shared.of(given)
    layout = BagLayout(
        str(options.name("y", y, required=True)),
        options.names("x", x),
        str(options.name("bag", bag, required=True)),
        options.names("linear", linear),
        options.name("weights", weights),
        options.name("point_weights", point_weights),
        shared.intercept,
        shared.remedy,
        shared.loss is not None,
    )
    options.separate(layout.y, layout.x, layout.linear)
    if layout.bag in (layout.y, *layout.x, *layout.linear):
        raise KernwiseError(
            f"Column {bag!r} names the bags, so it cannot be y, x or linear too. Leave it out of "
            "those."
        )
    wishes = _wishes(given, layout, shared)
    with showing_progress(shared.progress):
        prepared = prepare_bags(layout, given, in_memory=solver == "exact")
        widths = [feature.width for feature in prepared.schema.reader.features]
        if wishes.inner_scale is not None:
            wishes = replace(wishes, inner_scale=wishes.inner_scale.repeat(widths))
        count = len(prepared.labelled)
        if solver == "exact":
            require_memory(
                6 * count**2, f"solver='exact' on {count:,} bags", "Use solver='nystrom'."
            )
        recipe = replace(
            shared.recipe(
                Outer("linear"), False, "dense" if solver == "exact" else "auto", count, 0
            ),
            rank=None,
            covariates=sum(place > 0 for place in prepared.schema.kept),
        )
        chooser = Chooser(prepared.points, wishes, recipe)
        best, notes, rows, fitted = _fit(chooser, prepared.labelled, recipe)
    features = best.embedder.features
    scales = np.split(best.inner_scale, np.cumsum(widths)[:-1])
    own = {
        "points": int(prepared.points.n),
        "inner": best.inner,
        "inner_scale": [float(part.mean()) for part in scales],
        "outer": best.outer.name,
        "outer_scale": None if best.outer.name == "linear" else best.outer.scale,
        "shrink": best.embedder.shrinkage is not None,
    }
    outcome = Outcome.of(
        fitted, recipe, rows, own, prepared.positions, prepared.length, prepared.notes + notes
    )
    approximate = isinstance(features, LandmarkMap) or outcome.settings["solver"] == "nystrom"
    outcome.settings |= {
        "solver": "nystrom" if approximate else "exact",
        "rank": len(features.landmarks) if isinstance(features, LandmarkMap) else None,
        "nu": INNER.get(best.inner),
        "length_scale": own["inner_scale"],
    }
    for note in outcome.notes:
        warn(note)
    return BagFit(prepared.schema, best.embedder, chooser.means.training, outcome)


def _wishes(given: dict[str, Any], layout: BagLayout, shared: options.Shared) -> Wishes:
    if shared.noise == "ar1":
        raise KernwiseError(
            "noise='ar1' runs along one input, and bags have no order. Use noise='auto' or "
            "'varying'."
        )
    if shared.penalty == "l2":
        raise KernwiseError(
            "penalty='l2' is a rate for points of a known dimension. For bags use 'auto', "
            "'pointwise', 'uniform' or a number."
        )
    solver = one_of("solver", given["solver"], ("auto", "exact", "nystrom"))
    if solver == "exact" and shared.rank:
        raise KernwiseError("solver='exact' has no rank. Leave rank out, or use solver='nystrom'.")
    chosen = {
        key: value
        for key, value in given.items()
        if key.startswith(("inner", "outer", "shrink")) and not options.is_auto(value)
    }
    return Wishes(
        one_of("inner", chosen["inner"], (*INNER, "linear")) if "inner" in chosen else None,
        np.array(options.per_input("inner_scale", chosen["inner_scale"], layout.x))
        if "inner_scale" in chosen
        else None,
        one_of("outer", chosen["outer"], OUTER) if "outer" in chosen else None,
        number("outer_scale", chosen["outer_scale"]) if "outer_scale" in chosen else None,
        flag("shrink", chosen["shrink"]) if "shrink" in chosen else None,
        solver,
        shared.rank,
        shared.intercept,
    )


def _fit(
    chooser: Chooser, labelled: Block, recipe: Recipe
) -> tuple[Candidate, list[str], Block, Fitted]:
    """A pilot fit gives the weights and pseudo-responses on which kernels are compared."""

    def run(candidate: Candidate) -> tuple[Block, Fitted]:
        rows = replace(labelled, x=candidate.embedder.training)
        return rows, fit_rows(rows, replace(recipe, kernel=candidate.outer))

    working, uneven = labelled, np.ptp(chooser.sizes) > 0 and recipe.noise in ("auto", "varying")
    if recipe.loss is not None:
        middle = np.median(labelled.y)
        reach = 3 * robust_spread(labelled.y - middle)
        working = replace(labelled, y=labelled.y.clip(middle - reach, middle + reach))
    piloted = False
    if chooser.wishes.has_choices and (uneven or recipe.loss is not None):
        pilot = run(chooser.usual(working))[1].posterior
        working, piloted = pilot.smoother.rows.sample, pilot.noise is not None
    best, notes = chooser.choose(working, piloted)
    return best, notes, *run(best)
