"""Files that can be misread without a word, and saves that could do harm."""

import datetime
import io
import os
import signal
import subprocess
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from matplotlib.figure import Figure
from samples import SHARED, needs_shared, sine

import kernwise as kw
from kernwise._cli.main import main
from kernwise._io.sources import open_source
from kernwise._io.table import Request
from kernwise._present.fonts import _family_with

AWKWARD, X = SHARED / "awkward", np.arange(40.0)
Y = np.sin(X / 6) + np.cos(X**2) / 10


def read(data, *names, either=(), **options):
    return open_source(data, Request(names, either=either), options).whole().columns


def written(tmp_path, text):
    (tmp_path / "table.txt").write_text(text, "utf-8")
    return tmp_path / "table.txt"


def mean_of(fit):
    return fit.average().estimate[0]


@needs_shared
def test_the_awkward_tables():
    names = {"names": ["year", "month", "stamp", "level"]}
    with pytest.raises(kw.KernwiseError, match="names option"):
        kw.fit(AWKWARD / "comment_header_misread.txt", "level", "stamp")
    fit = kw.fit(AWKWARD / "comment_header_misread.txt", "level", "stamp", read=names)
    assert mean_of(fit) == pytest.approx(58.8, abs=0.05)
    assert len(read(AWKWARD / "comment_header_unnamed.txt", "level", **names)["level"]) == 36
    with pytest.warns(kw.KernwiseWarning, match="Dropped 2 rows"):
        assert kw.fit(AWKWARD / "stars_missing.csv", "Annual", "Year").settings["n"] == 28
    with pytest.warns(kw.KernwiseWarning) as said:
        fit = kw.fit(AWKWARD / "station_flags.txt", "high", "year", read={"skip_rows": 3})
    assert fit.settings["n"] == 30
    assert all(word in str([w.message for w in said]) for word in ("a flag", "Provisional"))
    with pytest.warns(kw.KernwiseWarning, match="na_values=-200"):
        kw.fit(AWKWARD / "sentinel_missing.csv", "gas", "hum")
    fit = kw.fit(AWKWARD / "sentinel_missing.csv", "gas", "hum", read={"na_values": [-200]})
    assert mean_of(fit) == pytest.approx(3.2, abs=0.05)
    assert (
        len(kw.fit(AWKWARD / "lookalike_levels.csv", "y", "x", linear="site").coefficients().low)
        == 1
    )


@pytest.mark.parametrize("header", ["# b c", "#b c", "# c"])
def test_a_comment_that_names_too_few_columns(header, tmp_path):
    path = written(tmp_path, f"{header}\n1990 5 7.5\n1991 6 8.5\n1992 7 9.5\n")
    with pytest.raises(kw.KernwiseError, match="names option"):
        read(path, "c")
    assert read(path, "b", names=["a", "b", "c"])["b"].tolist() == [5, 6, 7]


@pytest.mark.parametrize("top", ["", "one;two\n", "A title of 2020\n\none;two\n"])
def test_names_replace_any_header(top, tmp_path):
    path = written(tmp_path, top + "1;2,5\n3;4,5\n5;6,5\n")
    assert read(path, "b", names=["a", "b"])["b"].tolist() == [2.5, 4.5, 6.5]
    assert read({"u": [1], "v": [2]}, "b", names=["a", "b"])["b"].tolist() == [2]
    with pytest.raises(kw.KernwiseError, match="one name for each"):
        read(path, "b", names=list("abcdefg"))


def test_partitioned_parquet(tmp_path):
    dose = np.repeat([10, 20], 20)
    frame = pd.DataFrame({"x": X % 20, "y": Y[:20].tolist() * 2 + 2.0 * dose, "dose": dose})
    (tmp_path / "y=1").mkdir()
    frame.to_parquet(tmp_path / "y=1" / "all", partition_cols=["dose"])
    for data in (tmp_path / "y=1" / "all", tmp_path / "y=1" / "all" / "*" / "*.parquet"):
        assert kw.fit(data, "y", "x", linear="dose").coefficients().estimate == pytest.approx(2)


def test_parquet_keeps_names_and_types(tmp_path):
    moments = pd.date_range("2021-03-14", periods=3, tz="Asia/Kolkata", unit="ns")
    frame = pd.DataFrame({"t": [1, 2, 3], "T": [4, 5, 6], "file_row_number": [9, 8, 7]})
    frame = frame.assign(when=moments, month=pd.period_range("2020Q1", periods=3, freq="Q"))
    frame.to_parquet(tmp_path / "a.parquet")
    table = open_source(tmp_path / "a.parquet", Request(tuple(frame))).whole()
    assert [table.columns[name][0] for name in ("t", "T", "file_row_number")] == [1, 4, 9]
    assert table.zones == {"when": "Asia/Kolkata"}
    assert table.columns["month"][1] == read(frame, "month")["month"][1] == np.datetime64("2020-04")
    pq.write_table(pa.table({"d": pa.array([90, None], pa.duration("s"))}), tmp_path / "b.parquet")
    assert read(tmp_path / "b.parquet", "d")["d"].tolist() == [datetime.timedelta(0, 90), None]


@pytest.mark.parametrize("shift", range(2))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_long_text_keeps_its_encoding(shift, encoding, tmp_path):
    line = "1," + "a" * 2000 + "é\n"
    (tmp_path / "a.csv").write_bytes(("x" + " " * shift + ",w\n" + line * 2200).encode(encoding))
    assert read(tmp_path / "a.csv", "x", "w", either=("w",))["w"][0].endswith("aé")


def test_times_keep_a_half_hour_offset(tmp_path):
    times = [f"2021-03-14T{k // 2:02}:{k % 2 * 30:02}:00+05:30" for k in range(40)]
    kw.fit({"t": times, "y": Y}, "y", "t").save(tmp_path / "a.kw")
    fit = kw.load(tmp_path / "a.kw")
    assert fit.argmax().location["t"].utcoffset() == datetime.timedelta(hours=5.5)
    assert fit.value("2021-03-14 05:00").estimate == pytest.approx(fit.value(times[10]).estimate)


@pytest.mark.parametrize(("code", "level"), [(-200, 3), (-99.99, 350), (9999, 5000), (-1, 2)])
@pytest.mark.parametrize("kind", [np.float32, float, str])
def test_a_missing_value_code(code, level, kind):
    y = np.where(X % 9 == 0, code, level * (1 + Y / 4))
    table = {"x": X, "y": y.astype(kind)}
    with pytest.warns(kw.KernwiseWarning, match=f"na_values={code}"):
        kw.fit(table, "y", "x")
    assert kw.fit(table, "y", "x", read={"na_values": code}).settings["n"] == 35


@pytest.mark.parametrize(
    "x",
    [np.tile([0, 1, 10, 100, 1000], 8), np.where(X < 9, 0, 100 + X), np.tile([-2, -1, 0, 1, 2], 8)],
)
def test_a_designed_extreme_is_no_code(x):
    assert "na_values" not in str(kw.fit({"x": x, "y": Y}, "y", "x").summary())


def test_cells_that_are_missing_flagged_or_negative(tmp_path):
    path = written(tmp_path, "a,b,c\n***,-0:30,x\xa0y\n#DIV/0!,1:15,x y\n2.5*,-1:15,x y\u200b\n")
    with pytest.warns(kw.KernwiseWarning, match=r"'2.5\*' at line 4"):
        found = read(path, "a", "b", "c", either=("c",))
    np.testing.assert_array_equal(found["a"], [np.nan, np.nan, 2.5])
    assert (found["b"] / np.timedelta64(1, "m")).tolist() == [-30, 75, -75]
    assert set(found["c"]) == {"x y"}


def test_a_word_that_spills_over_is_no_note(tmp_path):
    with pytest.raises(kw.KernwiseError, match="has 3 cells"):
        read(written(tmp_path, "a city\n1 Rome\n2 New York\n3 Oslo\n"), "a")


def test_a_workbooks_serials_and_negative_durations(tmp_path):
    book, days = openpyxl.Workbook(), [datetime.date(2021, 3, 1 + k) for k in range(20)]
    book.active.append(["lag", "day", "date", "y"])
    for k, day in enumerate([*days, 44276]):
        book.active.append([datetime.timedelta(minutes=20 * k - 90), day, 44256 + k, Y[k]])
    book.save(path := tmp_path / "a.xlsx")
    assert (read(path, "lag")["lag"][:6] / np.timedelta64(1, "m")).tolist() == [*range(-90, 11, 20)]
    with pytest.raises(kw.KernwiseError, match=r"44276.*count of days"):
        read(path, "day")
    with pytest.warns(kw.KernwiseWarning, match="count of days"):
        kw.fit(path, "y", "date")


@pytest.mark.parametrize("wrap", [pd.DataFrame, lambda t: dd.from_pandas(pd.DataFrame(t), 1)])
def test_options_about_cells_apply_to_a_frame(wrap):
    frame = wrap({"day": ["01/02/2021", "03/02/2021"], "v": ["1,250", "gone"]})
    found = read(frame, "day", "v", date_format="%d/%m/%Y", decimal=",", na_values=["gone"])
    assert found["day"][1] == np.datetime64("2021-02-03")
    np.testing.assert_array_equal(found["v"], [1.25, np.nan])


def test_flags_for_reading_and_negative_places(tmp_path, capsys):
    rows = "".join(f"{x - 20},{-99 if x == 5 else y}\n" for x, y in zip(X, Y, strict=True))
    path, model = written(tmp_path, "1,2\n3,4\n5,6\n" + rows), str(tmp_path / "a.kw")
    flags = "--y y --x x --names x,y --skip-rows 1-3 --na-values -99,-999 --save"
    assert main(["fit", str(path), *flags.split(), model]) == 0
    assert kw.load(model).settings["n"] == 39
    capsys.readouterr()
    assert main(["ask", model, "value", "--at", "-0.1,0.2", "--csv"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).x.tolist() == [-0.1, 0.2]


def test_a_save_spares_a_read_only_file_and_a_pipe(tmp_path):
    fit, kept = kw.fit(sine(), "y", "x"), written(tmp_path, "kept")
    kept.chmod(0o444)
    os.mkfifo(tmp_path / "pipe")
    for name, said in (("table.txt", "read-only"), ("pipe", "not a plain file")):
        with pytest.raises(kw.KernwiseError, match=said):
            fit.save(tmp_path / name)
    assert kept.read_text() == "kept" and (tmp_path / "pipe").is_fifo()


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has files without a name")
def test_a_killed_save_leaves_nothing(tmp_path):
    code = """import os, sys, kernwise as kw
os.fsync = lambda _: os.kill(os.getpid(), 9)
kw.fit({"x": range(9), "y": [1, 3, 2, 5, 4, 6, 9, 7, 8]}, "y", "x").save(sys.argv[1])"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "a.kw"], capture_output=True)
    assert done.returncode == -signal.SIGKILL
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("grouped", [False, True])
def test_plots_find_a_font_for_chinese_names(grouped):
    if not _family_with("温"):
        pytest.skip("no installed font has Chinese")
    table = {"温度": X, "収量": Y, "組": np.where(X % 2, "甲", "乙")}
    term = kw.smooth("温度", by="組") if grouped else "温度"
    at = {"温度": 3, "組": ["甲", "乙"]} if grouped else [3, 9]
    fit, figure = kw.fit(table, "収量", term), Figure()
    axes = figure.subplots(1, 2)
    fit.plot(axes[0]), fit.value(at).plot(axes[1])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        figure.savefig(io.BytesIO())
