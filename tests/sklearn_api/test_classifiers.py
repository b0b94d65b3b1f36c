"""The two classifiers, within scikit-learn."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernwise as kw


@parametrize_with_checks([kw.KernelClassifier()])
def test_scikit_learns_checks(estimator, check):
    if "weight_equivalence" in check.func.__name__ and sklearn.__version__.startswith("1.6."):
        pytest.skip("in 1.6 this check gives its two binary fits different labels")
    if check.keywords == {"readonly_memmap": True}:
        pytest.skip("its twin in single precision reads the same read-only memory")
    check(estimator)


def test_chances_are_calibrated_in_a_pipeline():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (1500, 1))
    truth = 0.5 + 0.45 * np.sin(2 * X[:, 0])
    y = np.where(rng.random(1500) < truth, "sick", "healthy")
    model = make_pipeline(StandardScaler(), kw.KernelClassifier())
    chances = cross_val_predict(model, X, y, cv=2, method="predict_proba")[:, 1]
    for fifth in np.array_split(np.argsort(chances), 5):
        assert chances[fifth].mean() == pytest.approx(truth[fifth].mean(), abs=0.05)
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc").min() > 0.8
    flipped = kw.KernelClassifier(event="healthy").fit(X, y).predict_proba(X)
    assert np.abs(flipped - model.fit(X, y).predict_proba(X)).max() < 1e-3


def test_bags_are_ranked():
    rng = np.random.default_rng(0)
    spread = rng.uniform(1, 3, 60)
    bags = [rng.normal(0, s, (40, 1)) for s in spread]
    assert (
        cross_val_score(kw.BagClassifier(), bags, spread > 2, cv=2, scoring="roc_auc").min() > 0.9
    )
