"""Compressed and labelled files, folders of parts, and periods give the plain table's rows."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from samples import sine

import kernwise as kw

ROWS = pd.DataFrame(sine(60)).round(4)
TEXT = ROWS.to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(data, **options):
    return kw.fit(data, "y", [], **({"linear": "x"} | options))


def assert_same(data, rows=ROWS, read=None, **options):
    found, expected = (line(own, read=how, **options) for own, how in ((data, read), (rows, None)))
    assert found.settings["n"] == expected.settings["n"]
    assert_allclose(found.coefficients().estimate, expected.coefficients().estimate)


def write_parts(folder, parts):
    for name, rows in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(folder / name)


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, lzma.compress, lambda b: pa.compress(b, "zstd", asbytes=True)],
)
@pytest.mark.parametrize("content", [TEXT, ROWS.to_parquet()], ids=["text", "parquet"])
def test_compression_is_told_from_the_content(pack, content, tmp_path):
    (path := tmp_path / "table").write_bytes(pack(content))
    assert_same(path)
    path.write_bytes(pack(content)[:-40])
    with pytest.raises(kw.KernwiseError, match="Cannot unpack"):
        line(path)


def test_a_zip_must_hold_one_table():
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("data/t.csv", TEXT)
        archive.writestr("__MACOSX/data/._t.csv", b"")
    assert_same("t.zip")
    with zipfile.ZipFile("t.zip", "a") as archive:
        archive.writestr("other.csv", TEXT)
    with pytest.raises(kw.KernwiseError, match="holds 2 files"):
        line("t.zip")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "t.zst").write_bytes(pa.compress(bytes(2**24), "zstd", asbytes=True) * 70)
    with pytest.raises(kw.KernwiseError, match="limit of 1,073,741,824"):
        line(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-le", "cp1251", "shift_jis"])
def test_any_encoding_may_be_named(encoding):
    ROWS.to_csv("t.csv", index=False, encoding=encoding)
    assert_same("t.csv", read={"encoding": encoding})


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_value_labels_are_levels_in_the_order_of_their_codes(kind):
    rows = ROWS.assign(arm=[1, 2, 3] * 20)
    labels = {"arm": {1: "placebo", 2: "low", 3: "high"}}
    getattr(pyreadstat, f"write_{kind}")(rows, f"t.{kind}", variable_value_labels=labels)
    arms = pd.Categorical(rows.arm.map(labels["arm"]), labels["arm"].values())
    assert_same(f"t.{kind}", rows.assign(arm=arms), linear=["x", "arm"])


def test_declared_codes_are_missing_and_sas_files_are_read():
    pyreadstat.write_sav(
        ROWS.assign(y=ROWS.y.mask(ROWS.index < 5, 9)), "t.sav", missing_ranges={"y": [9]}
    )
    assert_same("t.sav", ROWS[5:])
    pyreadstat.write_xport(ROWS, "t.xpt")
    assert_same("t.xpt")


@pytest.mark.parametrize("path", ["{}", "{}/**/*.parquet"])
def test_a_writers_scraps_are_no_data(path, tmp_path):
    names = ["0.parquet", "_1.parquet", ".2.parquet", "_temporary/0/0.parquet"]
    write_parts(folder := tmp_path / "_out", dict.fromkeys(names, ROWS))
    assert_same(path.format(folder))


def test_the_null_partition_is_missing_and_one_named_na_is_not(tmp_path):
    sites = {"EU": ROWS[:20], "NA": ROWS[20:40], "__HIVE_DEFAULT_PARTITION__": ROWS[40:]}
    write_parts(tmp_path, {f"site={site}/0.parquet": rows for site, rows in sites.items()})
    assert_same(tmp_path, ROWS[:40].assign(site=np.repeat(["EU", "NA"], 20)), linear=["x", "site"])


@pytest.mark.parametrize("copies", [1, 2000])
def test_a_column_may_be_empty_in_one_part(copies, tmp_path):
    rows = pd.DataFrame(sine(120 * copies)).assign(site=["a", "b"] * 60 * copies)
    write_parts(tmp_path, {"0.parquet": ROWS.assign(site=None), "1.parquet": rows})
    assert_same(tmp_path, rows, linear=["x", "site"])


def test_parts_must_agree_on_having_a_time_zone(tmp_path):
    times = pd.date_range("2024-01-01", periods=60, freq="h")
    parts = {
        "0.parquet": ROWS.assign(x=times),
        "1.parquet": ROWS.assign(x=times.tz_localize("UTC")),
    }
    write_parts(tmp_path, parts)
    with pytest.raises(kw.KernwiseError, match="with and without a time zone"):
        line(tmp_path)


@pytest.mark.parametrize("kind", ["list", "pandas", "polars", "parquet"])
def test_long_identifiers_stay_apart_beside_an_empty_cell(kind):
    columns = ROWS.to_dict("list") | {"id": [None, *(2**60 + k % 6 for k in range(59))]}
    pl.DataFrame(columns).write_parquet("t.parquet")
    frame = ROWS.assign(id=pd.array(columns["id"], "Int64"))
    data = {"list": columns, "pandas": frame, "polars": pl.DataFrame(columns)}.get(
        kind, "t.parquet"
    )
    assert line(data, cluster="id").settings["clusters"] == 6


def test_old_parquet_times_keep_their_century():
    rows = ROWS.assign(
        x=np.datetime64("1500-01-01", "us") + np.arange(60) * np.timedelta64(3000, "D")
    )
    table = pa.Table.from_pandas(rows)
    pyarrow.parquet.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True)
    assert_same("t.parquet", rows)


@pytest.mark.parametrize(
    ("step", "spelling"),
    [
        ("Q", "%YQ%q"),
        ("Q", "%Y-q%q"),
        ("Q", "Q%q %Y"),
        ("M", "%YM%m"),
        ("W", "%G-W%V"),
        ("W", "%G W%V"),
    ],
)
def test_a_period_counts_as_its_start(step, spelling):
    periods = pd.period_range("2010-01-04", periods=60, freq=step)
    cells = (periods.start_time if step == "W" else periods).strftime(spelling)
    ROWS.assign(x=cells).to_csv("t.csv", index=False)
    found, expected = (
        kw.fit(own, "y", "x") for own in ("t.csv", ROWS.assign(x=periods.start_time))
    )
    assert_allclose(found.value("2010-08-01").estimate, expected.value("2010-08-01").estimate)


def test_a_dash_is_missing_and_is_quoted():
    ROWS.assign(y=ROWS.y.astype(str).mask(ROWS.index < 5, "-")).to_csv("t.csv", index=False)
    with pytest.warns(kw.KernwiseWarning, match="'-' at line 2.*means zero"):
        assert_same("t.csv", ROWS[5:])


def test_stacked_blocks_are_refused_and_a_very_hidden_sheet_is_passed_over():
    book = openpyxl.Workbook()
    block = [list(ROWS), *ROWS.to_numpy().tolist()]
    for sheet in (book.active, book.create_sheet("macro")):
        for cells in block:
            sheet.append(cells)
    sheet.sheet_state = "veryHidden"
    book.save("t.xlsx")
    assert_same("t.xlsx")
    for cells in ([None], ["Second trial"], *block):
        book.active.append(cells)
    book.save("t.xlsx")
    with pytest.raises(kw.KernwiseError, match="second table"):
        line("t.xlsx")


def test_a_lazy_frames_other_columns_are_not_computed():
    lazy = pl.DataFrame(ROWS.to_dict("list") | {"note": ["a"] * 60}).lazy()
    assert_same(lazy.with_columns(pl.col("note").cast(pl.Int64)))


@pytest.mark.parametrize(
    ("encoding", "name", "levels"),
    [
        ("cp1251", "доза", ["север", "юг"]),
        ("cp1251", "рост, см", ["a", "b"]),
        ("cp932", "温度", ["東京", "大阪"]),
        ("cp932", "収量", ["a", "b"]),
        ("cp1252", "µg/l", ["a", "b"]),
        ("cp1252", "m²", ["Genève", "São Paulo"]),
        ("cp1252", "Größe", ["Köln", "Zürich"]),
        ("utf-8", "°C", ["é", "Ж"]),
    ],
)
def test_the_encoding_is_told(encoding, name, levels):
    rows = ROWS.rename(columns={"x": name}).assign(site=levels * 30)
    rows.to_csv("t.csv", index=False, sep=";", encoding=encoding)
    found = line("t.csv", linear=[name, "site"]).coefficients().to_dict()
    assert found == line(rows, linear=[name, "site"]).coefficients().to_dict()


@pytest.mark.parametrize("row", [3, 59])
@pytest.mark.parametrize("cell", ["a" * 300_000, "a,\n" * 100_000])
def test_a_very_long_cell_in_another_column_is_no_matter(row, cell):
    ROWS.assign(note=np.where(ROWS.index == row, cell, "")).to_csv("t.csv", index=False)
    assert_same("t.csv")


@pytest.mark.parametrize("padding", [0, 25_000], ids=["one run", "several"])
def test_long_texts_keep_their_rows_and_line_numbers(padding, tmp_path):
    rows = pd.DataFrame(sine(400)).round(4).assign(note="a" * padding)
    rows.loc[[250, 300], "note"] = 'two\n"lines"'
    rows.loc[320, "y"] = np.nan
    lines = rows.to_csv(index=False).split("\n")
    lines[350:350] = ["", ",,", lines[350].rpartition(",")[0]]
    del lines[353]
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    assert_same(path, rows)
    lines[380] = "0.5,oops,"
    path.write_text("\n".join(lines))
    with pytest.raises(kw.KernwiseError, match="'oops' at line 381"):
        line(path)
    path.write_text("\n".join([*lines[:380], "", lines[0], *lines[381:]]))
    with pytest.raises(kw.KernwiseError, match=r"Line 382 .* second table"):
        line(path)
    lines[380] = '0.5,1,"open'
    path.write_text("\n".join(lines))
    with pytest.raises(kw.KernwiseError, match=r"starts at line 381.*unclosed quote"):
        line(path)
