"""Our own parsers, on mangled input: a result or a clear error, and never a traceback."""

import copy
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import bags, long, sine

import kernwise as kw
from kernwise._cli.arguments import ReadFlags
from kernwise._cli.term_flags import term_from
from kernwise._io.sources import open_source
from kernwise._io.table import Request
from kernwise._persist.archive import read_archive, write_archive

QUICK = settings(max_examples=300, derandomize=True, deadline=None, database=None)
WORDS = [
    *("x", "y", "by=", "period=", "breaks=", "nu=", "pool=", "shape=", "warp=", "length_scale="),
    *("name=", "year", "log", "no", "2", "-1", "1e999", "nan", "2020-01-01", "9" * 30),
    *",,,:=\"' \n\0",
]
CELLS = [
    *(
        "a",
        "b",
        "#",
        "1",
        "2.5",
        "-200",
        "1,5",
        "3*",
        "***",
        "note",
        "-0:30",
        "2020-01-31",
        "44269",
    ),
    *("1/2/03", "2020-01-01T00:00+05:30", "9" * 30, "\xa0", "²", "٣"),
    *(',,,;;   \n\n\n\n\t"'),
]
OPTIONS = [
    {},
    {"names": ["a", "b"]},
    {"names": ["a", "b"], "header_row": 2},
    {"na_values": [-200, "note"], "decimal": ","},
    {"date_format": "%M:%S"},
    {"skip_rows": "2-3"},
]


@QUICK
@given(st.lists(st.sampled_from(WORDS), max_size=9).map("".join))
def test_the_text_of_a_term(text):
    try:
        assert term_from(text, ReadFlags()).columns
    except kw.KernwiseError as error:
        assert str(error).endswith((".", "?"))


@QUICK
@given(
    st.sampled_from(["a,b\n", "# a b\n", "a;b\n", ""]),
    st.lists(st.sampled_from(CELLS), max_size=16).map("".join),
    st.sampled_from(OPTIONS),
)
def test_a_file_of_text(tmp_path_factory, header, body, options):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.txt").write_text(header + body, "utf-8")
    with suppress(kw.KernwiseError):
        columns = open_source(path, Request(("a", "b"), either=("b",)), options).whole().columns
        assert len(columns["a"]) == len(columns["b"]) <= body.count("\n") + 1


def leaves(tree, path=()):
    if not isinstance(tree, dict | list):
        return []
    items = tree.items() if isinstance(tree, dict) else enumerate(tree[:2])
    return [own for key, branch in items for own in [(*path, key), *leaves(branch, (*path, key))]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: kw.fit(sine(), "y", "x"),
        lambda: kw.fit(sine(), "y", kw.smooth("x", breaks=[0.5])),
        lambda: kw.fit_bags(long(*bags(12, 6)), "y", ["a", "b"], "bag"),
    ],
    ids=["curve", "sum", "bags"],
)
def test_a_model_file(make, tmp_path):
    (fit := make()).save(path := tmp_path / "model.kw")
    whole, archive, rng = path.read_bytes(), read_archive(path), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=40):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        with suppress(kw.KernwiseError):  # some bytes of a zip, such as its dates, mean nothing
            assert kw.load(path).settings == fit.settings
    places, refused = leaves(archive.model), 0
    for k in rng.permutation(len(places))[:50]:
        manifest = branch = copy.deepcopy(archive.model)
        for key in places[k][:-1]:
            branch = branch[key]
        branch[places[k][-1]] = [None, "text", [], {}, -1][k % 5]
        write_archive(path, archive._replace(model=manifest))
        try:
            kw.load(path)
        except kw.KernwiseError:
            refused += 1
    assert refused > 5
