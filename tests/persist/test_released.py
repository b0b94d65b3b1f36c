"""The two promises: released files open whole, and given settings give the released answers."""

import json
import lzma

import numpy as np
import pytest
from persist import released2
from persist.released import FIXED, HERE, MODELS, answers

import kernwise as kw

# These averaged over the data without their trials, exposure or weights, which was wrong.
WEIGHTED = {"trials": ["integral", "average", "top"], "poisson": ["average", "term"]}
WEIGHTED["poisson-random"] = ["average"]


def saved(name, version=1):
    return json.loads((HERE / f"format{version}" / f"{name}.json").read_text())


def opened(name, folder, version=1):
    path = HERE / f"format{version}" / f"{name}.kw"
    if not path.exists():
        content, path = lzma.decompress(path.with_suffix(".kw.xz").read_bytes()), folder / name
        path.write_bytes(content)
    return kw.load(path)


def assert_same(found, wanted):
    """To within 0.001 of each interval's half-width."""
    assert found.keys() == wanted.keys()
    for question, rows in wanted.items():
        half_width = (np.array(rows[2]) - rows[1]) / 2
        gaps = np.abs(np.array(found[question]) - rows)
        assert (gaps <= 0.001 * half_width).all(), f"{question}: {(gaps / half_width).max()}"


@pytest.mark.parametrize("name", MODELS)
def test_a_format_1_file_gives_its_answers_and_can_be_saved_again(name, tmp_path):
    opened(name, tmp_path).save(tmp_path / "again")
    model, wanted = kw.load(tmp_path / "again"), saved(name)
    assert wanted["settings"].items() <= model.settings.items()
    assert_same(answers(model), wanted["answers"])


@pytest.mark.parametrize("name", released2.MODELS)
def test_a_format_2_file_gives_its_answers_and_can_be_saved_again(name, tmp_path):
    opened(name, tmp_path, 2).save(tmp_path / "again")
    model, wanted = kw.load(tmp_path / "again"), saved(name, 2)
    assert wanted["settings"] == model.settings
    found = released2.answers(model)
    for question in WEIGHTED.get(name, ()):
        assert found.pop(question) != wanted["answers"].pop(question)
    assert_same(found, wanted["answers"])
    for key, found in released2.tables(model).items():
        if key.startswith("p_value") and name == "negative-binomial":
            # The file holds no tests. Those of a lone curve with clusters came from a second fit.
            assert np.log10(np.abs(found)) == pytest.approx(
                np.log10(np.abs(wanted["tables"][key])), rel=0.1
            )
        else:
            assert found == pytest.approx(wanted["tables"][key], rel=1e-3, abs=1e-6), key


def test_a_format_2_file_averages_by_its_trials(tmp_path):
    rows, average = released2.table(), opened("trials", tmp_path, 2).average()
    share = rows["hits"].sum() / rows["size"].sum()
    assert average.estimate == pytest.approx(share, abs=0.1 * average.std_error[0])


@pytest.mark.parametrize("name", FIXED)
def test_given_settings_give_the_released_answers(name):
    fit, wanted = FIXED[name](), saved(name)
    assert wanted["settings"].keys() <= fit.settings.keys()
    assert_same(answers(fit), wanted["answers"])


@pytest.mark.parametrize("name", [name for name in MODELS if name not in FIXED])
def test_a_new_fit_of_each_kind_answers_alike_from_its_file(name, tmp_path):
    (fit := MODELS[name]()).save(tmp_path / "model")
    model = kw.load(tmp_path / "model")
    assert model.settings == fit.settings
    if name.startswith("surface"):  # whose optimum is slow, and is asked of the older files
        found, wanted = (own.prediction(fit.grid(9)).to_dict() for own in (model, fit))
        assert all(found[key] == pytest.approx(wanted[key], rel=1e-6) for key in wanted)
    else:
        assert_same(answers(model), answers(fit))
