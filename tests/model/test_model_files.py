"""Run this file as a script to write the saved models of a new format version."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import AT, bags, hill, long, sine

import kernwise as kw
from kernwise._persist.archive import VERSION

SAVED = Path(__file__).parent / "saved"
TABLE = sine(60) | {"g": ["u", "v", "w"] * 20, "id": np.arange(60) % 12, "w": 1 + np.arange(60) % 3}
TABLE["y"] = TABLE["y"] + 2 * TABLE["x"] ** 3 * np.cos(np.arange(60) ** 2)
DATED = TABLE | {"x": np.datetime64("2020-01-01") + np.arange(60) * 2}


def of_bags(**options):
    return kw.fit_bags(long(*bags(15, 6)), "y", ["a", "b"], "bag", **options)


KINDS = {
    "dense": lambda: kw.fit(TABLE, "y", "x", linear="g", weights="w", cluster="id", warp="log"),
    "state-space": lambda: kw.fit(
        DATED, "y", "x", noise="ar1", loss="welsch", solver="state-space"
    ),
    "grid": lambda: kw.fit(TABLE, "y", "x", solver="grid", penalty=1e-3, length_scale=0.5),
    "nystrom": lambda: kw.fit(
        hill(60) | {"id": TABLE["id"]}, "y", ["a", "b"], kernel="gaussian", rank=20, cluster="id"
    ),
    "quantile": lambda: kw.fit(TABLE, "y", "x", quantile=0.7, noise="varying"),
    "sum": lambda: kw.fit(
        DATED | {"z": np.cos(np.arange(60.0))},
        "y",
        [
            kw.smooth("x", breaks="2020-03-01"),
            kw.smooth("x", period="week"),
            kw.smooth("z", shape="increasing"),
        ],
        random={"id": ["w"]},
        tune="reml",
    ),
    "curve": lambda: kw.fit(TABLE, "y", "x", linear="g"),
    "counts": lambda: kw.fit(
        TABLE | {"y": (4 * TABLE["y"] ** 2).round()}, "y", "x", exposure="w", linear="g"
    ),
    "bags-exact": lambda: of_bags(solver="exact", inner="laplace", outer="cauchy", shrink=False),
    "bags-landmarks": lambda: of_bags(inner="gaussian", rank=10, shrink=True, loss="huber"),
    "bags-means": lambda: of_bags(inner="linear", noise="varying"),
}


def answers(fit):
    if isinstance(fit, kw.BagFit):
        new = bags(2, seed=1)[0]
        found = [fit.prediction(long(new)), fit.influence({"a": AT, "b": 0}, long(new[:1]))]
    else:
        grid, wrt = fit.grid(4), fit._schema.names[0]
        found = [
            fit.value(grid),
            fit.slope(grid, wrt),
            fit.average(),
            fit.argmax(along=fit._schema.inputs[:2]).value[0].interval(bias="none"),
        ]
        found += [] if "quantile" in fit.settings else [fit.prediction(grid)]
    return np.concatenate(
        [
            *(np.ravel([a.estimate, a.std_error, a.sampling_error]) for a in found),
            fit.residuals,
            fit.outliers()["weight"],
        ]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_save_then_load_changes_nothing(kind, tmp_path):
    fit = KINDS[kind]()
    fit.save(tmp_path / "first")
    kw.load(tmp_path / "first").save(tmp_path / "second")
    loaded = kw.load(tmp_path / "second")
    assert (loaded.settings, str(loaded.summary())) == (fit.settings, str(fit.summary()))
    np.testing.assert_allclose(answers(loaded), answers(fit), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.kw")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_release_still_open(path):
    wanted = json.loads(path.with_suffix(".json").read_text())
    found = answers(model := kw.load(path))
    if path.match("v2/counts.kw"):  # it averaged over g without the exposures, which was wrong
        rows = TABLE | {"y": (4 * TABLE["y"] ** 2).round()}
        rate = np.sum(rows["y"]) / np.sum(rows["w"])
        assert model.average().estimate == pytest.approx(rate, abs=model.average().std_error[0] / 2)
        found, wanted = (own[-60 - len(model.outliers()["row"]) :] for own in (found, wanted))
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_each_kind_has_a_saved_file():
    assert {path.stem for path in SAVED.glob(f"v{VERSION}/*.kw")} == set(KINDS)


def rezipped(change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(SAVED / "v1" / "dense.kw") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in (entries | change(entries)).items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda: rezipped(lambda _: {})[:-300], "damaged"),
        (lambda: b"x,y\n1,2\n", "not a kernwise model"),
        (lambda: rezipped(lambda e: {"rows.y.npy": e["rows.y.npy"][:-1] + b"\x01"}), "checksum"),
        (
            lambda: rezipped(
                lambda e: {
                    "rows.y.npy": e["rows.y.npy"].replace(b"(60,), }      ", b"(60000000,), }")
                }
            ),
            "header",
        ),
        (
            lambda: rezipped(
                lambda e: {"manifest.json": e["manifest.json"].replace(b'"seed": 0', b'"seed": 1')}
            ),
            "altered",
        ),
        (
            lambda: rezipped(
                lambda e: {
                    "manifest.json": e["manifest.json"].replace(b'"version": 1', b'"version": 99')
                }
            ),
            "newer.*Upgrade",
        ),
        (
            lambda: rezipped(lambda _: {"rows.y.npy": bytes(10**8)}, zipfile.ZIP_DEFLATED),
            "too large",
        ),
    ],
)
def test_bad_files_get_a_clear_error(content, said, tmp_path):
    (tmp_path / "bad").write_bytes(content())
    with pytest.raises(kw.KernwiseError, match=said):
        kw.load(tmp_path / "bad")


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(-1200, 9000), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_corrupted_file_opens_unchanged_or_is_refused(tmp_path_factory, edits):
    content, path = (
        bytearray((SAVED / "v1" / "dense.kw").read_bytes()),
        tmp_path_factory.getbasetemp() / "fuzz.kw",
    )
    for place, value in edits:
        content[place % len(content)] = value
    path.write_bytes(content)
    try:
        assert kw.load(path).settings == kw.load(SAVED / "v1" / "dense.kw").settings
    except kw.KernwiseError as error:
        assert "fuzz.kw" in str(error)


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(kw.KernwiseError, match="No space"):
        fit.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


if __name__ == "__main__":
    (folder := SAVED / f"v{VERSION}").mkdir(exist_ok=True)
    for kind, make in KINDS.items():
        if (folder / f"{kind}.kw").exists():  # a saved file is never made again
            continue
        make().save(folder / f"{kind}.kw")
        (folder / f"{kind}.json").write_text(json.dumps(answers(make()).round(9).tolist()))
