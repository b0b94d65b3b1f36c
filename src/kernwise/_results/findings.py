"""What a fit shows, in plain sentences."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum
from kernwise._present.tables import place_beside, rounded
from kernwise._results.point_pictures import section

if TYPE_CHECKING:
    from kernwise._results.bag_fit import BagFit
    from kernwise._results.point_fit import Fit

SHOWN = 6  # inputs described one by one


def with_interval(answer: Estimates) -> str:
    estimate, low, high = (
        rounded(v[0], answer.std_error[0]) for v in (answer.estimate, answer.low, answer.high)
    )
    return f"{estimate} (95% interval {low} to {high})"


def _subject(fit: "Fit") -> str:
    level = fit.settings.get("quantile")
    return fit._schema.y if level is None else f"the {level:g} quantile of {fit._schema.y}"


def slope_band(fit: "Fit", k: int) -> Estimates:
    return section(fit, [k], fit._first_order(fit._schema.names[k]))


def _directions(fit: "Fit", k: int) -> str:
    band, name = slope_band(fit, k), fit._schema.names[k]
    places, parts = band._caption.inputs[name].tolist(), []
    for word, sure in (("rises", band.low > 0), ("falls", band.high < 0)):
        runs = np.flatnonzero(np.diff(np.pad(sure, 1))).reshape(-1, 2) - [0, 1]
        spans = [
            "from {} to {}".format(
                *(place_beside(places[i], places[0], places[40])[0] for i in run)
            )
            for run in runs[:4]
        ]
        if len(runs) > 8:
            parts.append(f"surely {word} in {len(runs)} stretches")
        elif spans:
            parts.append(
                f"surely {word} {', and '.join(spans)}"
                + (f", and in {len(runs) - len(spans)} more" if len(runs) > len(spans) else "")
            )
    held = ", with the other inputs at their medians" if len(fit._schema.varied) > 1 else ""
    if not parts:
        return (
            f"Along {name}{held}, there is no stretch where {_subject(fit)} surely rises or falls."
        )
    return f"Along {name}{held}, {_subject(fit)} {'; it '.join(parts)}."


def _optimum(fit: "Fit", best: Extremum, word: str) -> str:
    places = {
        name: place_beside(best.location[name], best.low[name], best.high[name])
        for name in best._frame.searched
    }
    where = " and ".join(
        f"{name} = {at} (95% range {low} to {high})" for name, (at, low, high) in places.items()
    )
    if best.status == "flat":
        return f"The data do not pin down where {_subject(fit)} is {word}."
    caveats = {
        "multiple": " Other places rival it.",
        "boundary": " That range reaches the edge of the data, so the true extreme may lie beyond.",
    }
    height = f"{_subject(fit)} is {with_interval(best.value)}"
    return f"The {word} point is at {where}, where {height}.{caveats.get(best.status, '')}"


def about_terms(fit: "Fit") -> list[str]:
    found = fit.terms()
    sentences = [
        f"The term {name} has {'a clear' if p_value < 0.05 else 'no clear'} effect."
        for name, p_value in zip(found["term"], found["p_value"], strict=True)
    ]
    return [*sentences, f"Over the data, {_subject(fit)} averages {with_interval(fit.average())}."]


def about_points(fit: "Fit") -> list[str]:
    schema, sentences = fit._schema, []
    if schema.summed:
        return about_terms(fit)
    sloped = schema.varied[:SHOWN] if fit.settings["nu"] > 1 else []
    sentences += [_directions(fit, k) for k in sloped]
    if len(schema.varied) <= 3:
        with suppress(KernwiseError):  # inputs that follow from each other have no joint optimum
            sentences += [
                _optimum(fit, fit.argmax(), "highest"),
                _optimum(fit, fit.argmin(), "lowest"),
            ]
    for axis in (schema.axes[k] for k in sloped):
        with suppress(KernwiseError):  # a square-root warp has no slope at zero
            step = "unit" if axis.unit.kind == "number" else "day"
            sentences.append(
                f"On average, {_subject(fit)} changes by "
                f"{with_interval(fit.average_slope(axis.name))} for each {step} of {axis.name}."
            )
    return [*sentences, f"Over the data, {_subject(fit)} averages {with_interval(fit.average())}."]


def about_bags(fit: "BagFit", errors: dict[str, np.ndarray]) -> list[str]:
    (own, mean, *simple), spread = errors["rmse"], errors["std_error"][0]
    suspects, y, bag = len(fit.outliers()["row"]), fit._schema.y, fit._schema.reader.bag
    verdict = (
        "The features predict it better than the mean does."
        if own < mean - spread
        else "So the features show no clear signal."
    )
    kind = (
        "the means of its features"
        if fit.settings["inner"] == "linear"
        else "the whole distribution of its features"
    )
    return [
        f"For a {bag} left out of the fit, {y} is predicted with a typical (root mean square) "
        "error of "
        f"{rounded(own, spread)}, against {rounded(mean, spread)} for always guessing the mean. "
        f"{verdict}",
        f"The best simple model on bag means has an error of {rounded(min(simple), spread)}.",
        f"The fit describes each {bag} by {kind}.",
        f"Of {fit.settings['n']:,} labels, {suspects or 'none'} "
        f"{'lies' if suspects < 2 else 'lie'} far from the fit.",
    ]
