"""Rows that are copies of others, as a join or a whole-number ``sample_weight`` leaves them.

To tuning, a copy would look like proof that there is no noise. So copies become one row, which
counts for more in the fit and in averages, and is still one draw of the noise.
"""

from dataclasses import replace

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.rows import Block
from kernwise._types import Array

_GLANCE = 5000  # rows of a long table that are searched first
# More ties than this are not put down to chance, which would break each with even odds.
_DECISIVE = 7
_LEVELS = 5  # With at most this many values of y, ties are no surprise.
_KINDS = 15  # With this many distinct rows, a common factor of their counts is no accident.


def _numbered(columns: Array) -> tuple[Array, Array]:
    """Return the index of each distinct row's first occurrence, and each row's distinct number."""
    columns = np.add(columns, 0.0, order="C")  # adding zero turns -0.0 into 0.0
    as_bytes = columns.view(f"V{columns[0].nbytes}").ravel()  # bytes sort faster than rows
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


def _surprises(places: Array, y: Array, repeated: Array) -> float:
    """Estimate how many repeated rows differ in y from their nearest neighbour in x.

    Many such rows show that x does not fix y, so that exact repeats are unlikely to be chance.
    """
    from scipy.spatial import KDTree

    places, some = (
        places / (np.ptp(places, axis=0) + 1e-300),
        repeated[:: len(repeated) // 1000 + 1],
    )
    nearest = KDTree(places).query(places[some], 2)[1][:, 1]
    return float(np.mean(y[nearest] != y[some])) * len(repeated)


def _has_many_digits(y: Array) -> bool:
    """Whether no two values are equal, and they are not the few steps of a coarse scale."""
    gaps = np.diff(np.sort(y))
    return (
        len(y) > _LEVELS
        and bool(gaps.all())
        and not np.allclose(steps := gaps / gaps.min(), steps.round())
    )


def _copy_numbers(rows: Block) -> Array | None:
    """Return an id for each row that its copies share, or None if chance explains equal rows."""
    places = np.column_stack([rows.x, rows.terms.T])
    first, kinds = _numbered(np.column_stack([places, rows.y, *rows.optional.values()]))
    if len(first) == len(rows) or len(first) < len(rows.terms) + 2:
        return None
    places, y, counts = places[first], rows.y[first], np.bincount(kinds)
    one, where = _numbered(places)
    tied, repeated = (y != y[one][where]).any(), np.flatnonzero(counts > 1)
    if _has_many_digits(y):
        copied = len(repeated) > _DECISIVE or not tied
    else:
        copied = not tied and _surprises(places, y, repeated) > _DECISIVE
    factor = int(np.gcd.reduce(counts))
    if copied or factor == 1 or len(first) < _KINDS or not tied:
        return kinds if copied else None
    return np.argsort(np.argsort(kinds, kind="stable")) // factor


def _may_hold_copies(rows: Block) -> bool:
    """Screen a long table for copies, on the rows at a hashed sample of its values of x."""
    if len(rows) > 2 * _GLANCE:
        key = rows.x @ np.sqrt(np.arange(2.0, rows.x.shape[1] + 2) * 1e6)
        chosen = np.flatnonzero(key - np.floor(key) < _GLANCE / len(rows))
        if _GLANCE / 4 < len(chosen) < 10 * _GLANCE:
            return _copy_numbers(rows.take(chosen)) is not None
    return True


def copies_note(once: int, count: int, what: str) -> str:
    return (
        f"Only {once:,} of the {count:,} {what} differ, and the rest are exact copies. Copies add "
        "weight, but were not counted as further evidence."
    )


def merged_copies(rows: Block) -> tuple[Block, Array] | None:
    """Return the distinct rows weighted by their counts, and each given row's index among them.

    Return None if there are no copies.
    """
    untied = len(rows) <= 10 * _GLANCE and np.diff(np.sort(rows.y)).all()
    if untied or not _may_hold_copies(rows):
        return None
    if (numbers := _copy_numbers(rows)) is None:
        return None
    _, first, numbers = np.unique(numbers, return_index=True, return_inverse=True)
    numbers = np.argsort(np.argsort(first))[numbers]  # so that the rows keep their order
    once, counts = rows.take(np.sort(first)), np.bincount(numbers)
    if not np.ptp(counts):
        return once, numbers
    weight = once.precision * counts
    return replace(once, weight=weight / weight.mean(), mass=once.masses * counts), numbers


def require_agreement(rows: Block, y: str) -> None:
    """Refuse rows with the same inputs and different y, which ``noise=0`` cannot fit."""
    first, kinds = _numbered(np.column_stack([rows.x, rows.terms.T]))
    values = rows.y if rows.offset is None else rows.y - rows.offset
    if (gap := np.abs(values - values[first][kinds]).max()) > 1e-9 * np.ptp(values):
        raise KernwiseError(
            f"noise=0 passes through every row, but rows with the same inputs differ in {y!r} by "
            f"as much as {gap:.3g}. Add the input that tells them apart, or leave noise out."
        )


def as_repeats(rows: Block) -> Block:
    """Reweight rows whose weights are precisions times repeat counts, which their masses hold.

    The rows then count as Kish's effective sample size, and the sandwich allows for the rest.
    """
    repeats = rows.masses if rows.size is None else rows.masses / rows.size
    if np.ptp(repeats) <= 1e-9 * repeats.max():
        return rows
    count = max(repeats.sum() ** 2 / (repeats @ repeats), min(len(rows), len(rows.terms) + 10))
    excess, own = repeats * count / repeats.sum(), rows.precision / repeats
    return replace(rows, weight=excess * own / own.mean(), excess=excess, count=float(count))
