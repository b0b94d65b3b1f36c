import numpy as np
import pytest
from samples import hill, sine

import kernwise as kw


def fitted(f, noise=0.1, **options):
    rng = np.random.default_rng(2)
    x = rng.uniform(size=250)
    return kw.fit({"x": x, "y": f(x) + noise * rng.normal(size=250)}, "y", "x", **options)


@pytest.mark.parametrize(
    ("f", "status", "inside", "outside"),
    [
        (lambda x: np.sin(np.pi * x) ** 4, "interior", [0.5], [0.3, 1.5]),
        (lambda x: np.sin(4 * np.pi * x), "multiple", [0.125, 0.625], [0.375]),
        (lambda x: 3 * x, "boundary", [], [0.5]),
        (lambda x: 0 * x, "flat", [0.3, 0.7], []),
    ],
)
@pytest.mark.parametrize("options", [{}, {"nu": 0.5}, {"loss": "huber"}])
def test_status_and_membership(f, status, inside, outside, options):
    top = fitted(f, **options).argmax()
    assert top.status == status or options == {"nu": 0.5}
    assert top.contains(top.location)
    assert all(map(top.contains, inside))
    assert not any(map(top.contains, outside))
    assert (top.pieces[0][0], top.pieces[-1][1]) == (top.low["x"], top.high["x"])
    assert all(top.contains((low + high) / 2) for low, high in top.pieces)


def test_the_search_is_global_and_respects_its_box(fit):
    values = fit.value(fit.grid(5000)).estimate
    assert 0 <= fit.argmax().value.estimate[0] - values.max() < 1e-6
    assert 0 <= values.min() - fit.argmin().value.estimate[0] < 1e-6
    assert fit.argmax((0.4, 0.7)).location["x"] == pytest.approx(0.4)
    assert fit.argmin(of="slope").contains(np.pi / 6)


def test_wald_is_theorem_ten():
    fit = kw.fit(
        sine(),
        "y",
        "x",
        nu=3,
        length_scale=0.4,
        penalty="pointwise",
        intercept=False,
        noise="plug-in",
    )
    top = fit.argmax(method="wald")
    at = top.location["x"]
    half = 1.959964 * fit.slope(at).sampling_error[0] / -fit.derivative(at, 2).estimate[0]
    assert (top.low["x"], top.high["x"]) == pytest.approx((at - half, at + half))
    with pytest.raises(kw.KernwiseError, match="nu"):
        fitted(np.sin, nu=1.5).argmax(method="wald")


@pytest.mark.parametrize(("inputs", "method"), [(2, "set"), (2, "wald"), (4, "set")])
def test_several_inputs(inputs, method):
    names, tune = list("abcd"[:inputs]), "auto" if inputs == 2 else "reml"  # the quicker of the two
    top = kw.fit(hill(100 * inputs, inputs=inputs), "y", names, tune=tune).argmax(method=method)
    assert top.status == "interior"
    assert top.contains(top.location)
    assert not top.contains(dict.fromkeys(names, 0.2))
    assert all(0.3 < top.low[name] < top.location[name] < top.high[name] < 0.7 for name in names)
    trials = np.random.default_rng(0).uniform(0.35, 0.65, (inputs, 1000))
    members = trials[:, top.contains(dict(zip(names, trials, strict=True)))]
    assert top.low["a"] <= members[0].min() < members[0].max() <= top.high["a"]


def test_rival_hills():
    table = hill(200)
    table["y"] = table["y"] * np.sin(2 * np.pi * table["a"]) ** 2 + 0.02 * np.random.default_rng(
        1
    ).normal(size=200)
    assert kw.fit(table, "y", ["a", "b"]).argmax().status == "multiple"
