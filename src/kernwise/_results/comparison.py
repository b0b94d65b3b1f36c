"""``compare``: models of one y, scored on rows that they have not seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernwise._checks.left_out import log_scores
from kernwise._errors import KernwiseError
from kernwise._io.rows import Block
from kernwise._io.table import folded
from kernwise._present.columns import Columns
from kernwise._results.result import Result
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array


def _order(name: str, fit: Any) -> Array:
    """Check that a fit can be compared, and return the order that sorts its rows as the table's."""
    if not isinstance(fit, Result):
        raise KernwiseError(
            f"{name!r} is a {type(fit).__name__}, not a fit. Give results of fit()."
        )
    if not isinstance(fit._model.observed, Block) or fit._model.first_format:
        why = "predates comparisons" if fit._model.first_format else "left its rows in their files"
        raise KernwiseError(f"The model {name!r} {why}. Fit it again, from a table in memory.")
    if "quantile" in fit._model.settings:
        raise KernwiseError(
            f"{name!r} fits a quantile, and gives no density to score. Leave it out."
        )
    positions = fit._model.positions
    return (
        np.arange(len(fit._model.observed))
        if positions is None
        else np.argsort(positions, kind="stable")
    )


def _block(fit: Result) -> Block:
    assert isinstance(fit._model.observed, Block)
    return fit._model.observed


def _require_alike(fits: Mapping[str, Result], orders: dict[str, Array]) -> None:
    def facts(name: str) -> tuple[Array, Array, bool]:
        fit, order, response = fits[name], orders[name], fits[name]._model.response
        rows = (
            np.arange(len(order)) if fit._model.positions is None else fit._model.positions[order]
        )
        y, law = _block(fit).y[order] + fit._level, fit._model.law
        if levels := fit._model.settings.get("levels"):  # which two fits may list in other orders
            y = np.argsort(np.argsort([*map(folded, levels)]))[y.astype(int)]
        whole = (
            (law.whole or getattr(law, "counts", False))
            if law
            else response and response.distribution.whole
        )
        return rows, y, bool(whole)

    first, *others = fits
    rows, y, whole = facts(first)
    for name in others:
        its_rows, its_y, its_whole = facts(name)
        pair = f"{first!r} and {name!r}"
        if not np.array_equal(rows, its_rows):
            raise KernwiseError(
                f"{pair} were fitted on other rows. Fit both on one table, without the rows that "
                "lack a value in either."
            )
        flipped = "event" in fits[name]._model.settings and np.array_equal(y, 1 - its_y)
        if not (flipped or np.allclose(y, its_y, 0, 1e-9 * np.abs(y).max())):
            raise KernwiseError(
                f"{pair} were fitted to another y, or on other rows. Compare models of one column, "
                "on one scale."
            )
        if whole != its_whole:
            raise KernwiseError(
                f"Of {pair}, one gives y a density and the other a probability, and those cannot "
                "be compared. Compare families for counts only with each other."
            )


def _clusters(fits: Mapping[str, Result], orders: dict[str, Array]) -> Array | None:
    """Return the cluster codes that every model leaves out whole, or None if no fit has any."""
    named = [name for name, fit in fits.items() if getattr(fit._schema, "cluster", None)]
    if not named:
        return None
    codes = np.asarray(_block(fits[named[0]]).cluster)[orders[named[0]]]
    for name, fit in fits.items():
        own = _block(fit).cluster
        pairs = (
            0
            if own is None
            else len(np.unique(np.column_stack([codes, own[orders[name]]]), axis=0))
        )
        if fit._model.settings["noise"] == "ar1" or pairs > _block(fit).clusters:
            raise KernwiseError(
                f"The noise of {name!r} runs across the clusters of {named[0]!r}, so those cannot "
                "be left out one at a time. Give both the same cluster."
            )
    return codes


@serial_blas
def compare(fits: Mapping[str, Any]) -> Columns:
    """Score models of the same rows by leave-one-out, without refitting.

    Where any has a ``cluster``, all leave out whole clusters.

    Returns
    -------
    dict of columns, best first
        ``model``; ``log_score``, summed over the rows, where higher is better; its ``difference``
        from the best; and the ``std_error`` of that.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> rng = np.random.default_rng(0)
    >>> table = {"a": rng.uniform(size=100), "b": rng.uniform(size=100)}
    >>> table["y"] = np.sin(5 * table["a"]) + rng.normal(0, 0.2, 100)
    >>> kw.compare({name: kw.fit(table, "y", name) for name in "ba"})["model"].tolist()
    ['a', 'b']
    """
    if not isinstance(fits, Mapping) or not fits:
        raise KernwiseError(
            "compare takes fits by name. Give a dict, as in {'sum': one, 'joint': two}."
        )
    orders = {name: _order(name, fit) for name, fit in fits.items()}
    _require_alike(fits, orders)
    codes, scores = _clusters(fits, orders), []
    for name, fit in fits.items():
        own = log_scores(fit._model, None if codes is None else codes[np.argsort(orders[name])])
        scores.append(own[orders[name]] if codes is None else np.bincount(codes, own[orders[name]]))
    ranked = np.argsort([-own.sum() for own in scores], kind="stable")
    each = np.array(scores)[ranked]
    gaps = each - each[0]
    return Columns(
        model=np.array(list(fits), dtype=object)[ranked],
        log_score=each.sum(axis=1),
        difference=gaps.sum(axis=1),
        std_error=gaps.std(axis=1, ddof=1) * np.sqrt(gaps.shape[1]),
    )
