"""What the input says of itself: the order of levels, a period's seam, and groups within groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kernwise as kw
from kernwise._cli.term_flags import random_from

RNG = np.random.default_rng(2)
X, GRADE = RNG.random(120), np.resize(["poor", "fair", "good"], 120)
ORDER, Y = ["poor", "fair", "good"], X + RNG.normal(0, 0.2, 120)
ORDERED = {
    "categorical": pd.Categorical(GRADE, ORDER),
    "series": pd.Series(pd.Categorical(GRADE, ORDER, ordered=True)),
    "enum": pl.Series(GRADE, dtype=pl.Enum(ORDER)),
    "dictionary": pa.DictionaryArray.from_arrays(np.arange(120) % 3, ORDER, ordered=True),
}


def terms_of(rows):
    return kw.fit(rows, "y", [], linear="grade").coefficients().to_dict()["term"]


@pytest.mark.parametrize("kind", ORDERED)
def test_a_declared_order_decides_the_reference(kind):
    assert terms_of({"y": Y, "grade": ORDERED[kind]}) == ["grade[fair]", "grade[good]"]


def test_a_declared_order_comes_through_frames_and_files(tmp_path):
    frame = pl.DataFrame({"y": Y, "grade": ORDERED["enum"]})
    frame.write_parquet(tmp_path / "enum.parquet")
    for rows in (frame, frame.to_pandas(), tmp_path / "enum.parquet"):
        assert terms_of(rows) == ["grade[fair]", "grade[good]"]
    assert terms_of(frame.cast({"grade": pl.Categorical})) == ["grade[good]", "grade[poor]"]


@pytest.mark.parametrize("levels", [["low", "high"], [1, 0]])
def test_the_later_level_of_a_categorical_is_the_event(levels):
    y = pd.Categorical(np.where(Y > 0.8, levels[1], levels[0]), levels)
    fit = kw.fit({"x": X, "y": y}, "y", "x", family="binomial")
    assert fit.settings["event"] == str(levels[1])
    assert fit.average().estimate == pytest.approx(np.mean(Y > 0.8), abs=0.01)


def test_sets_wrap_around_a_period():
    hour = 24 * X
    rows = {"hour": hour, "z": RNG.random(120), "y": np.cos(np.pi * hour / 12) + 2 * (Y - X)}
    fit = kw.fit(rows, "y", kw.smooth("hour", period=24))
    top, level = fit.argmax(), fit.crossing(0, of="slope")
    ((low, high),) = top.pieces
    assert (low, high, top.status) == (top.low["hour"], top.high["hour"], "interior")
    assert high < 3 < 21 < low
    assert [low > high for low, high in level.pieces] == [False, True]
    assert "none" not in str(level)
    assert len(top.plot().patches) == 2
    rows["y"] = rows["y"] - 6 * (rows["z"] - 0.5) ** 2
    top = kw.fit(rows, "y", [kw.smooth("hour", period=24), "z"]).argmax()
    assert (top.status, top.high["hour"] < 3, top.low["hour"] > 21) == ("interior", True, True)


def test_a_list_in_a_difference_gives_a_row_each():
    fit = kw.fit({"x": X, "y": Y, "grade": GRADE}, "y", "x", linear="grade")
    found = fit.difference({"x": ([0.2, 0.5, 0.8], 0.5)}, {"grade": ["fair", "good"]})
    wanted = fit.value({"x": [0.2, 0.5, 0.8], "grade": "fair"}) - fit.value(
        {"x": 0.5, "grade": "fair"}
    )
    assert found.to_dict()["x"] == [0.2, 0.2, 0.5, 0.5, 0.8, 0.8]
    assert found.estimate[::2] == pytest.approx(wanted.estimate)
    assert found.std_error[1::2] == pytest.approx(wanted.std_error, abs=1e-7)
    assert fit.difference({"grade": ("fair", ["good", "poor"])}).estimate == pytest.approx(
        -fit.coefficients().estimate
    )
    with pytest.raises(kw.KernwiseError, match="differ in length"):
        fit.difference({"x": ([0.2, 0.5, 0.8], [0.1, 0.2])})


def test_a_tuple_in_random_is_a_group_for_each_combination(tmp_path):
    school, room = np.arange(120) // 20, np.array(list("abcd"))[np.arange(120) // 5 % 4]
    rows = pd.DataFrame({"x": X, "school": school, "room": room})
    rows = rows.assign(y=Y + RNG.normal(size=24).repeat(5), both=school.astype(str) + room)
    kw.fit(rows, "y", "x", random=["school", ("school", "room")]).save(tmp_path / "model.kw")
    fit, wanted = kw.load(tmp_path / "model.kw"), kw.fit(rows, "y", "x", random=["school", "both"])
    assert fit.settings["random"]["school+room"] == pytest.approx(wanted.settings["random"]["both"])
    assert fit.value(rows[:9]).estimate == pytest.approx(wanted.value(rows[:9]).estimate)
    with pytest.warns(kw.KernwiseWarning, match=r"add \('school', 'room'\) to random"):
        found = kw.fit(rows, "y", "x", random=["school", "room"])
    assert found.settings["noise_sd"] == pytest.approx(fit.settings["noise_sd"], rel=0.02)
    assert random_from(["a+b:x", '"a+b"']) == {("a", "b"): ["x"], ("a+b",): []}


def test_without_inputs_the_model_is_linear(tmp_path):
    rows = {"x": X, "y": Y, "grade": GRADE}
    fit = kw.fit(rows, "y", [], linear=["x", "grade"], noise="constant")
    design = np.column_stack([X, GRADE == "good", GRADE == "poor", np.ones(120)])
    slopes, squares = np.linalg.lstsq(design, Y)[:2]
    errors = np.sqrt(squares / 116 * np.linalg.inv(design.T @ design).diagonal())
    assert fit.coefficients().estimate == pytest.approx(slopes[:3])
    assert fit.coefficients().std_error == pytest.approx(errors[:3])
    fit.report(tmp_path / "page.html")
    assert "as a linear model" in (tmp_path / "page.html").read_text()
    with pytest.raises(kw.KernwiseError, match="no smooth input"):
        fit.argmax()


def test_limits_on_levels_and_terms_hold_on_every_route():
    rows = {
        "x": np.resize(X, 2002),
        "y": np.resize(Y, 2002),
        "id": (np.arange(2002) // 2).astype(str),
    }
    with pytest.raises(
        kw.KernwiseError, match="1,001 levels in column 'id', and the limit is 1,000"
    ):
        kw.fit(rows, "y", kw.smooth("x", by="id"))
    with pytest.raises(kw.KernwiseError, match="201 smooth terms, and the limit is 200"):
        kw.fit(rows, "y", [f"x{k}" for k in range(201)], additive=True)


def test_an_arrow_table_keeps_the_order_that_pandas_gave_it():
    rows = pa.Table.from_pandas(pd.DataFrame({"grade": ORDERED["categorical"], "y": Y}))
    assert terms_of(rows) == ["grade[fair]", "grade[good]"]


def test_a_difference_may_name_the_columns_of_a_combination():
    rows = {"school": np.arange(120) // 12, "room": np.resize(["a", "b"], 120), "x": X, "y": Y}
    fit = kw.fit(rows, "y", "x", random=[("school", "room")])
    ends = fit.value({"school": 1, "room": ["a", "b"]}).estimate
    found = fit.difference({"school": (1, 1), "room": ("a", "b")})
    assert found.estimate == pytest.approx(ends[0] - ends[1])
    with pytest.raises(kw.KernwiseError, match="combinations of 'school', 'room'"):
        fit.difference({"room": ("a", "b")})
