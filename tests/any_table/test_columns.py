"""What becomes of each column when ``x`` is left out, or holds text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kernwise as kw
from kernwise._cli.main import main

RNG, N = np.random.default_rng(0), 300
TABLE = pd.DataFrame(
    {
        "customer_id": RNG.permutation(N) + 1000,
        "name": [f"case {k}" for k in range(N)],
        "size": RNG.uniform(1, 5, N),
        "rooms": RNG.integers(1, 5, N),
        "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 700, N), "D"),
        "region": RNG.choice(["north", "south", "west"], N),
        "store_id": RNG.integers(1, 9, N),
        "garden": RNG.random(N) < 0.4,
        "country": "here",
        "blank": np.nan,
    }
)
TRUTH = np.sin(TABLE["size"]) + 0.3 * TABLE.rooms + 0.8 * (TABLE.region == "south")
TABLE["y"] = RNG.normal(TRUTH, 0.2)
TABLE["exp_y"] = np.exp(TABLE.y)


@pytest.fixture(scope="module")
def fit():
    return kw.fit(TABLE, "y")


def test_the_summary_says_what_became_of_each_column(fit):
    said = " ".join(str(fit.summary()).split())
    for part in (
        "size curve",
        "rooms line",
        "day curve",
        "region 3 levels",
        "store_id 8 levels",
        "garden 2 levels",
        "Left out as an identifier: 'customer_id', 'name'.",
        "Left out as constant: 'country'.",
        "Left out as empty: 'blank'.",
        "Left out as a copy of y: 'exp_y'.",
    ):
        assert part in said


def test_lines_and_levels_have_coefficients(fit):
    found = fit.coefficients().to_pandas().set_index("term")
    for term, truth in {"rooms": 0.3, "region[south]": 0.8, "region[west]": 0.0}.items():
        assert abs(found.estimate[term] - truth) < 3 * found.std_error[term] < 0.1
    gap = fit.difference({"region": ("south", "north")})
    assert gap.std_error == pytest.approx(found.std_error["region[south]"])


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "polars", "dates as text"])
def test_every_source_gives_the_same_fit(fit, kind, tmp_path):
    data = tmp_path / f"table.{kind}"
    if kind == "polars":
        data = pl.from_pandas(TABLE)
    elif kind == "dates as text":
        data = TABLE.assign(day=TABLE.day.astype(str))
    else:
        getattr(TABLE, "to_excel" if kind == "xlsx" else f"to_{kind}")(data)
    other = kw.fit(data, "y")
    assert other.terms()["term"].tolist() == fit.terms()["term"].tolist()
    assert other.value(TABLE).estimate == pytest.approx(fit.value(TABLE).estimate, abs=1e-3)


def test_one_usable_column_is_the_lone_curve():
    table = {"x": np.arange(60), "y": np.arange(60) ** 2.0}
    assert kw.fit(table, "y").settings == kw.fit(table, "y", "x").settings


def test_columns_with_other_roles_are_no_inputs():
    table = TABLE[["size", "region", "store_id", "y"]].assign(w=RNG.uniform(1, 2, N))
    fit = kw.fit(table, "y", weights="w", random="store_id", linear="region")
    assert fit.terms()["term"].tolist() == ["size"]


def test_a_y_of_zeros_and_ones_is_binomial():
    table = TABLE[["size", "rooms"]].assign(y=1 * (TABLE.y > TABLE.y.median()))
    assert kw.fit(table, "y").settings["family"] == "binomial"
    assert kw.fit(table, "y", family="gaussian").settings["family"] == "gaussian"


def test_text_in_x_is_the_same_as_a_linear_column(tmp_path):
    TABLE.to_csv(path := tmp_path / "table.csv")
    plain = kw.fit(TABLE, "y", "size", linear="region").coefficients().estimate
    for data in (TABLE, path):
        assert kw.fit(data, "y", ["size", "region"]).coefficients().estimate == pytest.approx(plain)
    with pytest.raises(kw.KernwiseError, match="differs in nearly every row"):
        kw.fit(TABLE, "y", ["size", "name"])


def test_a_line_bends_where_the_data_do():
    table = TABLE[["size", "rooms"]].assign(y=RNG.normal(1.0 * (TABLE.rooms == 2), 0.3))
    found = kw.fit(table, "y").value({"rooms": [1, 2, 3, 4]})
    assert np.abs(found.estimate - [0, 1, 0, 0]).max() < 0.12


def test_idle_columns_and_rare_levels_do_little_harm():
    rng = np.random.default_rng(1)
    shared = rng.normal(size=(1150, 1))
    table = pd.DataFrame(np.exp(shared + 0.3 * rng.normal(size=(1150, 16)))).add_prefix("x")
    table["pairs"] = [f"p{k}" for k in np.arange(1150) % 75]
    truth = np.log(table.x0)
    fit = kw.fit(table[:150].assign(y=rng.normal(truth[:150], 0.5)), "y")
    assert np.std(fit.value(table[150:]).estimate - truth[150:]) < 0.25
    assert fit.settings["effective_dimension"] < 25


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE[["name", "country", "y"]], "No column can be an input: 'name' is an identifier"),
        (TABLE[["y"]], "has only 'y'"),
        (TABLE.assign(y=3.0), "one value in all its rows"),
        ({"y": RNG.random(20)} | {f"x{k}": RNG.random(20) for k in range(201)}, "limit is 200"),
    ],
)
def test_a_table_that_cannot_be_fitted_names_the_cause(table, cause):
    with pytest.raises(kw.KernwiseError, match=cause):
        kw.fit(table, "y")


def test_the_command_line_needs_only_y(tmp_path, capsys):
    TABLE.to_csv(data := str(tmp_path / "table.csv"), index=False)
    page, model = str(tmp_path / "page.html"), str(tmp_path / "model.kw")
    assert not main(["fit", data, "--y", "y", "--report", page, "--save", model])
    text = (tmp_path / "page.html").read_text()
    assert text.index("held out in turn") < text.index("What matters") < text.index("The terms")
    assert text.index("The term size, centred") < text.index("The term day, centred")
    capsys.readouterr()
    assert not main(["ask", model, "relevance", "--csv"])
    assert capsys.readouterr().out.splitlines()[1].startswith("size,")
    assert not main(["ask", model, "held-out", "--csv"])
    assert len(capsys.readouterr().out.splitlines()) == N + 1


@pytest.mark.parametrize("active", [1, 30])
def test_many_inputs_on_few_rows_leave_the_noise_alone(active):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(620, 30))).add_prefix("x")
    f = table.to_numpy()[:, :active].sum(axis=1) / active**0.5
    fit = kw.fit(table[:120].assign(y=rng.normal(f[:120])), "y")
    found = fit.value(table[120:])
    assert fit.settings["noise_sd"] == pytest.approx(1, abs=0.2)
    assert np.mean((found.low < f[120:]) & (f[120:] < found.high)) > 0.88


def test_a_copied_input_is_left_out_and_a_near_copy_does_no_harm():
    table = TABLE[["size", "rooms", "region", "y"]]
    copied = kw.fit(table.assign(feet=-3.3 * table["size"], area=table.region.str.upper()), "y")
    assert "a copy of 'size': 'feet'" in str(copied.summary())
    assert "a copy of 'region': 'area'" in str(copied.summary())
    near = kw.fit(table.assign(again=RNG.normal(table["size"], 0.01)), "y")
    assert near.value({"size": 2.0}).std_error < 1
    assert near.relevance().to_pandas().set_index("feature").total_low["region"] > 0


def test_groups_alone_may_differ_in_spread():
    rows = {"g": np.repeat(["a", "b"], 100), "y": RNG.normal(0, np.repeat([1, 3], 100))}
    errors = kw.fit(rows, "y", "g").value({"g": ["a", "b"]}).std_error
    assert errors == pytest.approx([0.1, 0.3], rel=0.25)


def test_one_warning_names_the_columns_that_a_question_leaves(fit):
    with pytest.warns(kw.KernwiseWarning) as said:
        fit.value({"size": 9.0, "rooms": 7})
    (outside,) = [str(own.message) for own in said if "outside the data" in str(own.message)]
    assert "size runs from" in outside and "rooms runs from 1 to 4" in outside
