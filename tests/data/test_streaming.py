"""Long tables from files and from Dask give the answers of the same rows in memory."""

import os
import pickle
import signal
import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from distributed import Client, LocalCluster
from samples import AT, assert_agree
from sklearn.base import clone

import kernwise as kw

N = 208_000  # past the length at which a source is streamed
BAGS = {"inner": "gaussian", "inner_scale": 1.0, "outer": "linear", "rank": 16}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, z, group = rng.uniform(size=N), rng.normal(size=N), rng.integers(60, size=N)
    y = np.sin(6 * x) + z / 2 + (1 + x) * rng.normal(size=N) + np.cos(group) / 5
    y[::1000] = np.nan
    kind = np.where(np.arange(N) > 0.9 * N, "late", "early")  # a level that most parts lack
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "z": z,
            "group": group,
            "kind": kind,
            "a": z + group / 60,
            "label": np.sin(group / 20),
        }
    )


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for k, start in enumerate(range(0, N, 70_000)):
        frame[start : start + 70_000].to_parquet(folder / f"{k}.parquet")
    return folder


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {"linear": ["z", "kind"]},
        {"cluster": "group"},
        {"loss": "welsch"},
        {"penalty": 1e-6},
        {"solver": "nystrom", "rank": 30, "tune": "reml"},
    ],
)
def test_parquet_parts_and_their_model_file(frame, folder, options, tmp_path):
    streamed, held = (kw.fit(data, "y", "x", **options) for data in (folder / "*.parquet", frame))
    np.testing.assert_allclose(streamed.residuals, held.residuals, atol=1e-4)
    streamed.save(tmp_path / "model")
    for fit in (streamed, kw.load(tmp_path / "model")):
        assert_agree(fit.slope(AT), held.slope(AT))
        assert_agree(fit.average_slope(), held.average_slope(), widths=0.05)
        assert fit.argmax().low["x"] == pytest.approx(held.argmax().low["x"], abs=1e-4)
        assert len(fit.outliers()["row"]) == pytest.approx(len(held.outliers()["row"]), abs=1)


def test_csv_parts_are_parsed_once(frame, tmp_path):
    wide = frame[["x", "y"]].assign(remark="a" * 200)  # past the size of text that is kept whole
    for k in range(2):
        half = wide[k * N // 2 : (k + 1) * N // 2]
        pyarrow.csv.write_csv(pyarrow.table(half), tmp_path / f"{k}.csv")
    streamed, held = (
        kw.fit(data, "y", "x", noise="constant") for data in (tmp_path / "*.csv", frame)
    )
    (tmp_path / "1.csv").write_text("x,y\n0.5,1\n")
    assert_agree(streamed.value(AT), held.value(AT))
    assert_agree(streamed.average(), held.average())


def test_parquet_that_changes_under_a_fit_is_noticed(frame, tmp_path):
    frame[["x", "y"]].to_parquet(path := tmp_path / "rows.parquet")
    streamed = kw.fit(path, "y", "x", noise="constant")
    frame[["x", "y"]][1000:].to_parquet(path)
    with pytest.raises(kw.KernwiseError, match="unchanged"):
        streamed.average()


def test_dask_with_clusters_and_bags_across_partitions(frame, folder, client):
    parts = dd.from_pandas(frame, npartitions=5)
    held, new = kw.fit(frame, "y", "x", cluster="group"), frame[:300]
    for data, where in ((folder / "*.parquet", client), (parts, None)):
        assert_agree(
            kw.fit(data, "y", "x", cluster="group", client=where).value(AT), held.value(AT)
        )
    spread, local = (
        kw.fit_bags(parts, "label", "a", "group", client=client, **BAGS),
        kw.fit_bags(frame, "label", "a", "group", **BAGS),
    )
    assert_agree(spread.value(new), local.value(new))


def test_a_worker_killed_mid_fit(frame, folder, client):
    victim, killed = next(iter(client.run(os.getpid).values())), threading.Event()

    class Fatal:
        """A client whose worker dies once some tasks have been sent."""

        sent, nthreads = 0, client.nthreads

        def compute(self, task):
            self.sent += 1
            if self.sent == 11:
                os.kill(victim, signal.SIGKILL)
                killed.set()
            return client.compute(task)

    fit = kw.fit(folder / "*.parquet", "y", "x", client=Fatal())
    assert killed.is_set()
    assert_agree(fit.value(AT), kw.fit(frame, "y", "x").value(AT))


SUMS = {
    "terms": {"x": [kw.smooth("x", by="kind"), kw.smooth("z", period=2)], "noise": "constant"},
    "binary": {"y": "event", "x": ["x", "z"], "additive": True, "family": "binomial"},
    "counts in groups": {"y": "count", "x": "x", "random": "group", "family": "poisson"},
}


@pytest.fixture(scope="module")
def outcomes(frame, tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("outcomes")
    count = rng.poisson(np.exp(np.sin(6 * frame.x) + np.cos(frame.group) / 3))
    frame = frame.assign(event=1 * (frame.y > 0.5), count=count)
    for k, start in enumerate(range(0, N, 70_000)):
        frame[start : start + 70_000].to_parquet(folder / f"{k}.parquet")
    return frame, folder


@pytest.mark.parametrize("name", SUMS)
def test_sums_stream_from_files_and_on_a_cluster(name, outcomes, client, tmp_path):
    (frame, folder), options = outcomes, {"y": "y"} | SUMS[name]
    held = kw.fit(frame, **options)
    streamed = kw.fit(folder, client=client if name == "binary" else None, **options)
    streamed.save(tmp_path / "sum.kw")
    with pytest.raises(kw.KernwiseError, match="every training row"):
        kw.load(tmp_path / "sum.kw").residuals  # noqa: B018
    for fit in (streamed, kw.load(tmp_path / "sum.kw")):
        assert_agree(fit.value({"x": AT}, scale="link"), held.value({"x": AT}, scale="link"))
        assert_agree(fit.term("x"), held.term("x"))
    assert_agree(streamed.average(), held.average(), 0.01, 0.02)
    assert streamed.terms()["p_value_bend"][0] < 1e-6


def test_a_dask_frame_is_computed_no_more_often_without_a_client(frame, client, tmp_path):
    def load():
        with open(tmp_path / "calls", "a") as calls:
            calls.write(".")
        return frame

    whole, counts = dask.delayed(load)(), []
    parts = [whole.iloc[k * N // 8 : (k + 1) * N // 8] for k in range(8)]
    for where in (None, client):
        (tmp_path / "calls").write_text("")
        kw.fit(dd.from_delayed(parts, meta=frame[:0]), "y", "x", noise="constant", client=where)
        counts.append(len((tmp_path / "calls").read_text()))
    assert 0 < counts[0] <= counts[1]


def test_an_estimator_with_a_client_is_cloned_and_pickled(frame, client):
    model, known = kw.KernelRegressor(client=client, noise="constant"), frame.dropna()
    assert clone(model).client is model.client is client
    again = pickle.loads(pickle.dumps(model.fit(known[["x"]], known.y)))
    assert again.client is None
    np.testing.assert_allclose(again.predict(known[["x"]][:5]), model.predict(known[["x"]][:5]))
