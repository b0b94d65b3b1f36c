import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernwise as kw
from kernwise._io.sources import open_source
from kernwise._io.table import Request

CLEAN = "day,größe,kind\n2021-03-14,1234.5,a\n2021-03-15,,b\n2021-04-02,-0.25,a\n2021-04-03,7,b\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
REQUEST = Request(("day", "größe", "kind"), either=("kind",))


def read(tmp_path, content, request=REQUEST, **options):
    path = tmp_path / "table [1].txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_source(path, request, options).whole().columns


def assert_clean(columns):
    assert [d.date().isoformat() for d in columns["day"].astype("M8[us]").tolist()] == [
        "2021-03-14",
        "2021-03-15",
        "2021-04-02",
        "2021-04-03",
    ]
    np.testing.assert_array_equal(columns["größe"], [1234.5, np.nan, -0.25, 7])
    assert columns["kind"].tolist() == list("abab")


def dated(form):
    header, *rows = CLEAN.splitlines()
    return "\n".join(
        [header, *(f'"{datetime.date.fromisoformat(row[:10]):{form}}"{row[10:]}' for row in rows)]
    )


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": GERMAN,
    "grouped": GERMAN.replace("1234", "1.234"),
    "quoted groups": CLEAN.replace("1234.5", '"1,234.5"'),
    "mark": CLEAN.encode("utf-8-sig"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Heights, by day\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "spaces and case": CLEAN.replace("day,größe", " Day , GRÖßE").replace(",a", ", a "),
    "row names": "\n".join(f"{k}," * bool(k) + row for k, row in enumerate(CLEAN.splitlines())),
    "comment mark": "# " + CLEAN,
    "spaces under a comment mark": "# " + CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "-$0.25"),
    "percent": CLEAN.replace("1234.5", "123450%").replace("0.25", "25%").replace(",7", ",700 %"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "joined files": CLEAN.replace("2021-04-02", "day,größe,kind\n2021-04-02"),
    "a note beside the table": CLEAN.replace("kind", "kind,,").replace("5,a", "5,a,Mean,3", 1),
    "trailing separator": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    **{
        f"missing {word}": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "n/a", "NULL", "-", "#N/A")
    },
    **{
        form: dated(form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y/%m/%d %H:%M",
            "%Y%m%d",
        )
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variants_read_as_the_clean_file(tmp_path, name):
    assert_clean(read(tmp_path, VARIANTS[name]))


@pytest.mark.parametrize(
    ("content", "said", "settled", "wanted"),
    [
        (
            "x\n01/02/03\n04/05/06\n",
            "'01/02/03' at line 2.*date_format",
            {"date_format": "%y/%m/%d"},
            datetime.datetime(2001, 2, 3),
        ),
        ("x;y\n1.234;1\n5.678;2\n", "'1.234' at line 2.*decimal", {"decimal": ","}, 1234),
        ('x,y\n"1,234",1\n5,2\n', "'1,234' at line 2.*decimal", {"decimal": ","}, 1.234),
        ("x,y\nkg,m\n1,2\n3,4\n", "'kg' at line 2.*skip_rows", {"skip_rows": 2}, 1),
        ("n,x\na,1\nb,3\nTotal,4\n", "Line 4.*'Total'.*skip_rows=4", {"skip_rows": [4]}, 1),
        ("x\ty\n1.070\t1\n782\t2\n", "'1.070' at line 2.*decimal", {"decimal": ","}, 1070),
        ("x,note\n1,063\n782\n", "Line 2.*'1,063' may be one", {"decimal": "."}, 1),
        ("x,note\n1,5,\n2,25,\n", "Line 2.*'1,5' may be one", {"decimal": "."}, 1),
        ("x,y\n1,2\n\nx,y\n3,4\n", "Line 4.*second table", {"skip_rows": 4}, 1),
        (
            "x\n1:30\n45:30\n",
            "'45:30' at line 3.*%M:%S",
            {"date_format": "%M:%S"},
            datetime.timedelta(seconds=90),
        ),
        ("x,y\n1,2\n3,5,4\n", "Line 3.*3 cells", {"skip_rows": 3}, 1),
    ],
)
def test_what_is_ambiguous_names_the_cell_and_the_option(tmp_path, content, said, settled, wanted):
    with pytest.raises(kw.KernwiseError, match=said):
        read(tmp_path, content, Request(("x",)))
    assert read(tmp_path, content, Request(("x",)), **settled)["x"].tolist()[0] == wanted


def test_workbooks_and_parquet(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, "utf-8")
    frame = pd.read_csv(tmp_path / "clean.csv", parse_dates=["day"])
    frame.to_parquet(tmp_path / "t.parquet")
    assert_clean(read(tmp_path, (tmp_path / "t.parquet").read_bytes()))
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        frame[:2].to_excel(book, sheet_name="Old")
        frame.to_excel(book, sheet_name="New", startrow=2)
    content = (tmp_path / "t.xlsx").read_bytes()
    with pytest.raises(kw.KernwiseError, match=r"'Old', 'New'.*sheet option"):
        read(tmp_path, content)
    assert_clean(read(tmp_path, content, sheet="new"))
    assert_clean(read(tmp_path, content, sheet=2))


def test_every_kind_of_input_gives_the_same_numbers(tmp_path):
    rng, x = np.random.default_rng(0), 'a"; DROP TABLE t; --'
    table = {
        x: np.arange(60),
        "y": rng.normal(size=60).cumsum(),
        "g": ["u", "v", None] * 20,
        "on": [True, False] * 30,
    }
    frame = pd.DataFrame(table)
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx")
    frame[:25].to_csv(tmp_path / "part1.csv")
    frame[25:].to_csv(tmp_path / "part2.csv", sep=";", decimal=",")
    sources = [
        frame,
        frame.convert_dtypes(),
        frame.astype({"g": "category"}),
        pl.DataFrame(table),
        pl.LazyFrame(table),
        pa.table(table),
    ]
    sources += [tmp_path / name for name in ("t.csv", "t.parquet", "t.xlsx", "part*.csv")]
    wanted, *others = (
        kw.fit(data, "y", x, linear=["g", "on"]).value({x: [5, 30], "g": "v", "on": True})
        for data in [table, *sources]
    )
    for found in others:
        np.testing.assert_allclose([found.low, found.high], [wanted.low, wanted.high], rtol=1e-7)


cells = st.text('0123456789.,-+e:/ "\t;\nNAinf\x00é', max_size=12) | st.sampled_from(
    ["1.5", "2020-01-02", "1e999", "12:30", "0001-01-01T00:00+23:00"]
)
options = st.dictionaries(
    st.sampled_from(
        [
            "sheet",
            "header_row",
            "separator",
            "decimal",
            "date_format",
            "encoding",
            "skip_rows",
            "other",
        ]
    ),
    st.none()
    | st.integers(-1, 3)
    | st.sampled_from([",", "%d", "%Q", "%Y%Y", "utf-16", "hex", "", "\n", 1.5, [1, "a"]]),
    max_size=2,
)


@settings(max_examples=400)
@given(st.lists(st.tuples(cells, cells), max_size=6), options | st.just({}))
def test_only_kernwise_errors_come_out(tmp_path_factory, rows, options):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("\n".join(["x,y", *map(",".join, rows)]), "utf-8")
    for data in (path, {"x": [a for a, _ in rows], "y": [b for _, b in rows]}):
        try:
            assert kw.fit(data, "y", "x", read=options).settings["n"] >= 3
        except kw.KernwiseError as error:
            assert str(error).endswith((".", "?"))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("x,y\n1,3,15\n2,3,22\n", "Line 2.*decimal comma"),
        ('x,note\n1,a\n2,"about\n3,b\n', "starts at line 3.*unclosed quote"),
        ("x,y\n0.5,1.1,7\n1.5,2.1,8\n", "Line 2.*Name every column"),
        ("Sample ID  x  y\na  1  2\nb  3  4\n", "Line 2.*Between spaces"),
        ("x\n5%\n7\n", "'7'.*'5%'.*one unit"),
        ("g,x\na,1\nb,3\nStd Dev,1.4\n", "Line 4.*totals"),
        ("g,x\na,1\na,2\na Total,3\nb,1\n", "Line 4.*totals"),
        ("x\n15-Jan-55\n15-Feb-94\n", "1955 or 2055"),
        ("g,x\n" + ("a,1\n" * 12 + "Total,12\n") * 2 + "b,1\n" * 9, "Line 14.*totals"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, said):
    with pytest.raises(kw.KernwiseError, match=said):
        read(tmp_path, content, Request(("x",)))


@pytest.mark.parametrize(("closing", "said"), [("21,74.1", "sums"), ("3.5,12.35", "means")])
def test_totals_are_told_without_a_label(tmp_path, closing, said):
    rows = "x,y\n1,10.6\n2,11.1\n3,11.9\n4,12.8\n5,13.5\n6,14.2\n"
    with pytest.raises(kw.KernwiseError, match=f"Line 8.*{said}.*skip_rows=8"):
        read(tmp_path, rows + closing, Request(("x", "y")))
    assert len(read(tmp_path, rows + "3.5,12.4", Request(("x", "y")))["x"]) == 7  # a centre point


def test_a_point_in_a_time_of_day_is_no_fraction(tmp_path):
    found = read(tmp_path, "t\n2021-01-01 08.10\n", Request(("t",)))["t"]
    assert found[0] == np.datetime64("2021-01-01T08:10")


def test_a_cell_merged_downward_holds_for_each_row(tmp_path):
    index = pd.MultiIndex.from_product([[1, 2], list("abc")], names=["x", "replicate"])
    pd.DataFrame({"y": range(6)}, index).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    found = read(tmp_path, (tmp_path / "t.xlsx").read_bytes(), Request(("x",)))
    assert found["x"].tolist() == [1, 1, 1, 2, 2, 2]


def test_other_columns_do_not_mislead(tmp_path):
    assert (
        read(tmp_path, 'x,tags\n3.150,"1,2"\n3.221,"1,3"\n3.300,"2,3"\n', Request(("x",)))["x"][0]
        == 3.15
    )
    assert read(tmp_path, "x\n10,5\n20,25\n", Request(("x",)), decimal=",")["x"][0] == 10.5


def test_parquet_keeps_times_durations_and_categories(tmp_path):
    frame = pd.DataFrame(
        {
            "t": pd.to_datetime(["2020-01-02", None]).as_unit("ns"),
            "d": pd.to_timedelta([1.5, None], "D"),
            "g": pd.Categorical([3, 1]),
        }
    )
    found = read(tmp_path, frame.to_parquet(), Request(("t", "d", "g")))
    np.testing.assert_array_equal(found["t"], frame.t)
    np.testing.assert_array_equal(found["d"], frame.d)
    assert found["g"].tolist() == ["3", "1"]


@pytest.mark.parametrize(
    "zone", ["Japan", "dateutil/Asia/Tokyo", datetime.timezone(datetime.timedelta(hours=9))]
)
def test_questions_are_read_and_labelled_in_the_columns_zone(zone):
    times = pd.date_range("2020-01-01", periods=40, freq="h", tz=zone)
    fit = kw.fit(
        pd.DataFrame({"t": times, "y": np.arange(40) + np.cos(np.arange(40) ** 2)}), "y", "t"
    )
    value = fit.value("2020-01-01 20:00")
    assert value.estimate[0] == pytest.approx(20, abs=1)
    assert value.to_dict()["t"] == [times[20]]
