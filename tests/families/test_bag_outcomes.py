"""Bags whose label is a survival time or a level, or has a limit or a spread."""

import numpy as np
import pytest
from bag_outcomes import classes, drawn, limited, long, survival
from numpy.testing import assert_allclose
from scipy import stats

import kernwise as kw
from kernwise._cli.main import main
from kernwise._kernels.outer import Embedded, Outer
from kernwise._kernels.outer_sum import OuterSum
from kernwise._terms.bag_features import BagFeatures

pytestmark = pytest.mark.filterwarnings("ignore::kernwise.KernwiseWarning")
MEANS = {"inner": "linear", "outer": "linear", "shrink": False, "rank": "auto"}  # a quick model
NEW, *NEW_HIDDEN = drawn(np.random.default_rng(1), 30)


def labelled(task, count=100):
    table, *hidden = drawn(rng := np.random.default_rng(0), count)
    labels, options, *_ = task(rng, *hidden)
    return table | long(**labels), options


def fitted(table, **options):
    return kw.fit_bags(table, "y", ["a", "b"], "id", **{"linear": "arm", "rank": 16} | options)


def one_bag(number=0):
    return {name: own[NEW["id"] == number] for name, own in NEW.items()}


@pytest.fixture(scope="module")
def lives():
    table, options = labelled(survival)
    return fitted(table, **options)


def test_features_and_what_they_miss_have_the_centred_kernels_covariance():
    x = np.random.default_rng(0).normal(size=(25, 2))
    bags, kernel = Embedded(x, np.ones(25)), np.exp(-((x[:, None] - x) ** 2).sum(axis=2) / 2)
    centring = np.eye(25) - np.append(np.full(20, 1 / 20), np.zeros(5))
    wanted = centring @ kernel @ centring.T
    wanted /= wanted.diagonal()[:20].mean()
    whole, few = (
        BagFeatures.of(OuterSum.of(Outer("gaussian"), bags), bags[:20], k) for k in (20, 4)
    )
    assert_allclose(whole(bags) @ whole(bags[:20]).T, wanted[:, :20], atol=1e-4)
    assert_allclose((few(bags) ** 2).sum(axis=1) + few.missed(bags), wanted.diagonal())


def test_survival_follows_a_spread_that_means_cannot_see(lives):
    truth = survival(np.random.default_rng(0), *NEW_HIDDEN)[3]
    found = lives.value(NEW, {"y": 0.7})
    assert np.corrcoef(found.estimate, truth)[0, 1] > 0.7
    assert np.mean((found.low < truth) & (truth < found.high)) > 0.85
    assert lives.relevance()["feature"][0] == "a"
    assert "proportional hazards" in lives.check()["check"]


def test_a_bags_curve_its_quantiles_and_its_cdf_agree(lives):
    bag = one_bag()
    times = lives.quantile([0.2, 0.5], bag).estimate
    assert_allclose(lives.value(bag, {"y": times}).estimate, [0.8, 0.5], atol=1e-6)
    assert_allclose(lives.cdf(bag | {"y": times[0]}).estimate, 0.2, atol=1e-6)
    with pytest.raises(kw.KernwiseError, match="needs a time"):
        lives.value(bag)


def test_a_bags_own_error_cancels_between_its_answers(lives):
    def gain(rows):
        old, new = (
            lives.value(rows | {"arm": a, "y": 1}, scale="link") for a in ("control", "new")
        )
        return new - old

    found, effect = gain(one_bag()), lives.coefficients()
    assert_allclose([found.estimate, found.std_error], [effect.estimate, effect.std_error], 1e-6)


def test_a_model_file_holds_the_folds_and_answers_the_command_line(tmp_path, capsys):
    table, _ = labelled(classes, 45)
    fit = fitted(table, **MEANS)
    fit.save(path := tmp_path / "kinds.kw")
    loaded = kw.load(path)
    assert isinstance(loaded, kw.BagFit)
    assert_allclose(loaded.value(NEW).high, fit.value(NEW).high)
    assert_allclose(-np.log(loaded.held_out()).mean(), loaded.baselines()["log_loss"][0])
    assert_allclose(loaded.value(NEW).estimate.reshape(-1, 3).sum(axis=1), 1)
    assert len(loaded.plot().patches) == 9
    (tmp_path / "new.csv").write_text("id,a,b\np,0,1\np,1,2\n")
    main(
        [
            "ask",
            str(path),
            "value",
            "--bag-file",
            str(tmp_path / "new.csv"),
            "--at",
            "y=a,c",
            "--csv",
        ]
    )
    assert len(capsys.readouterr().out.strip().splitlines()) == 3


def test_cells_beyond_a_limit_are_censored_and_dropped_bags_keep_their_places():
    table, options = labelled(limited, 60)
    table["arm"] = np.where(table["id"] == 3, None, table["arm"])
    cells = np.where(table["y"] <= -0.2, "<-0.2", table["y"].astype(str))
    fit, written = fitted(table, **options | MEANS), fitted(table | {"y": cells}, **MEANS)
    assert_allclose(written.value(NEW).high, fit.value(NEW).high, atol=1e-6)
    assert np.flatnonzero(np.isnan(fit.residuals)).tolist() == [3]
    # The fit is linear in a bag's means, so moving all its mass has the whole of the influence.
    bag = one_bag()
    moved = fit.value(bag | {"a": 1.0, "b": 2.0}).estimate - fit.value(bag).estimate
    assert_allclose(fit.influence({"a": 1.0, "b": 2.0}, bag).estimate, moved, 1e-5)


def test_copies_of_bags_are_no_evidence():
    table, options = labelled(survival, 30)
    twice = {name: np.tile(own, 2) for name, own in table.items()}
    twice["id"] = np.append(table["id"], table["id"] + 100)
    with pytest.warns(kw.KernwiseWarning, match="30 are exact copies"):
        copied = fitted(twice, **options | MEANS)
    once = fitted(table, **options | MEANS)
    assert_allclose(copied.value(NEW, 1.0).high, once.value(NEW, 1.0).high, atol=0.01)


def test_a_prediction_with_known_errors_counts_the_bags_own():
    table, _, mean = drawn(np.random.default_rng(0), 40)
    fit = fitted(table | long(y=mean, error=np.full(40, 0.01)), std_error="error", **MEANS)
    found = fit.prediction(NEW | {"error": 0.01})
    assert np.mean((found.low < NEW_HIDDEN[1]) & (NEW_HIDDEN[1] < found.high)) > 0.85


def test_a_count_predicted_with_clusters_counts_the_bags_own_error():
    table, _, mean = drawn(rng := np.random.default_rng(0), 60)
    table |= long(y=rng.poisson(np.exp(5 + mean)), site=np.arange(60) // 3)
    fit = fitted(table, family="poisson", cluster="site", **MEANS)
    few = {name: own[:4] for name, own in one_bag().items()}
    value, new = fit.value(few), fit.prediction(few)
    assert new.high - new.low > 0.9 * (value.high - value.low) > 100


@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson"])
def test_a_fit_of_the_mean_has_its_distributions_quantiles_and_cdf(family):
    table, _, mean = drawn(rng := np.random.default_rng(0), 60)
    y = rng.gamma(8, np.exp(3 + mean / 4) / 8)
    y = rng.poisson(np.exp(3 + mean / 4)) if family == "poisson" else y
    y = rng.normal(20 + mean) if family == "gaussian" else y
    fit = fitted(table | long(y=y), family=family, noise="constant", **MEANS)
    value, dispersion = fit.value(NEW), fit.settings["dispersion"]
    law = {
        "gaussian": lambda mean: stats.norm(mean, dispersion**0.5),
        "gamma": lambda mean: stats.gamma(dispersion, scale=mean / dispersion),
        "poisson": stats.poisson,
    }[family]
    found = fit.quantile([0.2, 0.9], NEW)
    assert_allclose(found.estimate, law(value.estimate).ppf([[0.2], [0.9]]).ravel(), 1e-5)
    assert (found.high[30:] >= law(value.high).ppf(0.9) * 0.9).all()
    assert (found.low[30:] <= law(value.low).ppf(0.9) * 1.1).all()
    assert_allclose(fit.cdf(NEW | {"y": 20}).estimate, law(value.estimate).cdf(20), 1e-5)
    mixed = fit.cdf({name: own for name, own in one_bag().items() if name != "arm"} | {"y": 20})
    arms = [fit.cdf(one_bag() | {"arm": arm, "y": 20}).estimate for arm in ("control", "new")]
    share = np.mean(table["arm"] == "new")
    assert_allclose(mixed.estimate, (1 - share) * arms[0] + share * arms[1], 1e-6)
    with pytest.raises(kw.KernwiseError, match="own 'y'"):
        fit.cdf(NEW)


def test_folds_keep_clusters_whole_and_do_without_a_rare_level():
    table, options = labelled(limited, 30)
    table |= {"site": table["id"] // 3, "arm": np.where(table["id"] == 4, "rare", table["arm"])}
    fit = fitted(
        table | {"half": table["site"] // 5}, strata="half", cluster="site", **options | MEANS
    )
    assert np.isfinite(fit.held_out()).all()
    other = table | {"half": table["site"] // 5, "y": table["y"] + 5 * (table["id"] == 1)}
    moved = fitted(other, strata="half", cluster="site", **options | MEANS).held_out()
    assert_allclose(moved[:3], fit.held_out()[:3], atol=1e-6)


def test_a_fit_that_cannot_be_held_out_is_still_saved(tmp_path):
    table, options = labelled(survival, 20)
    fitted(table | {"died": table["id"] == 2}, **options | MEANS).save(tmp_path / "rare.kw")
    with pytest.raises(kw.KernwiseError, match="events are too few"):
        kw.load(tmp_path / "rare.kw").held_out()


def test_a_classifier_of_bags_takes_several_classes():
    rng, kinds = np.random.default_rng(0), np.array(["low", "middle", "high"] * 12)
    bags = [rng.normal(3 * (k % 3), size=(10, 1)) for k in range(36)]
    model = kw.BagClassifier(inner="linear").fit(bags, kinds)
    assert model.predict(bags[:6]).tolist() == kinds[:6].tolist()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"loss": "huber"}, "takes no loss"),
        ({"y": -1.0}, {}, "holds -1 at bag '0'"),
        ({}, {"cluster": "id"}, "names the bags"),
    ],
)
def test_what_has_no_meaning_is_refused(changes, options, message):
    table, own = labelled(survival, 20)
    changes = {name: np.full(len(table["id"]), value) for name, value in changes.items()}
    with pytest.raises(kw.KernwiseError, match=message):
        fitted(table | changes, **own | options)
