"""Interactions: every pair of columns is screened in the residuals, and the best few are weighed.

The first pair stays if its log evidence gains more than log(pairs) + 1, which pays for the search.
Each one that is found makes another likelier, as when any number of them is equally likely.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import chdtrc

from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.resolution import BestFit
from kernwise._fitting.sums.state import State, silent
from kernwise._fitting.sums.sweeps import Resolved, resolve, sweep
from kernwise._terms.pairs import Margin, Products, pair_term
from kernwise._terms.prior import Effort
from kernwise._terms.sum import Pairing
from kernwise._terms.term import Term
from kernwise._types import Array

_ROUNDS, _WEIGHED = 4, 8  # rounds of the search, and pairs weighed in each
_SCREEN = 0.1  # a p-value, above which no pair is weighed
# Cosine features per numeric column, and the most feature values held in one screen.
_WAVES, _HELD = 3, 8e6


def _features(margin: Margin, x: Array) -> Array:
    """Return a column's centred features: slow waves in its rank or phase, or level indicators."""
    if margin.splines is None:
        found = margin.values(x, 0)[:, margin.distinct == 2 :]
    elif margin.splines.period:
        turns = 2 * np.pi * margin.splines.place(x)[:, None] * np.arange(1, 3)
        found = np.hstack([np.cos(turns), np.sin(turns)])
    else:
        _, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2) / len(x)
        found = np.cos(np.pi * ranks[:, None] * np.arange(1, min(_WAVES + 1, margin.distinct)))[
            codes
        ]
    return found - found.mean(axis=0)


def _scores(fit: BestFit) -> Array:
    """Return each row's likelihood score for each of the K predictors: (rows, K)."""
    sample = fit.state.solver.rows.sample
    found = np.zeros((len(sample), sample.predictors))
    found[:, 0] = sample.weighted(fit.gaps)
    if (further := fit.mixture.fitted().residuals(sample).further) is not None:
        found += (further[:, :, :1] * further[:, :, 1:2] * further[:, :, 2:]).sum(axis=1)
    return found


def _p_values(fit: BestFit, margins: tuple[Margin, ...], scores: Array) -> Array:
    """Return a p-value for each pair of margins, from score tests with sandwich errors.

    It is the smaller of two: that of the pair's first product of features, and that of them all.
    """
    sample = fit.state.solver.rows.sample
    width = sum(_WAVES if own.splines else own.size for own in margins)
    rows = slice(None, None, int(len(sample) * width / _HELD) + 1)
    each = [_features(own, sample.x[rows, own.column]) for own in margins]
    starts = np.cumsum([0, *(own.shape[1] for own in each[:-1])])
    scored = (features := np.hstack(each)) * scores[rows, None]
    squares = (scored.T @ features) ** 2 / ((scored**2).T @ features**2 + 1e-300)
    sums = np.add.reduceat(np.add.reduceat(squares, starts, 0), starts, 1)
    counts = np.array([own.shape[1] for own in each])
    return np.fmin(
        chdtrc(np.outer(counts, counts), sums), chdtrc(1, squares[np.ix_(starts, starts)])
    )


def _names(term: Term) -> frozenset[str]:
    """Return the names of an interaction's columns, or an empty set for any other term."""
    basis = term.piece.basis
    return frozenset([basis.first.name, basis.second.name] if isinstance(basis, Products) else [])


def _pairs(state: State) -> dict[int, frozenset[str]]:
    """Map each interaction's index to its column names.

    Several predictors may have the same pair.
    """
    return {k: names for k, term in enumerate(state.terms) if (names := _names(term))}


def found_pairs(state: State) -> list[tuple[str, ...]]:
    """Return the interactions in term order, each with its columns in the user's order."""
    order = [own.name for own in state.model.pairing.margins] if state.model.pairing else []
    return [
        tuple(sorted(names, key=order.index)) for names in dict.fromkeys(_pairs(state).values())
    ]


def _active(state: State) -> int:
    return sum(state.settings[k] != silent(state.settings[k]) for k in _pairs(state))


def _odds(state: State, pairing: Pairing) -> float:
    """Return the prior odds that one more pair is real."""
    count = _active(state)
    return (count + 1) / max(int(pairing.allowed.sum()) * len(pairing.predictors) - count, 1)


def _candidates(
    fit: BestFit, pairing: Pairing, tried: set[tuple[frozenset[str], int]]
) -> Iterator[Term]:
    scores = _scores(fit)
    p_values = np.where(
        pairing.allowed,
        [_p_values(fit, pairing.margins, scores[:, k]) for k in pairing.predictors],
        1.0,
    )
    count = np.count_nonzero(p_values < min(_odds(fit.state, pairing), _SCREEN))
    for k, a, b in zip(
        *np.unravel_index(np.argsort(p_values, axis=None)[:count], p_values.shape), strict=True
    ):
        first, second, predictor = pairing.margins[a], pairing.margins[b], pairing.predictors[k]
        if (key := (frozenset([first.name, second.name]), predictor)) not in tried:
            tried.add(key)
            yield pair_term(first, second, 0, predictor)


def _arranged(state: State, pairing: Pairing, dropped: set[int], new: list[Term]) -> State:
    """Drop and add pairs, placing them after the user's terms and before any other additions."""
    if not (dropped or new):
        return state
    count, terms = len(state.terms) - state.added, [*state.terms, *new]
    order = [*(k for k in range(count) if k not in dropped), *range(len(state.terms), len(terms))]
    numbers: dict[frozenset[str], int] = {}
    for k in order:
        if names := _names(terms[k]):
            number = numbers.setdefault(names, pairing.number + len(numbers))
            terms[k] = replace(terms[k], piece=replace(terms[k].piece, term=number))
    old = len(state.terms)
    state = state.moved(model=replace(state.model, terms=tuple(terms[:old])))
    state = state.rearranged([*(k if k < old else terms[k] for k in order), *range(count, old)])
    names_now = (*state.model.names[: pairing.number], *map(":".join, found_pairs(state)))
    state.model = replace(state.model, names=names_now)
    return state


def _refused(state: State, pairing: Pairing, places: list[int]) -> set[int]:
    """Weigh each pair beside those kept so far. Silence and return those that gain too little."""
    found = set()
    for k in places:
        state.choose(k, silent(state.settings[k]))
        needed, room = 1 - math.log(_odds(state, pairing)), _active(state) < pairing.most
        without = state.evidence()
        if not room or weigh(state, k, Effort.FULL).total - without <= needed:
            state.choose(k, silent(state.settings[k]))
            found.add(k)
    return found


def with_pairs(found: Resolved, effort: Effort) -> Resolved:
    """Search for interactions, and add those that the evidence supports.

    Those that an earlier round found, on other working rows, must earn their place again.
    """
    fit, state, pairing = found.fit, found.fit.state, found.fit.state.model.pairing
    if pairing is None:
        return found
    state = state.moved()
    dropped, tried = (
        _refused(state, pairing, [*_pairs(state)][::-1]),
        {(names, state.terms[k].piece.predictor) for k, names in _pairs(state).items()},
    )
    changed = bool(dropped)
    for _ in range(_ROUNDS):
        room = _active(state) < pairing.most
        if not (new := list(islice(_candidates(fit, pairing, tried), _WEIGHED * room))):
            break
        trial = _arranged(state, pairing, dropped, new)
        if len(refused := _refused(trial, pairing, [*_pairs(trial)][-len(new) :])) == len(new):
            break
        state, dropped, changed = trial, refused, True
        paired = {
            own for k in _pairs(state).keys() - dropped for own in state.terms[k].piece.columns
        }
        sweep(
            state,
            Effort.AGAIN,
            [k for k in state.tuned if k not in dropped and paired & {*state.terms[k].piece.reads}],
        )
        fit = BestFit.of(state)
    if not changed:
        return found
    state = _arranged(state, pairing, dropped, [])
    return resolve(state, effort, probing=effort is Effort.FULL, only=[*_pairs(state)] or None)
