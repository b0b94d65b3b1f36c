"""What a fit shows, in plain sentences."""

from contextlib import suppress

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum
from kernwise._inference.region import holds
from kernwise._present.tables import in_words, place_beside, rounded
from kernwise._questions.bags import BagQuestions
from kernwise._questions.estimates import ratio_name
from kernwise._questions.points import PointQuestions
from kernwise._questions.scales import link_for
from kernwise._report.point_pictures import section

DRAWN, _SLOPED = 12, 50  # inputs that have pictures of their own; and average slopes
_SPANS, _COEFFICIENTS = 4, 6  # stretches, and linear terms, that are listed
VAST = 30  # a log, beyond which its ratio is not spelled out


def with_interval(answer: Estimates) -> str:
    estimate, low, high = (
        rounded(v[0], answer.std_error[0]) for v in (answer.estimate, answer.low, answer.high)
    )
    return f"{estimate} (95% interval {low} to {high})"


def subject_of(fit: PointQuestions) -> str:
    level, mean = fit.settings.get("quantile"), fit._subject(fit._answerer.on("response").link)
    return mean if level is None else f"{level:g} quantile of {mean}"


def slope_band(fit: PointQuestions, k: int) -> Estimates:
    return section(fit, [k], fit._answerer.first_order(fit._schema.names[k]))


def _spans(spans: list[tuple[str, str]]) -> str:
    listed = ", and ".join(f"from {low} to {high}" for low, high in spans[:_SPANS])
    return listed + (
        f", and in {len(spans) - _SPANS} more stretches" if len(spans) > _SPANS else ""
    )


def directions(subject: str, name: str, band: Estimates, held: str) -> str:
    places, parts = band._caption.inputs[name].tolist(), []
    for word, sure in (("rises", band.low > 0), ("falls", band.high < 0)):
        runs = np.flatnonzero(np.diff(np.pad(sure, 1))).reshape(-1, 2) - [0, 1]
        texts = [
            [place_beside(places[i], places[0], places[len(places) // 5])[0] for i in run]
            for run in runs
        ]
        if len(runs) > 2 * _SPANS:
            parts.append(f"{word} in {len(runs)} stretches of {name}")
        elif len(runs):
            parts.append(f"{word} as {name} goes {_spans([(a, b) for a, b in texts])}")
    if not parts:
        return f"{held}There is no stretch of {name} where {subject} surely rises or falls."
    return f"{held}The data show that {subject} {'. It '.join(parts)}."


def optimum(subject: str, best: Extremum, word: str, held: str = "") -> str:
    if best.status == "flat":
        return f"{held}The data do not pin down where {subject} is {word}."
    where = []
    for name in best._frame.searched:
        pieces = best.pieces or [(best.low[name], best.high[name])]
        own = next((p for p in pieces if holds(p, best.location[name])), pieces[0])
        spans = [(texts[1], texts[2]) for texts in (place_beside(p[0], *p) for p in pieces)]
        reach = f" (95% set: {_spans(spans)})" if len({*spans[0], *spans[-1]}) > 1 else ""
        where.append(f"{name} = {place_beside(best.location[name], *own)[0]}{reach}")
    for name, levels in best.levels.items():
        rivals = f" (95% set: {in_words(levels)})" if len(levels) > 1 else ""
        where.append(f"{name} = {best.location[name]}{rivals}")
    caveats = {
        "multiple": " Other places rival it.",
        "boundary": " That set reaches the edge of the data, so the true extreme may lie beyond.",
    }
    height = f"{subject} is {with_interval(best.value)}"
    caveat = caveats.get(best.status, "")
    return f"{held}The {word} point is at {in_words(where)}, where {height}.{caveat}"


def average_slope(fit: PointQuestions, name: str) -> list[str]:
    step = f"for each unit of {name}" if fit._schema.units[name].kind == "number" else "a day"
    change = with_interval(fit.average_slope(name))
    return [f"On average, {subject_of(fit)} changes by {change} {step}."]


def about_linear_terms(fit: PointQuestions) -> list[str]:
    """A sentence for each coefficient, if they are few. Under a log or a logit it gives a ratio."""
    schema = fit._schema
    if not schema.covariates or fit._answerer.contrasts or schema.absorbed or schema.effects:
        return []
    found, ratio = fit.coefficients(), ratio_name(fit._model)
    said: dict[str, str] = {}
    for own in schema.covariates:
        step = "unit" if own.unit is None or own.unit.kind == "number" else "day"
        phrases = [f"each {step} of {own.name}"] if own.unit else []
        phrases += [f"{own.name} = {level}, against {own.levels[0]}," for level in own.levels[1:]]
        said |= dict(zip(own.labels, phrases, strict=True))
    labels = found._caption.inputs["term"] if len(found) <= _COEFFICIENTS else ()
    if ratio and np.abs([found.low, found.high]).max() < VAST:
        return [
            f"The {ratio} for {said[label]} is {with_interval(np.exp(found[k]))}."
            for k, label in enumerate(labels)
        ]
    return [
        f"The change in {fit._subject(None)} for {said[label]} is {with_interval(found[k])}."
        for k, label in enumerate(labels)
    ]


def overall(fit: PointQuestions) -> str:
    return f"Over the data, {subject_of(fit)} averages {with_interval(fit.average())}."


def about_points(fit: PointQuestions) -> list[str]:
    schema, subject = fit._schema, subject_of(fit)
    sloped = schema.varied if fit._model.roughest > 1 else []
    held = "(Other inputs at their medians.) " if len(schema.varied) > 1 else ""
    sentences = [
        directions(subject, schema.names[k], slope_band(fit, k), held) for k in sloped[:DRAWN]
    ]
    if len(schema.varied) <= 3:
        with suppress(KernwiseError):  # inputs that follow from each other have no joint optimum
            sentences += [
                optimum(subject, fit.argmax(), "highest"),
                optimum(subject, fit.argmin(), "lowest"),
            ]
    for k in sloped[:_SLOPED]:
        sentences += average_slope(fit, schema.names[k])
    if len(sloped) > _SLOPED:
        sentences.append(
            f"The other {len(sloped) - _SLOPED} inputs are not listed. Ask average_slope()."
        )
    return [*sentences, overall(fit)]


def about_bags(fit: BagQuestions, errors: dict[str, np.ndarray]) -> list[str]:
    by_error = "rmse" in errors
    (own, mean, *simple), spread = (
        errors["rmse" if by_error else "log_loss"],
        errors["std_error"][0],
    )
    suspects, y, bag = (
        len(fit.outliers()["row"]),
        fit._subject(link_for(fit._model, "response")),
        fit._schema.reader.bag,
    )
    y = fit._y if fit._model.law else y
    measure = "a typical (root mean square) error" if by_error else "a log loss"
    guess = "always guessing the mean" if by_error else "a model without the features"
    verdict = (
        "So the features carry a signal."
        if own < mean - spread
        else "So the features show no clear signal."
    )
    features, shares = fit.relevance().values()
    leading = in_words(
        [f"{n} ({share:.0%})" for n, share in zip(features[:3], shares, strict=False)]
    )
    telling = own < mean - spread and len(features) > 1
    relevant = (
        [f"The largest shares of what is explained are those of {leading}."] if telling else []
    )
    far = f"Of {fit.settings['n']:,} labels, {suspects or 'none'} "
    far += f"{'lies' if suspects < 2 else 'lie'} far from the fit."
    return [
        f"With each {bag} left out of the fit, {y} is predicted with {measure} of "
        f"{rounded(own, spread)}, against {rounded(mean, spread)} for {guess}. "
        f"{verdict}",
        f"The best of the simple models below has {measure} of {rounded(min(simple), spread)}.",
        *relevant,
        *[far] * by_error,
    ]
