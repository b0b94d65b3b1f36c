"""``smooth``: one term of a model, as the user writes it."""

import math
import numbers
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernwise._design import options
from kernwise._design.periods import CALENDAR
from kernwise._errors import KernwiseError, flag, listing, number, one_of
from kernwise._runtime.limits import TERMS, at_most
from kernwise._saving import saved

SHAPES = ("increasing", "decreasing")


@saved("smooth")
@dataclass(frozen=True)
class Smooth:
    """A checked term. ``period``, ``warp`` and ``length_scale`` have an entry for each column."""

    columns: tuple[str, ...]
    period: tuple[float | str | None, ...]
    warp: tuple[str | None, ...]
    by: str | None = None
    pool: bool = True
    shape: str | None = None
    breaks: tuple[Any, ...] = ()
    nu: float | None = None
    length_scale: tuple[float, ...] | None = None
    name: str = ""  # empty until the model names it
    until: str | None = None
    total: bool = False
    # Or one that the fit chose: a "line", a column's "levels", a "pair", or bags' "embedding".
    kind: str = "smooth"

    @property
    def plain(self) -> bool:
        """Whether one kernel on its columns is all that it asks for."""
        asked = self.by or self.shape or self.breaks or any(self.period) or self.until
        return self.kind == "smooth" and not asked

    def __repr__(self) -> str:
        usual = smooth(*self.columns)
        given = [
            f"{key}={value[0] if isinstance(value, tuple) and len(value) == 1 else value!r}"
            for key, value in vars(self).items()
            if value != getattr(usual, key)
        ]
        return f"smooth({', '.join([*map(repr, self.columns), *given])})"


def _periods(period: Any, columns: tuple[str, ...]) -> tuple[float | str | None, ...]:
    if not isinstance(period, Mapping):
        if period is not None and len(columns) > 1:
            raise KernwiseError(
                f"With several columns, say which has the period, as in period={{{columns[0]!r}: "
                f"{period!r}}}."
            )
        period = {columns[0]: period}
    found: dict[str, float | str] = {}
    for column, value in period.items():
        column = one_of("period column", str(column), columns)
        if isinstance(value, str):
            found[column] = one_of("period", value.strip().lower(), CALENDAR, "a number")
        elif value is not None:
            found[column] = number("period", value)
    return tuple(map(found.get, columns))


def _breaks(breaks: Any) -> tuple[Any, ...]:
    if breaks is None:
        return ()
    several = hasattr(breaks, "__iter__") and not isinstance(breaks, str)
    found = tuple(breaks) if several else (breaks,)
    if any(isinstance(place, numbers.Real) and not math.isfinite(place) for place in found):
        raise KernwiseError(f"breaks={breaks!r:.60} is not allowed. Give finite places.")
    return found


def _check(term: Smooth) -> None:
    for option in ("shape", "breaks") if len(term.columns) > 1 else ():
        if getattr(term, option):
            raise KernwiseError(
                f"{option} runs along one column, and this term has {listing(term.columns)}. Give "
                "that column a term of its own."
            )
    if term.shape and any(term.period):
        raise KernwiseError(
            f"A curve with a period comes back to its start, so it cannot be {term.shape}. Leave "
            "out shape or period."
        )
    if any(period and warp for period, warp in zip(term.period, term.warp, strict=True)):
        raise KernwiseError("A warp would make the cycles unequal. Leave out warp or period.")
    if term.by in term.columns:
        raise KernwiseError(
            f"Column {term.by!r} is both the term's input and its by. Name another column in by."
        )
    if term.total and term.until is None:
        raise KernwiseError("total concerns a stretch. Name its end in until, or leave total out.")
    if not term.pool and term.by is None:
        raise KernwiseError("pool=False concerns the levels of by. Give by, or leave pool out.")


def smooth(
    *columns: str,
    by: str | None = None,
    pool: bool = True,
    period: float | str | Mapping[str, float | str] | None = None,
    shape: str | None = None,
    breaks: Any = (),
    warp: str | Mapping[str, str] | None = None,
    nu: str | float = "auto",
    length_scale: Any = "auto",
    name: str | None = None,
    until: str | None = None,
    total: bool = False,
) -> Smooth:
    """A curve of one column, or a surface of several, to list in the ``x`` of ``fit``.

    Parameters
    ----------
    by
        For text, categories or booleans: a shared curve, and a departure from it for each level,
        whose height is free. For numbers: a shared curve, plus that column times a second curve.
    pool
        False gives each level its own curve and smoothness, with nothing shared.
    period
        A number in the column's units or, for dates, "day", "week" or "year". With several columns,
        a dict. The curve and its derivatives join up.
    shape : {"increasing", "decreasing"}
        Between any breaks, the estimate never goes the other way.
    breaks
        Places where the curve may jump and bend. A row at a break belongs to the upper side.
    warp, nu, length_scale
        As for ``fit``. A warp applies to its column in every term.
    name
        Its name in answers. By default its columns, joined with ":".
    until
        A column. Each row saw the mean of the whole predictor from the first column to this one.
        Questions use the first column's name, and are about single places.
    total
        Each row saw the integral over that stretch, so that values are rates for each unit.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> day = np.arange(140.0)
    >>> y = day / 50 + np.sin(2 * np.pi * day / 7) + np.random.default_rng(0).normal(0, 0.1, 140)
    >>> terms = [kw.smooth("day"), kw.smooth("day", period=7, name="week")]
    >>> kw.fit({"day": day, "y": y}, "y", terms).term("week", 1.75).estimate.round(1)
    array([1.])
    """
    listed = columns[0] if len(columns) == 1 else columns
    names = options.names("smooth", listed)
    if not names:
        raise KernwiseError("smooth names no column. Give one, as in smooth('dose').")
    if name is not None and not (isinstance(name, str) and name):
        raise KernwiseError(f"name={name!r} is not allowed. Give some text.")
    term = Smooth(
        names,
        _periods(period, names),
        tuple(map(options.warps(warp, names).get, names)),
        options.name("by", by),
        flag("pool", pool),
        None if shape is None else one_of("shape", shape, SHAPES),
        _breaks(breaks),
        options.smoothness("matern", nu),
        options.per_input("length_scale", length_scale, names),
        name or "",
        options.name("until", until),
        flag("total", total),
    )
    _check(term)
    return term


def _named(terms: Sequence[Smooth]) -> tuple[Smooth, ...]:
    """Name each term, adding its period or its ``by`` where terms share the same columns."""
    usual = [term.name or ":".join(term.columns) for term in terms]
    names = []
    for k, (term, name) in enumerate(zip(terms, usual, strict=True)):
        rivals = [other for j, other in enumerate(terms) if j != k and usual[j] == name]
        if rivals and not term.name:
            cycles = [p if isinstance(p, str) else f"{p:g}" for p in term.period if p]
            if cycles and any(other.period != term.period for other in rivals):
                name += f" ({', '.join(cycles)})"
            if term.by and any(other.by != term.by for other in rivals):
                name += f" by {term.by}"
        names.append(name)
    for name, count in Counter(names).items():
        if count > 1:
            raise KernwiseError(f"Two terms are named {name!r}. Give each a name of its own.")
    return tuple(replace(term, name=name) for term, name in zip(terms, names, strict=True))


def terms_of(x: Any, additive: bool) -> tuple[Smooth, ...]:
    """Return the named terms that ``x`` lists.

    Unless ``additive``, its bare names form one surface, placed where the first of them stands.
    """
    listed = isinstance(x, list | tuple) and any(isinstance(entry, Smooth) for entry in x)
    entries = [x] if isinstance(x, Smooth) else list(x) if listed else options.names("x", x)
    bare = bare_names(x)
    terms = []
    for entry in entries:
        if isinstance(entry, Smooth):
            terms.append(entry)
        elif additive or str(entry) == bare[0]:
            terms.append(smooth(str(entry)) if additive else smooth(*bare))
    at_most(len(terms), TERMS, "smooth terms", "Move the plainest columns to linear.")
    keys = [(frozenset(zip(term.columns, term.period, strict=True)), term.by) for term in terms]
    for k, key in enumerate(keys):
        if key in keys[:k]:
            raise KernwiseError(
                f"The term in {listing(terms[k].columns)} is repeated, and the data cannot tell "
                "two such terms apart. List it once, with all its options."
            )
    return _named(terms)


def columns_of(terms: Sequence[Smooth]) -> tuple[str, ...]:
    """Return the terms' columns that hold numbers or dates, each once."""
    numeric = (term for term in terms if term.kind != "levels")
    return tuple(dict.fromkeys(column for term in numeric for column in term.columns))


def chosen(kind: str, *columns: str) -> Smooth:
    """A term that the fit chose for some columns."""
    none = (None,) * len(columns)
    return Smooth(columns, none, none, name=":".join(columns), kind=kind)


def bare_names(x: Any) -> tuple[str, ...]:
    """The columns of ``x`` that stand in no ``smooth``."""
    entries = x if isinstance(x, list | tuple) else [] if isinstance(x, Smooth) else None
    return options.names(
        "x", x if entries is None else [e for e in entries if not isinstance(e, Smooth)]
    )


def without(x: Any, names: Collection[str]) -> list[Any]:
    """``x`` less some of its bare names."""
    entries = x if isinstance(x, list | tuple) else options.names("x", x)
    return [entry for entry in entries if isinstance(entry, Smooth) or str(entry) not in names]


def with_defaults(
    terms: Sequence[Smooth], nu: float | None, length_scale: Any
) -> tuple[Smooth, ...]:
    """Apply the ``nu`` and ``length_scale`` of ``fit`` to terms that do not give their own."""
    columns = columns_of(terms)
    given = options.per_input("length_scale", length_scale, columns)
    lengths = dict(zip(columns, given or (), strict=False))
    return tuple(
        replace(
            term,
            nu=term.nu or nu,
            length_scale=term.length_scale or (given and tuple(lengths[c] for c in term.columns)),
        )
        for term in terms
    )


def warps_of(terms: Sequence[Smooth], warp: Any) -> dict[str, str]:
    """Return each column's warp. A single warp for the whole fit skips periodic columns."""
    cyclic = {c for t in terms for c, period in zip(t.columns, t.period, strict=True) if period}
    columns = columns_of(terms)
    found = options.warps(
        warp, columns if isinstance(warp, Mapping) else tuple(c for c in columns if c not in cyclic)
    )
    for term in terms:
        for column, kind in zip(term.columns, term.warp, strict=True):
            if kind and found.setdefault(column, kind) != kind:
                raise KernwiseError(f"Column {column!r} is given two warps. Use one throughout.")
    for column in cyclic & set(found):
        raise KernwiseError(
            f"Column {column!r} has both a period and a warp. Copy the column, and warp the copy."
        )
    return found


Groups = str | tuple[str, ...]  # a column, or several whose combinations are the groups


def _groups(entry: Any) -> Groups:
    columns = options.names("random", entry)
    if not columns or (len(columns) > 1 and not isinstance(entry, tuple)):
        raise KernwiseError(
            f"{entry!r:.60} in random names no groups. Give a column, or a tuple of columns for a "
            "group of each combination."
        )
    return columns if len(columns) > 1 else columns[0]


def random_effects(random: Any) -> dict[Groups, tuple[str, ...]]:
    """Each way of grouping the rows, with the columns whose slopes vary by its groups."""
    pairs: list[tuple[Any, Any]] = []
    for entry in random if isinstance(random, list | tuple) else [random]:
        if isinstance(entry, Mapping):
            pairs += entry.items()
        else:
            whole = isinstance(entry, list | tuple)
            pairs += [(own, ()) for own in ([entry] if whole else options.names("random", entry))]
    found = {_groups(entry): options.names("random", slopes) for entry, slopes in pairs}
    if len({frozenset([own] if isinstance(own, str) else own) for own in found}) < len(pairs):
        raise KernwiseError("random names a column twice. Name each once.")
    return found


def name_of(groups: Groups) -> str:
    return groups if isinstance(groups, str) else "+".join(groups)
