"""A question that names no level of y is answered for each."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.transform import Transform
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Asked
from kernwise._questions.measured import Measured, NoLevel


def joined(fit: Answerer, levels: Sequence[str], parts: Sequence[Estimates]) -> Estimates:
    """Join one ``Estimates`` per level of y, all at the same rows. The levels vary fastest."""
    first, each = parts[0], [part._answers for part in parts]
    whole = fit.asker.end_to_end([Asked(own.question, own.beside) for own in each])
    estimate, variance = (
        np.concatenate([getattr(own, key) for own in each]) for key in ("estimate", "fit_variance")
    )
    rows, which = np.divmod(np.arange(len(estimate)), len(parts))
    answers = Answers(fit.model.posterior, whole.question, whole.beside, estimate, variance)
    inputs = {name: own[rows] for name, own in first._caption.inputs.items()}
    inputs[fit.schema.asked[0]] = np.array(levels, dtype=object)[which]
    transform: Transform = first._transform.take(rows)
    caption = replace(first._caption, inputs=inputs, among_data=None)
    return Estimates(answers.take(which * len(first) + rows), caption, None, transform)


def asked(fit: Answerer, asker: Asker, question: Callable[[Asker], Estimates]) -> Estimates:
    try:
        return question(asker)
    except NoLevel:
        assert isinstance(asker, Measured)
        _, levels = fit.schema.outcome.asked(fit.schema.y) or ("", ())
        return joined(fit, levels, [question(replace(asker, level=k)) for k in range(len(levels))])
