"""``KernelRegressor`` and ``KernelClassifier``."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from kernwise._design.any_table import worded
from kernwise._io.table import Table
from kernwise._results.fit_points import Repeats, fit
from kernwise._sklearn import shared
from kernwise._types import Array


class _KernelEstimator(shared.Estimator):
    def __init__(
        self,
        *,
        x: Any = None,
        additive: bool = False,
        interactions: Any = 0,
        linear: Any = (),
        random: Any = None,
        family: str = "auto",
        link: str | None = None,
        event: Any = None,
        censored: Any = None,
        zeros: Any = False,
        trials: Any = None,
        exposure: Any = None,
        offset: Any = None,
        weights: Any = None,
        cluster: Any = None,
        noise: Any = "auto",
        spread: Any = False,
        loss: Any = "squared",
        loss_scale: Any = "auto",
        quantile: float | None = None,
        kernel: str = "matern",
        nu: Any = "auto",
        length_scale: Any = "auto",
        warp: Any = None,
        penalty: Any = "auto",
        tune: str = "auto",
        intercept: bool = True,
        solver: str = "auto",
        rank: Any = "auto",
        missing: str = "error",
        client: Any = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> None:
        self.x = x
        self.additive = additive
        self.interactions = interactions
        self.linear = linear
        self.random = random
        self.family = family
        self.link = link
        self.event = event
        self.censored = censored
        self.zeros = zeros
        self.trials = trials
        self.exposure = exposure
        self.offset = offset
        self.weights = weights
        self.cluster = cluster
        self.noise = noise
        self.spread = spread
        self.loss = loss
        self.loss_scale = loss_scale
        self.quantile = quantile
        self.kernel = kernel
        self.nu = nu
        self.length_scale = length_scale
        self.warp = warp
        self.penalty = penalty
        self.tune = tune
        self.intercept = intercept
        self.solver = solver
        self.rank = rank
        self.missing = missing
        self.client = client
        self.seed = seed
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        if shared.frame_names(X) is None:
            X = check_array(X, **shared.checks_of(self))
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X of shape (samples, features) to y of shape (samples,)."""
        X = self._checked(X, reset=True)
        y, counts = self._targets(X, y, sample_weight)
        self._columns = shared.frame_names(X) or [f"x{k}" for k in range(self.n_features_in_)]
        options, inputs = shared.by_name(self._options(), self._columns)
        table, response = (
            shared.table_of(X, self._columns, inputs, self),
            shared.unused("y", self._columns),
        )
        table.columns[response], rows = y, shared.repeats(counts)
        if (
            rows is not None
            and counts.min() < counts.max()
            and self.penalty == "auto"
            and shared.has_twins(table)
        ):
            rows = None
        if rows is None:
            options["weights"] = shared.weigh(table, options, counts)
            table.columns[column := shared.unused("repeats", list(table.columns))] = counts
        data = Repeats(table, float(counts.sum()), column) if rows is None else table.take(rows)
        wider = self.interactions != 0 or self.missing == "keep" or worded(table, inputs)
        x = options.pop("x") or (None if self.additive and wider else inputs)
        self.result_ = fit(data, response, x, **options)
        return self

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        X, inputs = self._checked(X, reset=False), self.result_._schema.names
        return shared.table_of(X, self._columns, inputs, self)

    def _mean(self, X: Any, scale: str = "response") -> Array:
        table = self._table(X)
        return self.result_._mean(table, scale)

    def _chances(self, X: Any) -> Array:
        table, each = self._table(X), []
        for level in range(len(self.result_.settings["levels"])):
            table.columns[self.result_._schema.y] = np.full(len(table), level)
            each.append(self.result_._mean(table))
        return np.column_stack(each)


class KernelRegressor(shared.Regressor, _KernelEstimator):
    """``kernwise.fit`` as a scikit-learn regressor, with the same options.

    ``linear``, ``random``, ``weights`` and ``cluster`` name columns of X, or give their numbers.
    The other columns are the inputs, unless ``x`` lists inputs and ``smooth`` terms. An array's
    columns are called x0, x1 and so on. Missing values are an error unless ``missing`` says
    otherwise, and ``sample_weight`` counts repeats. With ``additive=True``, and with text,
    ``interactions`` or ``missing="keep"``, each column's term is chosen as by ``fit(table, y)``.

    Attributes
    ----------
    result_ : Fit
        For every question beyond ``predict``.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> kw.KernelRegressor().fit(X, y).predict([[1.5]]).round(1)
    array([1.])
    """


class KernelClassifier(shared.Classifier, _KernelEstimator):
    """A classifier with the options of ``KernelRegressor``: binomial, or else multinomial.

    With ``family="ordered"``, the classes are ranked as ``classes_`` lists them.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> y = np.abs(X[:, 0]) + np.random.default_rng(0).normal(0, 0.5, 200) > 1.5
    >>> kw.KernelClassifier().fit(X, y).predict([[0.0], [2.5]])
    array([False,  True])
    """
