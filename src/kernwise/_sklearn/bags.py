"""``BagRegressor`` and ``BagClassifier``."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kernwise._errors import KernwiseError
from kernwise._io.table import Table, joined
from kernwise._results.fit_bags import fit_bags
from kernwise._sklearn import shared
from kernwise._types import Array


class _BagEstimator(shared.Estimator):
    def __init__(
        self,
        *,
        linear: Any = (),
        family: str = "auto",
        link: str | None = None,
        event: Any = None,
        trials: Any = None,
        exposure: Any = None,
        offset: Any = None,
        weights: Any = None,
        point_weights: Any = None,
        inner: str = "auto",
        inner_scale: Any = "auto",
        outer: str = "auto",
        outer_scale: Any = "auto",
        shrink: Any = "auto",
        noise: Any = "auto",
        loss: Any = "squared",
        loss_scale: Any = "auto",
        quantile: float | None = None,
        penalty: Any = "auto",
        tune: str = "auto",
        intercept: bool = True,
        solver: str = "auto",
        rank: Any = "auto",
        client: Any = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> None:
        self.linear = linear
        self.family = family
        self.link = link
        self.event = event
        self.trials = trials
        self.exposure = exposure
        self.offset = offset
        self.weights = weights
        self.point_weights = point_weights
        self.inner = inner
        self.inner_scale = inner_scale
        self.outer = outer
        self.outer_scale = outer_scale
        self.shrink = shrink
        self.noise = noise
        self.loss = loss
        self.loss_scale = loss_scale
        self.quantile = quantile
        self.penalty = penalty
        self.tune = tune
        self.intercept = intercept
        self.solver = solver
        self.rank = rank
        self.client = client
        self.seed = seed
        self.progress = progress

    def _long(self, bags: list[Any], first: bool = False) -> Table:
        for k, bag in enumerate(bags):
            if len(getattr(bag, "shape", None) or np.shape(bag)) != 2 or not len(bag):
                raise KernwiseError(
                    f"Bag {k} is not a table of points. Give each bag the shape (points, "
                    "features), with at least one point."
                )
        if first:
            self._columns = shared.frame_names(bags[0]) or [
                f"x{k}" for k in range(np.shape(bags[0])[1])
            ]
        table = joined([shared.table_of(bag, self._columns, [], self) for bag in bags])
        table.columns[shared.unused("bag", self._columns)] = np.arange(len(bags)).repeat(
            [len(bag) for bag in bags]
        )
        return table

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a list of bags to y of shape (bags,)."""
        bags = list(X)
        y, counts = self._targets(np.empty(len(bags)), y, sample_weight)
        # Copies of a bag would tell tuning that labels have no noise, so when the penalty is tuned,
        # counts are used as precisions.
        rows = None if self.penalty == "auto" else shared.repeats(counts)
        weighted = rows is None and sample_weight is not None
        rows = np.arange(len(bags)) if rows is None else rows
        table = self._long([bags[k] for k in rows], first=True)
        self.n_features_in_ = len(self._columns)
        options, inputs = shared.by_name(self._options(), self._columns)
        bag, response = (shared.unused(stem, self._columns) for stem in ("bag", "y"))
        table.columns[response] = y[rows][table.columns[bag]]
        if weighted:
            options["weights"] = shared.weigh(table, options, counts[table.columns[bag]])
        self.result_ = fit_bags(table, response, inputs, bag, missing="error", **options)
        return self

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return self._long(list(X))

    def _mean(self, X: Any, scale: str = "response") -> Array:
        table = self._table(X)
        return self.result_.value(table, scale=scale).estimate

    def _chances(self, X: Any) -> Array:
        return self._mean(X).reshape(-1, len(self.result_.settings["levels"]))


class BagRegressor(shared.Regressor, _BagEstimator):
    """``kernwise.fit_bags`` as a scikit-learn regressor, with the same options.

    X is a list of bags, each an array or a frame of shape (points, features). Columns are named as
    for ``KernelRegressor``. Missing values are an error, and ``sample_weight`` gives precisions or,
    with a given ``penalty``, counts repeats.

    Attributes
    ----------
    result_ : BagFit
        Its bags are numbered from 0, in a column called ``bag``.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> rng = np.random.default_rng(0)
    >>> spread = rng.uniform(1, 3, 60)
    >>> bags = [rng.normal(0, s, (50, 1)) for s in spread]
    >>> kw.BagRegressor().fit(bags, spread).predict([rng.normal(0, 2, (1000, 1))]).round()
    array([2.])
    """


class BagClassifier(shared.Classifier, _BagEstimator):
    """A classifier with the options of ``BagRegressor``: binomial, or else multinomial.

    With ``family="ordered"``, the classes are ranked as ``classes_`` lists them.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> rng = np.random.default_rng(0)
    >>> spread = rng.uniform(1, 3, 60)
    >>> bags = [rng.normal(0, s, (50, 1)) for s in spread]
    >>> kw.BagClassifier().fit(bags, spread > 2).predict([rng.normal(0, 2.8, (200, 1))])
    array([ True])
    """
