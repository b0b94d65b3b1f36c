"""The default fit to bags, and the questions that it adds."""

import itertools
import warnings
from pathlib import Path

import bag_subgroups
import bag_tasks
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import assert_agree, bags, long
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score

import kernwise as kw
from kernwise._io.bags import bag_block
from kernwise._kernels.embeddings import embed
from kernwise._kernels.marginals import OrderMap

POINTS, LABELS = bags(40)
TABLE, NEW = long(POINTS, LABELS), long(bags(4, seed=1)[0])


def fitted(table=TABLE, **options):
    return kw.fit_bags(table, "y", ["a", "b"], "bag", **options)


def relabelled(labels):
    return TABLE | {"y": np.asarray(labels)[TABLE["bag"]]}


def test_order_statistics_match_every_possible_draw():
    values, features = np.array([0.0, 1.0, 4.0]), OrderMap(0, np.array([0.0, 1.0, 4.0]))
    block = bag_block(values[:, None], None, np.zeros(3, int), 1)
    found = 4 * features.coordinates(embed([features], block, np.array([3.0]))[0])[0]
    draws = np.sort(list(itertools.product(values, repeat=8)), axis=1)
    assert_allclose(found[2:-2], draws.mean(axis=0))
    assert found[-2] == pytest.approx(4 - 3 * (2 / 3) ** 16 - (1 / 3) ** 16)


def test_the_weights_are_the_most_probable_and_the_fit_is_their_gaussian_process():
    fit = fitted(tune="reml", noise="constant", shrink=False)
    smoother, bags_ = fit._model.posterior.smoother, fit._embedder.training
    kernel, ones = smoother.system.kernel, np.ones(40)
    grams = np.array([summand.matrix(bags_, bags_) for summand in kernel.summands])
    spreads = np.array([gram.diagonal().mean() - gram.mean() for gram in grams])
    mean, loadings = fit._validation.regression._sum(bags_).prior
    order = fit._model.positions
    labels = LABELS[order]
    contrasts = np.linalg.svd(ones[None])[2][1:]

    def cost(place):
        total = np.tensordot(np.exp(mean + loadings @ place) / spreads, grams, 1) + np.eye(40)
        total, z = contrasts @ total @ contrasts.T, contrasts @ labels
        squares = z @ np.linalg.solve(total, z)
        return (np.linalg.slogdet(total)[1] + 39 * np.log(squares) + place @ place) / 2

    best = np.exp(mean + loadings @ minimize(cost, np.zeros(loadings.shape[1])).x) / spreads
    assert_allclose(kernel.weights / smoother.ridge, best, rtol=0.1)
    inverse = np.linalg.inv(np.tensordot(best, grams, 1) + np.eye(40))
    level = ones @ inverse @ labels / inverse.sum()
    assert_allclose(fit.residuals[order], inverse @ (labels - level), atol=2e-3)
    assert fit.settings["averaged"] == 1 < fitted().settings["averaged"]


@pytest.mark.parametrize("options", [{}, {"outer": "linear"}, {"solver": "exact"}])
def test_influence_on_a_sum_is_the_rate_of_change(options):
    table = TABLE | {"w": np.ones(len(TABLE["y"]))}
    fit, bag = fitted(table, point_weights="w", shrink=False, **options), POINTS[0]

    def mixed(share):
        weights = [*[(1 - share) / len(bag)] * len(bag), share]
        return fit.value(long([np.vstack([bag, [0.5, -1]])]) | {"w": weights})

    found = fit.influence({"a": 0.5, "b": -1}, long([bag]))
    difference = (mixed(1e-5) - mixed(0)) / 1e-5
    assert_allclose(found.estimate, difference.estimate, rtol=5e-3)
    assert_allclose(found.sampling_error, difference.sampling_error, rtol=5e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_rare_population_is_found_among_idle_features(family):
    rng = np.random.default_rng(0)
    fit = bag_tasks.fit(bag_tasks.rare_population(rng, 0.5, 48, features=10)[0], family=family)
    new, labels = bag_tasks.rare_population(rng, 0.5, features=10)
    found = fit.value(new)
    assert roc_auc_score(labels, found.estimate) > 0.95
    assert fit.relevance()["feature"][0] in ("x0", "x1")
    assert family == "gaussian" or 0 <= found.low.min() < found.high.max() <= 1


@pytest.mark.parametrize("options", [{}, {"inner": "gaussian"}])
def test_relevance_finds_features_that_matter_only_together(options):
    rng = np.random.default_rng(0)
    rho, points = rng.uniform(-0.9, 0.9, (80, 1)), rng.normal(size=(80, 100, 4))
    points[..., 3] = rho * points[..., 1] + np.sqrt(1 - rho**2) * points[..., 3]
    found = bag_tasks.fit(bag_tasks.long_table(points, rho[:, 0]), **options).relevance()
    assert set(found["feature"][:2]) == {"x1", "x3"}
    assert found["share"][:2].sum() > 0.85
    assert found["share"].sum() == pytest.approx(1)


def test_relevance_shares_follow_the_variances():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(200, 3))
    labels = centres @ [1, 0, 2] + rng.normal(0, 0.2, 200)
    table = bag_tasks.long_table(rng.normal(centres[:, None], size=(200, 40, 3)), labels)
    found = bag_tasks.fit(table).relevance()
    assert found["feature"].tolist() == ["x2", "x0", "x1"]
    assert_allclose(found["share"], [0.8, 0.2, 0], atol=0.06)


def test_small_bags_are_noisier():
    rng = np.random.default_rng(0)
    sizes, centres = rng.choice([4, 100], 60), rng.normal(size=60)
    points = [rng.normal(c, 1, (m, 1)) for c, m in zip(centres, sizes, strict=True)]
    labels = centres + rng.normal(0, 2 / np.sqrt(sizes))
    fit = bag_tasks.fit(bag_tasks.long_table(points, labels))
    small, large = fit.prediction(
        {"bag": [0] * 4 + [1] * 100, "x0": rng.normal(size=104)}
    ).std_error
    assert fit.settings["noise"] == "varying"
    assert small > 2.5 * large


@pytest.mark.parametrize(
    "options",
    [{}, {"inner": "gaussian"}, {"loss": "welsch"}, {"outer": "linear"}, {"penalty": 0.01}],
)
def test_a_label_has_no_say_in_its_own_fold(options, tmp_path):
    fit = fitted(**options)
    before = fit.held_out()
    after = fitted(relabelled(LABELS + 3 * (np.arange(40) == 7)), **options).held_out()
    assert_allclose(after[2::5], before[2::5], atol=1e-3)
    assert np.abs(after - before).max() > 0.01
    assert np.corrcoef(before, LABELS)[0, 1] > 0.8
    fitted(**options).save(tmp_path / "bags.kw")
    assert_allclose(kw.load(tmp_path / "bags.kw").held_out(), before, atol=1e-9)


def test_held_out_is_close_to_fitting_each_fold_by_hand():
    held = TABLE["bag"] % 5 == 0
    train, test = ({k: v[rows] for k, v in TABLE.items()} for rows in (~held, held))
    by_hand = fitted(train).value(test)
    assert (np.abs(fitted().held_out()[::5] - by_hand.estimate) < by_hand.std_error).all()


def test_a_custom_loss_keeps_its_held_out_predictions_in_a_file(tmp_path):
    fit = fitted(loss=(lambda s: 2 * np.log1p(s / 2), lambda s: 1 / (1 + s / 2)))
    fit.save(tmp_path / "once.kw")
    kw.load(tmp_path / "once.kw").save(tmp_path / "twice.kw")
    assert_allclose(kw.load(tmp_path / "twice.kw").held_out(), fit.held_out())


def test_noise_is_not_predicted():
    ratios = []
    for seed in range(4):
        labels = np.random.default_rng(seed).normal(size=40)
        mean = [np.delete(labels, np.s_[k % 5 :: 5]).mean() for k in range(40)]
        ratios.append(
            np.std(fitted(relabelled(labels)).held_out() - labels) / np.std(mean - labels)
        )
    assert np.mean(ratios) > 0.98


def test_baselines_score_votes_out_of_a_total(tmp_path):
    rng = np.random.default_rng(0)
    votes = rng.binomial(50, 1 / (1 + np.exp(-2 * (LABELS - LABELS.mean()))))
    fit = fitted(relabelled(votes) | {"n": np.full(len(TABLE["y"]), 50)}, trials="n")
    found = fit.baselines()
    assert found["model"][[0, 1, -1]].tolist() == ["kernwise", "mean", "forest on quantiles"]
    assert found["rmse"][0] == pytest.approx(np.sqrt(np.mean((fit.held_out() - votes) ** 2)) / 50)
    assert (np.delete(found["log_loss"], 1) < found["log_loss"][1]).all()
    fit.save(tmp_path / "votes.kw")
    assert_allclose(kw.load(tmp_path / "votes.kw").baselines()["log_loss"], found["log_loss"])


def test_folds_survive_a_lone_event_a_lone_level_and_a_dropped_bag():
    bag = TABLE["bag"]
    table = relabelled(np.arange(40) == 3) | {
        "site": np.where(bag == 5, "b", "a"),
        "w": 1 * (bag != 9),
    }
    fit = fitted(table, family="binomial", linear="site", weights="w")
    assert np.flatnonzero(~np.isfinite(fit.held_out())).tolist() == [9]
    assert np.isfinite(fit.baselines()["log_loss"]).all()


def test_a_released_file_keeps_its_baselines_and_refuses_folds():
    fit = kw.load(Path(__file__).parents[1] / "persist" / "format1" / "bags.kw")
    assert len(fit.baselines()["model"]) == 4
    assert fit.relevance()["share"].sum() == pytest.approx(1)
    with pytest.raises(kw.KernwiseError, match="Fit the data again"):
        fit.held_out()


@pytest.mark.parametrize("listed", [0, 30])
def test_subgroup_means_cover(listed):
    rows = [
        bag_subgroups.subgroups("logistic, with an interaction", listed, 0, s) for s in range(4)
    ]
    hits, errors, _ = np.vstack(rows).T
    assert hits.mean() > 0.87
    assert errors.mean() < (0.06 if listed else 0.01)


def test_subgroups_are_sorted_and_add_up_to_the_whole():
    table = TABLE | {"w": 1.0 + np.arange(len(TABLE["y"])) % 3, "z": np.cos(TABLE["bag"])}
    fit = fitted(table, outer="linear", shrink=False, point_weights="w", linear="z")
    group = np.where(table["a"] > 0, 10, 9)
    parts = fit.subgroups(table | {"group": group}, "group")
    assert parts.to_dict()["group"] == [9, 10]
    shares = np.bincount(group - 9, table["w"]) / table["w"].sum()
    whole = fit.subgroups(table | {"all": "everyone"}, "all")
    assert_agree(parts.combine(shares[None]), whole, 1e-6, 1e-6)
    each = fit.subgroups(table, "bag")
    assert_allclose(each.estimate, LABELS - fit.residuals, atol=1e-9)


def test_subgroups_need_a_linear_fit_and_complete_levels():
    with pytest.raises(kw.KernwiseError, match="outer='linear'"):
        fitted().subgroups(TABLE, "bag")
    with pytest.raises(kw.KernwiseError, match="'group' has a missing value"):
        fitted(outer="linear").subgroups({"a": [0, 1], "b": 0, "group": ["u", None]}, "group")
    binary = fitted(relabelled(np.median(LABELS) < LABELS), family="binomial", outer="linear")
    with pytest.warns(kw.KernwiseWarning, match="on the logit scale"):
        found = binary.subgroups(TABLE | {"high": TABLE["a"] > 0}, "high")
    assert 0 <= found.low.min() < found.high.max() <= 1


@pytest.mark.parametrize("options", [{}, {"inner": "gaussian"}])
def test_a_subgroup_passed_as_a_bag_draws_a_warning(options):
    rng = np.random.default_rng(0)

    def draw(count):
        shares = rng.uniform(0.3, 0.7, (count, 1))
        points = np.dstack([rng.uniform(size=(count, 100)) < shares, rng.normal(size=(count, 100))])
        return bag_tasks.long_table(points, shares[:, 0])

    fit, new = bag_tasks.fit(draw(60), **options), draw(50)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*unlike any")
        fit.value(new)
    with pytest.warns(kw.KernwiseWarning, match="Bag 0, 1 is unlike any in training"):
        fit.value(new | {"bag": np.sort(new["x0"]).astype(int), "x0": np.sort(new["x0"])})


def test_a_value_ignores_a_varying_weights_column():
    fit = fitted(TABLE | {"w": 1.0 + TABLE["bag"] % 2}, weights="w")
    varying = NEW | {"w": np.arange(1, len(NEW["a"]) + 1)}
    assert_allclose(fit.value(varying).high, fit.value(NEW).high)
    with pytest.raises(kw.KernwiseError, match="'w' varies within bag"):
        fit.prediction(varying)


def test_a_warning_and_the_settings_agree_on_the_rank():
    with pytest.warns(kw.KernwiseWarning, match="rank=4 "):
        assert fitted(inner="gaussian", rank=4).settings["rank"] == 4
