import pickle

import numpy as np
import pandas as pd
import pytest
from samples import bags, long, sine
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernwise as kw

TABLE = sine()
X, Y = TABLE["x"][:, None], TABLE["y"]


@parametrize_with_checks([kw.KernelRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "data"),
    [(kw.KernelRegressor(), (X, Y)), (kw.BagRegressor(inner="linear"), bags(45))],
)
def test_the_usual_tools(estimator, data):
    assert (
        cross_val_score(make_pipeline(FunctionTransformer(), clone(estimator)), *data, cv=3).mean()
        > 0.7
    )
    search = GridSearchCV(estimator, {"penalty": ["auto", 1e3]}, cv=3).fit(*data)
    assert search.best_params_ == {"penalty": "auto"}
    best = search.best_estimator_
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(best)).predict(data[0], return_std=True),
        best.predict(data[0], return_std=True),
    )


def test_they_are_the_librarys_fits():
    frame = pd.DataFrame({"x": TABLE["x"], "g": ["u", "v"] * 60})
    wanted = kw.fit(frame.assign(y=Y), "y", "x", linear="g").value(frame)
    model = kw.KernelRegressor(linear="g").fit(frame, Y)
    np.testing.assert_allclose(
        model.predict(frame, return_std=True), [wanted.estimate, wanted.std_error]
    )
    np.testing.assert_allclose(model.predict(frame), wanted.estimate)
    points, labels = bags()
    wanted = kw.fit_bags(long(points, labels), "y", ["a", "b"], "bag").value(long(points))
    np.testing.assert_allclose(
        kw.BagRegressor().fit(points, labels).predict(points), wanted.estimate
    )


@pytest.mark.parametrize("solver", ["dense", "state-space"])
def test_fractional_sample_weights_count_repeats_too(solver):
    counts, model = 1.0 + np.arange(120) % 3, kw.KernelRegressor(noise="constant", solver=solver)
    whole, nearly = (clone(model).fit(X, Y, c) for c in (counts, counts + 1e-9))
    assert nearly.result_.settings["n"] == pytest.approx(240)
    np.testing.assert_allclose(
        nearly.predict(X, return_std=True), whole.predict(X, return_std=True), atol=1e-5
    )
