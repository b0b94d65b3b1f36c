"""What the bags' own sampling error does to a fit."""

from typing import cast

import numpy as np

from kernwise._design.linear import LinearTerm
from kernwise._errors import listing
from kernwise._kernels.outer import Embedded, Outer
from kernwise._kernels.outer_sum import Expansion, OuterSum
from kernwise._kernels.questions import Question, inner
from kernwise._posterior.mixture import Mixture
from kernwise._terms.embedder import Embedder
from kernwise._types import Array


def expansions(mixture: Mixture) -> list[Expansion]:
    """Return the fit's function of a bag, as a sum with a part for each setting."""
    found = []
    for part, share in zip(mixture.parts, mixture.shares.tolist(), strict=True):
        (points, coefficients), kernel = part.expansion, cast(Outer, part.system.kernel)
        found.append(Expansion(OuterSum.of(kernel, points), points, share * coefficients))
    return found


def gradients(mixture: Mixture, bags: Embedded) -> Array:
    """Return the gradient of the fit in each bag's embedding, with shape (bags, coordinates)."""
    return np.asarray(sum(part.gradients(bags) for part in expansions(mixture)))


def attenuation(mixture: Mixture, embedder: Embedder) -> Array:
    """Return each linear term's squared errors-in-variables bias: the effect it takes from f.

    Bags are noisy samples, so a column that tracks the true f makes up for their error.
    """
    sample = mixture.rows.sample
    few = sample.take(slice(None, None, len(sample) // 2000 + 1))
    smooth = mixture.mean(Question.at(few.x, 0 * few.terms.T))
    directions = embedder.pooled_variance(gradients(mixture, few.x), few.x.sizes)[1]
    noise = np.mean(inner(directions @ embedder.within, directions, False) / few.x.sizes)
    tracking = np.linalg.lstsq(few.terms.T, smooth)[0]
    rest = np.var(smooth - tracking @ few.terms)
    return (tracking * noise / max(rest - noise, rest / 4, 1e-300)) ** 2


def attenuation_note(terms: list[LinearTerm]) -> str:
    return (
        f"{listing(term.label for term in terms)} goes with the bags' features, which small bags "
        "show only roughly, so it takes some of their effect. Its interval is widened. Values for "
        "bags much larger than the training ones may be off."
    )
