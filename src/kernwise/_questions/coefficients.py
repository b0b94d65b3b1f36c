"""The coefficients of a fit to points, from its linear terms and from its basis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernwise._inference.answers import Answers
from kernwise._kernels.questions import Evaluation, Question
from kernwise._questions import contrasts
from kernwise._questions.answerer import Answerer
from kernwise._questions.gaps import end_to_end

Labelled = tuple[list[str], Answers | None]  # a label for each answer, and None if there are none


def _solver(fit: Answerer) -> Any:
    return fit.model.posterior.mixture.solver


def _answers(fit: Answerer, question: Question) -> Answers:
    unidentified = np.zeros((len(question), fit.schema.null_space.shape[1]))
    return Answers.of(fit.model.posterior, question, unidentified)


def _of_each_level(fit: Answerer) -> Labelled:
    """Return the effects on each class or event, where those have a predictor each."""
    schema = fit.schema
    held = schema.names + [group.name for group in schema.groups]
    if not (names := [name for name in schema.linear_names if name in held] + schema.effects):
        return [], None
    parts = {level: contrasts.effects(asker, names) for level, asker in fit.contrasts.items()}
    question = end_to_end([own for _, own in parts.values()], _solver(fit).basis)
    labels = [f"{level}: {label}" for level, (own, _) in parts.items() for label in own]
    return labels, _answers(fit, question)


def _with_absorbed(fit: Answerer, labels: list[str], answers: Answers | None) -> Labelled:
    """Insert the level shifts of a column with many levels, which the basis holds."""
    schema, solver = fit.schema, _solver(fit)
    if (group := schema.absorbed) is None:
        return labels, answers
    pieces = [piece.group for piece in solver.basis.pieces]
    first, *others = solver.basis.places[pieces.index(schema.place(group.name))][:, 0]
    before = {label for own in schema.covariates[: group.position] for label in own.labels}
    start, count = len(before.intersection(labels)), len(others)
    linear = answers.question.linear if answers else np.empty((0, len(schema.kept)))
    linear = np.insert(linear, [start] * count, 0.0, axis=0)
    weights, rows = np.zeros((len(linear), solver.rank)), start + np.arange(count)
    weights[rows, others], weights[rows, first] = 1.0, -1.0
    labels[start:start] = [f"{group.name}[{level}]" for level in group.levels[1:]]
    question = Question((Evaluation(np.arange(solver.rank), (), weights),), linear)
    return labels, _answers(fit, question)


def of_points(fit: Answerer, linear_terms: Callable[[], Labelled]) -> Labelled:
    """Return the user's linear columns, and then the slopes and level shifts that the fit chose."""
    if fit.contrasts:
        return _of_each_level(fit)
    labels, linear = _with_absorbed(fit, *linear_terms())
    if not fit.schema.effects:
        return labels, linear
    own, question = contrasts.effects(fit.asker, fit.schema.effects)
    question = end_to_end([linear.question, question], _solver(fit).basis) if linear else question
    return labels + own, _answers(fit, question)
