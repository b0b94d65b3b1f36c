"""What the estimators share."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from kernwise._design.design import LABELLED
from kernwise._design.options import names
from kernwise._design.smooth import Smooth, columns_of, random_effects, terms_of
from kernwise._errors import KernwiseError, one_of
from kernwise._io.frames import frame_table, label
from kernwise._io.records import Coded
from kernwise._io.table import Request, Table
from kernwise._types import Array

COLUMN_OPTIONS = ("linear", "weights", "cluster", "point_weights", "trials", "exposure", "offset")


def frame_names(X: Any) -> list[str] | None:
    """A frame's column names, if it has names at all."""
    found = getattr(X, "column_names", getattr(X, "columns", None))
    return (
        list(found) if found is not None and all(isinstance(name, str) for name in found) else None
    )


def unused(stem: str, taken: list[str]) -> str:
    while stem.casefold() in map(str.casefold, taken):
        stem += "_"
    return stem


def by_name(options: dict[str, Any], columns: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Return the options with column numbers turned into names, and the columns that are inputs."""
    numbered = {str(k): name for k, name in enumerate(columns)}

    def named(key: str, value: Any) -> tuple[str, ...]:
        given = [n if n in columns else numbered.get(n, n) for n in names(key, value)]
        return tuple(columns[k] for k in Request(tuple(given)).match(columns, "X").values())

    def renamed(entry: Any) -> Any:
        if not isinstance(entry, Smooth):
            return named("x", entry)[0]
        by = entry.by and named("by", entry.by)[0]
        until = entry.until and named("until", entry.until)[0]
        return replace(entry, columns=named("x", entry.columns), by=by, until=until)

    chosen: dict[str, Any] = {
        key: named(key, options[key]) for key in COLUMN_OPTIONS if key in options
    }
    if options.get("random") is not None:
        listed = random_effects(options["random"]).items()
        chosen["random"] = {named("random", k): named("random", slopes) for k, slopes in listed}
    taken = {name for key, given in chosen.items() if key != "random" for name in given}
    taken |= {name for groups in chosen.get("random", ()) for name in groups}
    for key in ("spread", "zeros"):
        if not isinstance(own := options.get(key), bool | np.bool_ | None):
            chosen[key] = [*map(renamed, [own] if isinstance(own, Smooth | str | int) else own)]
    if (x := options.get("x")) is None:
        return options | chosen, [name for name in columns if name not in taken]
    entries = [*map(renamed, [x] if isinstance(x, Smooth | str | int) else x)]
    return options | chosen | {"x": entries}, list(columns_of(terms_of(entries, False)))


def checks_of(estimator: Any) -> dict[str, Any]:
    """Return the arguments of ``check_array`` for this estimator's X."""
    finite = "allow-nan" if get_tags(estimator).input_tags.allow_nan else True
    return {"estimator": estimator, "input_name": "X", "ensure_all_finite": finite}


def table_of(X: Any, columns: list[str], numeric: list[str], estimator: Any) -> Table:
    """Convert X to a ``Table``.

    A frame keeps its categories and dates. Anything else gets scikit-learn's checks.
    """
    if frame_names(X) is None:
        array = check_array(X, dtype=np.float64, **checks_of(estimator))
        if array.shape[1] != len(columns):
            raise KernwiseError(
                f"X has {array.shape[1]} features, but {type(estimator).__name__} is expecting "
                f"{len(columns)} features as input."
            )
        return Table(dict(zip(columns, array.T, strict=True)))
    table = frame_table(X, Request(tuple(columns)))
    for name in numeric:
        if table.columns[name].dtype.kind == "f":
            check_array(table.columns[name], ensure_2d=False, **checks_of(estimator))
    return table


def targets(X: Any, y: Any, sample_weight: Any, estimator: Any) -> tuple[Array, Array]:
    """Validate and return y, and the number of times that each row counts."""
    if y is None:
        raise KernwiseError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    y = column_or_1d(
        check_array(y, ensure_2d=False, dtype=np.float64, ensure_min_samples=3, input_name="y"),
        warn=True,
    )
    check_consistent_length(X, y)
    counts = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    counts = np.full(len(y), counts) if counts.ndim == 0 else counts
    if counts.shape != y.shape or not (np.isfinite(counts) & (counts >= 0)).all():
        raise KernwiseError(
            f"sample_weight must hold {len(y)} finite numbers of zero or more. Give one for each "
            "sample."
        )
    if not counts.any():
        raise KernwiseError(
            "sample_weight is zero for every sample. Give some a weight above zero."
        )
    return y, counts


def repeats(counts: Array) -> Array | None:
    """Return each row's position, repeated by its count, or None for fractional or vast counts."""
    whole = (counts % 1 == 0).all() and counts.sum() <= max(2e6, len(counts))
    return np.arange(len(counts)).repeat(counts.astype(np.intp)) if whole else None


def has_twins(table: Table) -> bool:
    """Whether two rows are equal.

    A frequency table lists each row once, so counts on equal rows are taken as weights.
    """
    codes = [
        Coded.of(values).codes if values.dtype.kind == "O" else values.astype(float)
        for values in table.columns.values()
    ]
    return len(np.unique(np.column_stack(codes), axis=0)) < len(table)


def weigh(table: Table, options: dict[str, Any], counts: Array) -> str:
    """Add a column of the counts times any weights, and give its name."""
    name = unused("weight", list(table.columns))
    table.columns[name] = counts * (
        table.columns[options["weights"][0]] if options["weights"] else 1
    )
    return name


class Estimator(BaseEstimator):
    result_: Any
    client: Any

    def __sklearn_clone__(self) -> Any:
        """A clone shares the client, which cannot be copied."""
        return BaseEstimator.__sklearn_clone__(copy(self)).set_params(client=self.client)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the client out of a copy or pickle, since it cannot leave its own process."""
        return dict(super().__getstate__()) | {"client": None}

    def _options(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _targets(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
        return targets(X, y, sample_weight, self)


class Regressor(RegressorMixin):
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of y at each sample, and with ``return_std`` its standard error too."""
        if not return_std:
            return self._mean(X)
        table = self._table(X)
        answers = self.result_.value(table)
        return answers.estimate, answers.std_error


class Classifier(ClassifierMixin):
    """``classes_[1]`` is the class whose chance is fitted, unless ``event`` names the other."""

    def __sklearn_clone__(self) -> Any:
        """A clone shares the client, which cannot be copied."""
        return BaseEstimator.__sklearn_clone__(copy(self)).set_params(client=self.client)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the client out of a copy or pickle, since it cannot leave its own process."""
        return dict(super().__getstate__()) | {"client": None}

    def _options(self) -> dict[str, Any]:
        options = self.get_params(deep=False)
        if (
            options["family"] not in ("auto", "binomial", *LABELLED)
            or options["trials"] is not None
        ):
            raise KernwiseError(
                "A classifier fits one label a sample, by the binomial family or one for levels. "
                "Leave family and trials out, or use a regressor."
            )
        if len(self.classes_) > 2:
            family = "multinomial" if options["family"] == "auto" else options["family"]
            return options | {"family": family, "levels": list(range(len(self.classes_)))}
        return options | {"family": "binomial", "event": int(self._sign > 0)}

    def _targets(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
        if y is not None:
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
            check_classification_targets(y)
            self.classes_, y = np.unique(y, return_inverse=True)
        y, counts = targets(X, y, sample_weight, self)
        if np.ptp(y[counts > 0]) == 0:
            raise KernwiseError(
                "y has only one class with any weight. Give samples of two classes."
            )
        names = [label(level) for level in self.classes_.tolist()]
        event = names[1] if self.event is None else one_of("event", label(self.event), names)
        self._sign = 1 if event == names[1] else -1
        return y, counts

    def decision_function(self, X: Any) -> Array:
        """The predictor, on the link's scale. It is positive where ``classes_[1]`` is likelier.

        With more than two classes, it is the log probability of each.
        """
        check_is_fitted(self)
        if len(self.classes_) > 2:
            return np.log(self.predict_proba(X).clip(1e-300))
        predictor, link = self._mean(X, "link"), self.result_._model.response.link
        return self._sign * (predictor - link.of(np.array(0.5)))

    def predict_proba(self, X: Any) -> Array:
        """The chance of each class, in the order of ``classes_``: shape (samples, classes)."""
        check_is_fitted(self)
        if len(self.classes_) > 2:
            return self._chances(X)
        chance = self._mean(X)
        return np.column_stack([1 - chance, chance][:: self._sign])

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > 0)]
