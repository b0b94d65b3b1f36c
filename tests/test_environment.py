"""Threads, forks, read-only folders, memory caps, and the caller's own state."""

import itertools
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pytest
from samples import AT, SHARED, bags, hill, long, needs_shared, sine
from threadpoolctl import threadpool_info, threadpool_limits

import kernwise as kw
from kernwise._runtime import threads


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def tiled_fit():
    return (
        kw.fit(hill(9000), "y", ["a", "b"], length_scale=0.5, penalty=1e-4, rank=200)
        .average_slope("a")
        .high
    )


def test_a_small_fit_loads_neither_numba_nor_scikit_learn():
    code = """import sys, numpy as np, kernwise as kw
x = np.arange(200.0)
fit = kw.fit({"x": x, "y": np.sin(x / 30) + np.cos(x**2)}, "y", "x")
fit.slope(fit.grid()), fit.integral((3, 90)), fit.argmax()
print(*{"numba", "sklearn", "matplotlib", "pandas"} & set(sys.modules))"""
    assert python(code) == []


def test_nowhere_to_cache_compiled_code():
    code = """import numba.core.caching as caching, numpy as np, kernwise as kw
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
from kernwise._native.cells import piecewise_cubic
value = piecewise_cubic(np.array([0.5]), 0.0, 1.0, np.ones((1, 4)))
print(type(piecewise_cubic._cache).__name__, *value)"""
    assert python(code) == ["NullCache", "1.875"]


def test_limits_refuse_promptly_under_a_memory_cap(tmp_path):
    packed = pyarrow.compress(b"0,1\n" * 2**22, "zstd", asbytes=True)
    (bomb := tmp_path / "t.csv.zst").write_bytes(packed * 1000)  # which unpacks to 17 GB
    code = """import os
import resource, numpy as np, kernwise as kw
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
x = np.random.default_rng(0).uniform(size=30_000)
table = {"x": x, "y": x, "id": np.arange(30_000).astype(str)}
wide = {f"c{k}": x for k in range(3000)}
small = kw.fit({"x": x[:50], "y": x[50:100]}, "y", "x", kernel="gaussian")
for work in (
    lambda: kw.fit(table, "y", "x", solver="dense"), lambda: kw.fit(table, "y", "x", rank=20_000),
    lambda: kw.fit(table, "y", "x", linear="id"), lambda: kw.fit(table | wide, "y", list(wide)),
    lambda: kw.fit(table | wide, "y", "x", linear=list(wide)), lambda: small.derivative(0.5, 1000),
    lambda: small.value(x).cov(), lambda: small.value(x).test(), lambda: small.grid(10**10),
    lambda: kw.fit(os.environ["BOMB"], "y", "x"),
):
    try: work()
    except kw.KernwiseError: print("refused")"""
    assert python(code, OPENBLAS_NUM_THREADS="1", BOMB=str(bomb)) == ["refused"] * 10


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_thread_counts_and_forks_change_nothing():
    with threadpool_limits(1):
        assert threads.thread_count() == 1
        wanted = tiled_fit()
    with threadpool_limits(2):
        before = threadpool_info()
        np.testing.assert_allclose(tiled_fit(), wanted, rtol=1e-7)
        assert threadpool_info() == before
        with multiprocessing.get_context("fork").Pool(1) as pool:
            np.testing.assert_allclose(pool.apply_async(tiled_fit).get(100), wanted, rtol=1e-7)


def blas_limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_has_threads_only_for_large_steps():
    @threads.serial_blas
    def work():
        with threads.threaded_blas(1e6):
            small = blas_limits()
        with threads.threaded_blas(1e12):
            large = blas_limits()
        return small, large, blas_limits(), threads.thread_count()

    with threadpool_limits(2):
        if threads.thread_count() < 2:
            pytest.skip("needs two CPUs")
        assert work() == ({1}, {2}, {1}, 2)
    with threadpool_limits(1):
        assert work() == ({1}, {1}, {1}, 1)


def test_blas_limits_come_back_after_errors_and_overlapping_fits():
    with threadpool_limits(2):
        before = blas_limits()
        with pytest.raises(kw.KernwiseError):
            kw.fit(sine(), "y", "absent")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: kw.fit(sine(), "y", "x").argmax(), range(8)))
        assert blas_limits() == before


@pytest.mark.parametrize("solver", ["dense", "state-space", "grid"])
def test_several_threads_ask_one_fit(solver):
    fit, places = kw.fit(sine(), "y", "x", solver=solver), np.linspace(0.1, 0.9, 60)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda at: fit.slope(at).high[0], places))
    np.testing.assert_allclose(found, fit.slope(places).high)


def test_the_callers_arrays_and_random_state_are_left_alone():
    table, points = sine() | {"w": np.ones(120)}, long(*bags())
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    for values in (*table.values(), *points.values()):
        values.flags.writeable = False
    fit = kw.fit(table, "y", "x", weights="w", loss="welsch")
    before = fit.prediction(AT).interval(simultaneous=True).high
    kw.fit_bags(points, "y", ["a", "b"], "bag").prediction(points)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    for values in table.values():  # nor does the fit keep a view of them
        values.flags.writeable = True
        values[:] = 0
    np.testing.assert_array_equal(fit.prediction(AT).interval(simultaneous=True).high, before)


def test_progress_goes_to_standard_error_when_asked(monkeypatch, capsys):
    monkeypatch.setattr("time.monotonic", itertools.count(0.0, 10.0).__next__)
    for wanted in (None, True):
        kw.fit(
            hill(5000), "y", ["a", "b"], length_scale=0.5, penalty=1e-3, rank=20, progress=wanted
        )
        out, err = capsys.readouterr()
        assert (out, "Summing rows" in err) == ("", bool(wanted))


def test_an_interrupt_stops_the_remaining_work():
    done = []

    def work(item):
        done.append(item)
        if item == 3:
            raise KeyboardInterrupt

    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        list(threads.in_order(work, range(1000), "work"))
    assert len(done) < 20


def test_a_damaged_compile_cache_is_rebuilt_and_compiling_is_announced(tmp_path):
    code = """import sys, numpy as np
from kernwise._native.cells import piecewise_cubic
sys.stderr = sys.stdout
print(*piecewise_cubic(np.array([0.5]), 0.0, 1.0, np.ones((1, 4))))"""
    for damaged in (None, "*.nbc", "*.nbi"):
        for path in tmp_path.rglob(damaged) if damaged else ():
            path.write_bytes(path.read_bytes()[:40])
        said = python(code, NUMBA_CACHE_DIR=str(tmp_path))
        assert "compiling" in said and said[-1] == "1.875"
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1.875"]


@needs_shared
def test_small_real_tables_compile_nothing():
    code = f"""import json, sys, pathlib, kernwise as kw
folder, count = pathlib.Path({str(SHARED / "models")!r}), 0
for name, own in json.loads((folder / "reference.json").read_text()).items():
    table = folder / f"{{name}}.csv"
    if len(table.read_text().splitlines()) < 1000:
        count += eval(own["fit"]).settings["n"] > 0
print(count, "numba" in sys.modules)"""
    assert python(code) == ["8", "False"]


def test_a_long_fit_with_many_levels_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("time.monotonic", itertools.count(0.0, 10.0).__next__)
    table = sine() | {"level": (np.arange(120) % 40).astype(str)}
    kw.fit(table, "y", "x", linear="level", progress=True)
    assert "Solving" in capsys.readouterr().err


def test_a_loop_that_is_abandoned_leaves_no_limit_behind():
    with threadpool_limits(2):
        before = blas_limits()
        results = threads.in_order(abs, range(100), "work")
        assert threads.serial_blas(next)(results) == 0
        assert blas_limits() == before
