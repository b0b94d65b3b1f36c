"""``spread``: the terms that the log standard deviation of y follows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._design import options
from kernwise._design.smooth import Smooth, smooth, terms_of
from kernwise._errors import KernwiseError
from kernwise._saving import saved


@saved("spread terms")
@dataclass(frozen=True)
class SpreadTerms:
    terms: tuple[Smooth, ...] = ()
    linear: tuple[str, ...] = ()  # a slope for numbers, and a shift for each level of labels
    bare: tuple[str, ...] = ()  # columns that get a curve if they turn out to hold numbers

    @property
    def columns(self) -> tuple[str, ...]:
        named = [name for term in self.terms for name in (*term.columns, term.by) if name]
        return tuple(dict.fromkeys([*named, *self.linear, *self.bare]))

    def resolved(self, numeric: Collection[str]) -> "SpreadTerms":
        """Return a copy in which bare columns are curves if numeric, and otherwise linear."""
        for name in {name for term in self.terms for name in term.columns} - set(numeric):
            raise KernwiseError(
                f"Column {name!r} holds labels, so the spread has no curve along it. List it in "
                "spread by its bare name."
            )
        curves = (smooth(name) for name in self.bare if name in numeric)
        labels = (name for name in self.bare if name not in numeric)
        return SpreadTerms((*self.terms, *curves), (*self.linear, *labels))


def _like_the_mean(
    mean: Sequence[Smooth], linear: Sequence[str], random: Collection[str]
) -> SpreadTerms:
    """Return default terms for the spread: a curve for each of the mean's inputs and periods.

    Squared residuals are too noisy to show a surface.
    """
    curved = [term for term in mean if term.kind == "smooth"]
    embedded = [term for term in mean if term.kind == "embedding"]
    linear = [*linear, *(term.name for term in mean if term not in curved + embedded)]
    inputs = dict.fromkeys(pair for t in curved for pair in zip(t.columns, t.period, strict=True))
    others = [*(term.by for term in mean if term.by and term.by not in random), *linear]
    return SpreadTerms(
        (*(smooth(column, period=period) for column, period in inputs), *embedded),
        tuple(name for name in dict.fromkeys(others) if (name, None) not in inputs),
    )


def spread_terms(
    spread: Any,
    mean: Sequence[Smooth],
    linear: Sequence[str],
    random: Collection[str],
    option: str = "spread",
) -> SpreadTerms | None:
    """Parse the ``spread`` or ``zeros`` option. True derives the terms from those of the mean."""
    if spread is None or isinstance(spread, bool | np.bool_):
        return _like_the_mean(mean, linear, random) if spread else None
    entries = list(spread) if isinstance(spread, list | tuple) else [spread]
    given = [entry for entry in entries if isinstance(entry, Smooth)]
    bare = options.names(option, [entry for entry in entries if not isinstance(entry, Smooth)])
    if not entries:
        raise KernwiseError(f"{option} names no column. Give True, or some terms.")
    if any(term.shape or term.breaks or term.until for term in given):
        raise KernwiseError(f"A term of {option} takes no shape, breaks or until. Leave those out.")
    terms = terms_of([*given, *bare], additive=True)[: len(given)]  # this refuses repeated terms
    return SpreadTerms(tuple(replace(term, name="") for term in terms), (), bare)
