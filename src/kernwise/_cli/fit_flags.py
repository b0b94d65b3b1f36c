"""The flags of ``kernwise fit``, and their text as the library's options."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from kernwise._cli.arguments import assignments, number_or_word
from kernwise._cli.term_flags import random_from
from kernwise._errors import KernwiseError

_NUMERIC = ("interactions", "noise", "loss_scale", "nu", "penalty", "rank", "outer_scale")


@Parameter(name="*", group="The model")
@dataclass
class ModelFlags:
    linear: list[str] | None = None
    "A column that enters linearly. Text becomes level shifts. Repeat for several."
    family: str | None = None
    """auto, gaussian, binomial, poisson, negative-binomial, gamma, beta, tweedie, box-cox, ordered
    or multinomial."""
    link: str | None = None
    "logit, probit, cloglog, log or identity. By default, the family's usual one."
    event: str | None = None
    "The level of y that counts as 1. By default, the later one."
    trials: str | None = None
    "A column: y counts successes out of it."
    exposure: str | None = None
    "A column to which the mean of y is proportional."
    offset: str | None = None
    "A column that is added on the link scale."
    weights: str | None = None
    "A column of precisions."
    cluster: str | None = None
    "A column that names groups of dependent rows."
    spread: Annotated[list[str] | None, Parameter(consume_multiple=True, negative="")] = None
    "Fit the standard deviation too: alone, along the inputs; or along these columns and terms."
    levels: list[str] | None = None
    "Those of an ordered y, from the lowest, with commas between."
    status: str | None = None
    "A column that makes y a time to an event: 1 for an event, or labels of competing events."
    entry: str | None = None
    "A column: when each row's time at risk began."
    censored: list[str] | None = None
    "With --status, its label for no event. Or else below= or above=, with a limit or a column."
    zeros: Annotated[list[str] | None, Parameter(consume_multiple=True, negative="")] = None
    "Give zeros a cause of their own: alone, along the inputs; or along these columns and terms."
    std_error: str | None = None
    "A column of each row's known standard error."
    sampling_weights: str | None = None
    "A column of a survey's weights."
    strata: str | None = None
    "A column of a survey's strata. --cluster names its sampling units."
    noise: str | None = None
    "auto, constant, varying, ar1, plug-in, or the known standard deviation."
    loss: str | None = None
    "squared, huber, welsch, cauchy or fair."
    loss_scale: str | None = None
    "The loss's sigma, in units of y."
    quantile: float | None = None
    "Fit this conditional quantile, between 0 and 1."
    penalty: str | None = None
    "auto, a number (lambda), pointwise, uniform or l2."
    tune: str | None = None
    "auto averages over the settings. reml, loo or gcv chooses one kernel."
    intercept: Annotated[bool, Parameter(negative="--no-intercept")] = True
    "Leave a constant unpenalised."
    solver: str | None = None
    "auto, dense, state-space, grid or nystrom. For bags: auto, exact or nystrom."
    rank: str | None = None
    "The size of an approximate solver's basis."
    missing: str | None = None
    "drop, keep or error. By default, keep where every column is an input, and otherwise drop."
    seed: int = 0
    "For the simulations behind bands and optima."
    progress: Annotated[bool | None, Parameter(negative="--no-progress")] = None
    "Show a bar on long work. By default, on a terminal."


@Parameter(name="*", group="Points")
@dataclass
class PointFlags:
    smooth: list[str] | None = None
    """A term: its columns, then options, as in 'hour,period=24,by=workday' or
    'year,breaks=1990,2005'. With several columns, write period=COL:24. Repeat for several."""
    additive: Annotated[bool | None, Parameter(negative="")] = None
    "Give each --x its own curve."
    interactions: str | None = None
    "auto, or the most pairs of columns to add to a sum. By default 0, if inputs are named."
    random: list[str] | None = None
    """COL: an intercept for each group. COL+COL has a group for each combination, and COL:SLOPE
    adds a slope. Repeat for several."""
    kernel: str | None = None
    "matern or gaussian."
    nu: str | None = None
    "Matérn smoothness."
    length_scale: list[str] | None = None
    "A number, one for each x with commas between, or COL=NUMBER."
    warp: list[str] | None = None
    "log or sqrt, or COL=log. Smooth on that scale."


@Parameter(name="*", group="Bags")
@dataclass
class BagFlags:
    bag: str | None = None
    "The column that names each row's bag, where y belongs to whole bags."
    labels: str | None = None
    "A second file, with one row a bag."
    point_weights: str | None = None
    "A column of weights within a bag."
    inner: str | None = None
    "The kernel on points. gaussian, laplace, matern or linear."
    inner_scale: list[str] | None = None
    "Its scale, as for --length-scale."
    outer: str | None = None
    "The kernel on embeddings. linear, gaussian, laplace or cauchy."
    outer_scale: str | None = None
    "Its scale."
    shrink: Annotated[bool | None, Parameter(negative="--no-shrink")] = None
    "Shrink small ones toward the population. Automatic by default."


def _given(flags: ModelFlags | PointFlags | BagFlags) -> dict[str, Any]:
    return {key: value for key, value in asdict(flags).items() if value is not None}


def library_options(
    x: list[str], model: ModelFlags, points: PointFlags, bags: BagFlags
) -> dict[str, Any]:
    of_bags = bags.bag is not None
    own, other = (_given(bags), _given(points)) if of_bags else (_given(points), _given(bags))
    for key in other:
        need = (
            "does not apply to bags. Leave it out"
            if of_bags
            else "applies to bags. Add --bag COLUMN"
        )
        raise KernwiseError(f"--{key.replace('_', '-')} {need}.")
    given = _given(model) | own
    options = {
        key: number_or_word(value) if key in _NUMERIC else value for key, value in given.items()
    }
    options.pop("smooth", None)
    if "levels" in options:
        texts = options["levels"]
        options["levels"] = texts if len(texts) > 1 else texts[0].split(",")
    if "censored" in options and "status" in options:
        options["censored"] = options["censored"][-1]
    elif "censored" in options:
        sides = assignments("--censored", options["censored"], ["below", "above"], None)
        options["censored"] = {side: number_or_word(text) for side, text in sides.items()}
    if "random" in options:
        options["random"] = random_from(options["random"])
    for key in options.keys() & {"length_scale", "inner_scale", "warp"}:
        texts = options[key]
        if any("=" in text for text in texts):
            named = assignments(f"--{key.replace('_', '-')}", texts, x, None)
            options[key] = {name: number_or_word(text) for name, text in named.items()}
        else:
            values = [number_or_word(part) for text in texts for part in text.split(",")]
            options[key] = values if len(values) > 1 else values[0]
    return options
