import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from samples import bags, long, sine

import kernwise as kw
from kernwise._cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(sine() | {"=g": ["=1+1", "b"] * 60, "c": 1}).to_csv("t.csv", index=False)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()[0 if status == 0 else 1]

    run("fit t.csv --y y --x x --linear =g --save m.kw")
    return run


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("value --at x=0.2,0.4 --at =g=b", lambda f: f.value({"x": [0.2, 0.4], "=g": "b"})),
        ("value --at x=0,2;0,4 --decimal ,", lambda f: f.value([0.2, 0.4])),
        ("integral --over 0,2:0,4 --decimal ,", lambda f: f.integral((0.2, 0.4))),
        ("prediction --at-file t.csv", lambda f: f.prediction("t.csv")),
        (
            "slope --at 0.2,0.5 --band --level 0.9",
            lambda f: f.slope([0.2, 0.5]).interval(0.9, simultaneous=True),
        ),
        ("derivative --at x=-0.01 --order x=2", lambda f: f.derivative(-0.01, 2)),
        ("integral --over x=-0.01:0.5", lambda f: f.integral((-0.01, 0.5))),
        ("average", lambda f: f.average()),
        ("average-slope --over x=0.1:0.5 --wrt x", lambda f: f.average_slope(over=(0.1, 0.5))),
        ("coefficients", lambda f: f.coefficients()),
    ],
)
def test_ask_gives_the_librarys_numbers(run, line, call):
    rows, wanted = (
        json.loads(run(f"ask m.kw {line} --json"))["rows"],
        call(kw.fit("t.csv", "y", "x", linear="=g")),
    )
    np.testing.assert_allclose(
        [[row["low"], row["high"]] for row in rows], np.transpose([wanted.low, wanted.high])
    )


def test_an_optimum_in_each_format(run):
    wanted = kw.load("m.kw").argmin(of="slope")
    found = json.loads(run("ask m.kw argmin --of slope --json"))
    assert (found["location"], found["status"]) == (wanted.location, wanted.status)
    assert f"Status {wanted.status}" in run("ask m.kw argmin --of slope")
    place = kw.load("m.kw").argmin().location["x"]
    assert run("ask m.kw argmin --csv").startswith(f"quantity,estimate,low,high,status\nx,{place}")


def test_csv_keeps_formulas_as_text_and_json_has_no_infinity(run):
    header, row = csv.reader(io.StringIO(run("ask m.kw value --at x=0.8 --at =g==1+1 --csv")))
    assert (header[1], row[1], row[2][0]) == ("'=g", "'=1+1", "-")
    run("fit t.csv --y y --x x --x c --save c.kw --json")
    found = json.loads(run("ask c.kw average-slope --wrt c --json"))
    assert found["rows"][0]["std_error"] is None
    assert "not identified" in found["warnings"][-1]


def test_options_standard_input_and_dates(run, monkeypatch):
    text = "day;y\n" + "".join(f"0{k % 9 + 1}/0{k // 9 + 1}/2020;{k % 7},5\n" for k in range(40))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    options = "--date-format %d/%m/%Y --nu 1.5 --length-scale 20 --penalty 1e-2"
    options += " --no-intercept --noise 2 --save d.kw"
    settings = json.loads(run(f"fit - --y y --x day {options} --json"))["settings"]
    assert [settings[key] for key in ("n", "nu", "length_scale", "penalty", "noise_sd")] == [
        40,
        1.5,
        20,
        0.01,
        2,
    ]
    assert "in days" in run("ask d.kw integral --over 2020-01-05T12:00:2020-02-05T12:00")


def test_bags(run):
    points, labels = bags()
    pd.DataFrame(long(points, labels)).to_csv("long.csv")
    pd.DataFrame(long(points[:1])).to_csv("one.csv")
    assert "typical (root mean square) error" in run(
        "fit long.csv --y y --x a --x b --bag bag --no-shrink --save b.kw"
    )
    rows = json.loads(run("ask b.kw prediction --bag-file long.csv --json"))["rows"]
    np.testing.assert_allclose(
        [row["high"] for row in rows], kw.load("b.kw").prediction("long.csv").high
    )
    assert (
        len(
            json.loads(run("ask b.kw influence --bag-file one.csv --at a=0,1,2 --at b=0 --json"))[
                "rows"
            ]
        )
        == 3
    )


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("fit t.csv --y yy --x x", "Did you mean 'y'?"),
        ("fit none.csv --y y --x x", "no file 'none.csv'"),
        ("fit t.csv --y y --x x --nu smooth", "nu='smooth'"),
        ("fit t.csv --y y --x x --save t.csv", "already this command's data"),
        ("fit t.csv --y y --x x --inner linear", "Add --bag"),
        ("fit t.csv --y y --bag c", "--x"),
        ("ask t.csv value", "not a kernwise model"),
        ("ask m.kw integral", "Add --over"),
        ("ask m.kw value --at z=1", "'z' is not known"),
        ("ask m.kw value --over x=0:1", "does not apply"),
        ("ask m.kw valu", "valu"),
    ],
)
def test_bad_input_exits_with_two(run, line, said):
    assert said in run(line, 2)


def test_help_has_examples(run):
    assert all(
        f"kernwise {command} crash" in run(f"{command} --help") for command in ("fit", "ask")
    )


def test_the_demo(run, tmp_path):
    said = run("demo --out shown")
    assert "It peaks on 2013-07" in said
    assert len(re.findall(r"passes (\d) of its \1 checks", said)) == 5
    assert {"temperature.png", "temperature.html", "delays.html"} < {
        path.name for path in (tmp_path / "shown").iterdir()
    }


def test_advice_is_given_as_flags(run, tmp_path):
    lines = (tmp_path / "t.csv").read_text().splitlines()
    (tmp_path / "more.csv").write_text("\n".join([*lines, "1,2,Total,3", "1,2,Mean,3"]))
    assert "--skip-rows 122" in run("fit more.csv --y y --x x", 2)
    assert (
        json.loads(run("fit more.csv --y y --x x --skip-rows 122,123 --json"))["settings"]["n"]
        == 120
    )


def test_commas_part_columns_unless_one_has_that_name_and_a_side_may_be_negative(run):
    rows = pd.DataFrame(sine()).assign(x=lambda t: 4 * t.x - 2, b=lambda t: t.index % 7)
    rows.to_csv("two.csv", index=False)
    rows.rename(columns={"x": "x,b"}).to_csv("one.csv", index=False)
    run("fit two.csv --y y --x x,b --additive --save two.kw")
    run("fit one.csv --y y --x x,b --save one.kw")
    assert [[*kw.load(name).grid()] for name in ("two.kw", "one.kw")] == [["x", "b"], ["x,b"]]
    found = json.loads(run("ask one.kw difference --between -1,1 --json"))["rows"][0]
    expected = kw.load("one.kw").difference({"x,b": (-1, 1)}).estimate[0]
    assert found["estimate"] == pytest.approx(expected)


def test_decisions(run):
    fit, limits = kw.load("m.kw"), [(kw.load("m.kw"), None, 0.5)]
    best = json.loads(run("ask m.kw argmax --subject-to m.kw=:0.5 --json"))
    assert best["location"] == fit.argmax(subject_to=limits).location
    assert 0.4 < best["chance"] < 0.6
    rows = json.loads(run("ask m.kw suggest --n 2 --goal min --over 0.5:1 --at =g=b --json"))[
        "rows"
    ]
    wanted = fit.suggest(2, "min", {"x": (0.5, 1), "=g": "b"})
    assert [row["x"] for row in rows] == wanted["x"].tolist()
    rows = json.loads(run("ask m.kw inverse --readings -0.5,0.5 --replicates 3 --json"))["rows"]
    assert [row["low"] for row in rows] == fit.inverse([-0.5, 0.5], 3)["low"].tolist()
    assert "MODEL=LOW:HIGH" in run("ask m.kw argmax --subject-to m.kw", 2)
