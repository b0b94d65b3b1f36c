import numpy as np
import oracle
import pytest
from samples import AT, assert_agree, hill, sine

import kernwise as kw


def test_linear_terms_recover_their_effects():
    rng, table = np.random.default_rng(0), sine(400)
    z, group = rng.normal(50, 10, 400), rng.choice(["north", "south", "west"], 400)
    table |= {"z": z, "twice": 2 * z, "g": group, "on": z > 55}
    table["y"] += 0.1 * z + 2 * (group == "west") - (z > 55)
    with pytest.warns(kw.KernwiseWarning, match="redundant.*'twice'"):
        fit = kw.fit(table, "y", "x", linear=["z", "twice", "g", "on"])
    found = fit.coefficients()
    assert found.to_dict()["term"] == ["z", "g[south]", "g[west]", "on[True]"]
    assert (np.abs(found.estimate - [0.1, 0, 2, -1]) < 3 * found.std_error).all()
    assert_agree(
        fit.value({"x": 0.3, "g": "west"}) - fit.value({"x": 0.3, "g": "north"}),
        found[2],
        1e-6,
        1e-6,
    )
    assert fit.average().estimate[0] == pytest.approx(table["y"].mean())
    with pytest.raises(kw.KernwiseError, match="'east'"):
        fit.value({"x": 0.3, "g": "east"})


@pytest.mark.parametrize("options", [{}, {"loss": "welsch"}, {"penalty": 1e-3}])
def test_weights_are_known_up_to_a_constant_and_zero_deletes(options):
    table, w = sine(), np.random.default_rng(0).integers(0, 4, 120)
    table["y"][w == 0] = 1e6
    kept = {name: values[w > 0] for name, values in (table | {"w": 1e9 * w}).items()}
    fit, wanted = (kw.fit(t, "y", "x", weights="w", **options) for t in (table | {"w": w}, kept))
    assert_agree(fit.prediction(AT), wanted.prediction(AT), 1e-5, 1e-5)
    assert (np.isnan(fit.residuals) == (w == 0)).all()
    assert fit.prediction({"x": 0.5, "w": 0.1}).std_error > 3 * fit.prediction(0.5).std_error


def test_auto_follows_uneven_noise_but_never_reweights_a_given_penalty():
    table = sine(500, noise=0)
    table["y"] += (0.05 + 0.45 * table["x"]) * np.random.default_rng(1).normal(size=500)
    assert kw.fit(sine(500), "y", "x").settings["noise"] == "constant"
    given = {"penalty": 1e-4, "length_scale": 0.3}
    for fit in (kw.fit(table, "y", "x"), unweighted := kw.fit(table, "y", "x", **given)):
        assert fit.settings["noise"] == "varying"
        np.testing.assert_allclose(fit.prediction([0.1, 0.9]).std_error, [0.095, 0.455], rtol=0.25)
    constant = kw.fit(table, "y", "x", noise="constant", **given)
    np.testing.assert_allclose(unweighted.value(AT).estimate, constant.value(AT).estimate)
    assert unweighted.value(0.1).sampling_error < 0.5 * constant.value(0.1).sampling_error


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
def test_cross_validation_reaches_the_textbook_minimum(criterion):
    table = sine(60)
    x, y = table["x"], table["y"]
    gram = oracle.matern(x, x, 2.5, 0.4)

    def error(penalty):
        hat = gram @ np.linalg.inv(gram + 60 * penalty * np.eye(60))
        return np.mean(
            ((y - hat @ y) / (1 - (hat.diagonal() if criterion == "loo" else hat.trace() / 60)))
            ** 2
        )

    chosen = kw.fit(
        table, "y", "x", length_scale=0.4, intercept=False, noise="constant", tune=criterion
    ).settings["penalty"]
    assert error(chosen) <= 1.0002 * min(map(error, np.geomspace(1e-8, 1, 200)))


def test_penalty_rates():
    found = [
        kw.fit(hill(100), "y", ["a", "b"], length_scale=1, penalty=rate).settings["penalty"]
        for rate in ("pointwise", "uniform", "l2")
    ]
    np.testing.assert_allclose(found, [0.01, np.log(100) / 100, 100 ** (-7 / 9)])


def test_an_idle_input_gets_a_long_length_scale():
    table = hill(200) | {"c": np.random.default_rng(5).uniform(size=200)}
    a, b, idle = kw.fit(table, "y", list("abc")).settings["length_scale"]
    assert idle > 4 * max(a, b)


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        (sine() | {"g": ["north", "North", "south"] * 40}, {"linear": "g"}, "spell them alike"),
        (sine(noise=0), {}, "stopped at a bound"),
        (sine(30), {"penalty": 1e-12, "length_scale": 0.05}, "nearly interpolates"),
        (
            sine() | {"y": np.random.default_rng(4).normal(size=120)},
            {"tune": "reml"},
            "stopped at a bound",
        ),
        (
            {
                "x": np.arange(200),
                "y": np.convolve(
                    np.random.default_rng(0).normal(size=220), 0.7 ** np.arange(21), "valid"
                ),
            },
            {},
            "noise='ar1'",
        ),
    ],
)
def test_warnings_are_given_and_kept(table, options, said):
    with pytest.warns(kw.KernwiseWarning, match=said):
        fit = kw.fit(table, "y", "x", **options)
    assert said in str(fit.summary())


@pytest.mark.filterwarnings("error")
def test_a_plain_job_is_quiet():
    fit = kw.fit(sine(200), "y", "x")
    assert len(fit.slope(fit.grid())) == 200
    assert "Warning" not in str(fit.summary())
