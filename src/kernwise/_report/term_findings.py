"""What a sum of terms shows, in plain sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernwise._design.smooth import Smooth
from kernwise._errors import collected_warnings
from kernwise._present.tables import in_words, plain, short
from kernwise._questions.omitted import stands_alone
from kernwise._questions.points import PointQuestions
from kernwise._report import findings
from kernwise._report.findings import subject_of, with_interval
from kernwise._report.overview import by_relevance
from kernwise._report.summaries import p_text

_CLEAR = 0.05  # a p-value
_DESCRIBED = 6  # terms
_EACH, _COMPARED = 3, 8  # levels up to which each is described; and compared with the first


def compared_levels(fit: PointQuestions) -> Iterator[tuple[Smooth, dict[str, Any]]]:
    """Each term with a few fixed levels, and each ``between`` of a level and its first."""
    groups = {group.name: group for group in fit._schema.groups if not group.random}
    for term in fit._schema.terms:
        if term.by in groups and len(levels := groups[term.by].levels) <= _COMPARED:
            yield from ((term, {term.by: (level, levels[0])}) for level in levels[1:])


def quick_scale(fit: PointQuestions, term: Smooth) -> str:
    """The link's, where other terms would ripple through a mean."""
    return "response" if stands_alone(fit._schema, term) else "link"


def _p(p_value: float) -> str:
    return f"p {text.replace('<', '< ')}" if (text := p_text(p_value))[0] == "<" else f"p = {text}"


def _curve(fit: PointQuestions, term: Smooth, varies: bool) -> Iterator[str]:
    name, scale, schema = term.columns[0], quick_scale(fit, term), fit._schema
    subject = subject_of(fit) if scale == "response" else fit._subject(None)
    levels = next((g.levels for g in schema.groups if g.name == term.by and not g.random), ())
    each: list[dict[str, Any]] = [{str(term.by): level} for level in levels]
    grid = {column: values[1:] for column, values in fit.grid(121, name).items()}
    for at in each if varies and 0 < len(each) <= _EACH else [{}]:
        held = "".join(f"(For {column} = {level}.) " for column, level in at.items())
        if fit._model.roughest > 1:
            band = fit.slope(grid | at, name, scale="link").interval(simultaneous=True)
            yield findings.directions(subject, name, band, held)
        if not term.shape:
            top = fit.argmax(
                along=name, at=at or None, scale=scale if at or not term.by else "link"
            )
            said = subject if at or not term.by else fit._subject(None)
            yield from (
                [findings.optimum(said, top, "highest", held)]
                if top.status in ("interior", "multiple")
                else []
            )


def _named(term: Smooth) -> str:
    """As a sentence would have it."""
    name = term.name.removesuffix(f" by {term.by}")
    cycles = {"day": "daily", "week": "weekly", "year": "yearly"}
    if (cycle := term.period[0]) and name.startswith(f"{term.columns[0]} ("):
        return f"the {cycles.get(str(cycle), '')} cycle of {term.columns[0]}".replace("  ", " ")
    return in_words(term.columns) if name == ":".join(term.columns) else name


def _change(fit: PointQuestions, term: Smooth) -> tuple[str, str]:
    """What a term changes, and by how much from its lowest point to its highest."""
    with collected_warnings():  # about the grid, which is no question of the user's
        swing, subject = np.ptp(fit.term(term.name).estimate), fit._subject(None)
    if not subject.startswith("log ") or swing > findings.VAST:
        return subject, short(float(f"{swing:.3g}"))
    subject = subject.removeprefix("log ").removeprefix("of ")
    article = "the " * subject.startswith(("odds", "hazard", "chance"))
    return article + subject, f"a factor of {short(float(f'{np.exp(swing):.3g}'))}"


def _term(fit: PointQuestions, number: int) -> Iterator[str]:
    term, (_, p_value, bend, by) = fit._schema.terms[number], fit._tested[number]
    name = _named(term)
    if term.columns == (fit._schema.y,):
        verdict = "changes" if p_value < _CLEAR else "shows no clear change"
        yield f"The hazard {verdict} in time ({_p(p_value)})."
    elif p_value >= _CLEAR:
        yield f"There is no clear effect of {name} ({_p(p_value)})."
        return
    elif term.kind == "pair":
        (a, b), (subject, size) = term.columns, _change(fit, term)
        yield (
            f"The effect of {a} depends on {b}, which can change {subject} by {size} "
            f"({_p(p_value)})."
        )
    else:
        subject, size = _change(fit, term)
        straight = bend >= _CLEAR and not any(term.period)
        shape = f" A straight line would do ({_p(bend)})." if straight else ""
        clear = f"The effect of {name} is clear ({_p(p_value)})"
        yield f"{clear}, and can change {subject} by {size}.{shape}"
    if term.by:
        verdict = "differs" if by < _CLEAR else "shows no clear difference"
        yield f"Its shape {verdict} by {term.by} ({_p(by)})."
    alone = (
        not fit._model.law
        and sum(term.columns[0] in other.columns for other in fit._schema.terms) == 1
    )
    if len(term.columns) == 1 and alone and term.kind == "smooth" and not fit._schema.sparse:
        yield from _curve(fit, term, by < _CLEAR)


def _about_outcome(fit: PointQuestions) -> Iterator[str]:
    schema, settings = fit._schema, fit._model.settings
    if schema.outcome.classes:
        shares = fit.average()
        for k, level in enumerate(schema.outcome.classes):
            yield f"Over the data, the chance of {level} is {with_interval(shares[k])}."
    elif follow_up := schema.outcome.follow_up:
        yield (
            f"There are {settings['events']:,} events in {short(settings['time_at_risk'])} "
            f"{schema.y} at risk, and {settings['censored_rows']:,} rows are censored."
        )
        time = float(f"{np.median(follow_up.knots):.2g}")
        lasting = with_interval(fit.value({schema.y: time}))
        yield f"The chance of no event by {schema.y} = {time:g} is {lasting}."
    else:
        subject = fit._answerer.quantity(fit._answerer.on("response"), ())
        subject = f"the {subject}" if subject.startswith(("median of", "mean of")) else subject
        yield f"Over the data, {subject} averages {with_interval(fit.average())}."


def about_terms(fit: PointQuestions) -> list[str]:
    schema = fit._schema
    many = len(schema.terms) > _DESCRIBED
    numbers = by_relevance(fit)[:_DESCRIBED] if many else range(len(schema.terms))
    sentences = [sentence for k in numbers for sentence in _term(fit, k)]
    if fit._model.law:
        return [*_about_outcome(fit), *sentences]
    subject = subject_of(fit)
    for name, (level, first) in dict.fromkeys(
        p for _, own in compared_levels(fit) for p in own.items()
    ):
        gap = fit.difference({name: (level, first)})
        size = (
            f"{with_interval(gap)} higher"
            if gap.estimate[0] > 0
            else f"{with_interval(-gap)} lower"
        )
        sentences.append(
            f"On average, {subject} is {size} where {name} is {level} than where it is {first}."
        )
    if any(term.breaks for term in schema.terms):
        jumps = fit.jump()
        for k in range(len(jumps)):
            where = " ".join(
                f"{n} = {plain(v.tolist()[k])}" for n, v in jumps._caption.inputs.items()
            )
            sentences.append(f"At {where}, {subject} jumps by {with_interval(jumps[k])}.")
    for name, sizes in fit.settings.get("random", {}).items():
        sentences.append(
            f"Between groups of {name}, {fit._subject(None)} has a standard deviation of "
            f"{sizes[0]:.3g}."
        )
    return [*sentences, findings.overall(fit)]
