"""One job in one process. `python jobs.py NAME ARGUMENTS` prints seconds, error and memory."""

import importlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from timing import SHARED, fastest, mgcv, rmse

import kernwise as kw

sys.path.insert(0, str(Path(__file__).parents[1] / "studies"))
from sum_tasks import narrow, uniform_inputs

AT = np.linspace(0.005, 0.995, 200)
DIAMONDS = SHARED / "points" / "diamonds.csv"


def line(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return {"x": x, "y": np.sin(6 * x) + 0.3 * rng.normal(size=n)}


def cloud(n, inputs, seed=0):
    """Friedman's function of the first five inputs: the inputs, noisy y, and f."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(n, inputs))
    f = (
        10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        + 20 * (x[:, 2] - 0.5) ** 2
        + 10 * x[:, 3]
        + 5 * x[:, 4]
    )
    return x, f + rng.normal(size=n), f


def whole_job(data, **options):
    fit = kw.fit(data, "y", "x", **options)
    values, slopes = fit.value(AT), fit.slope(AT)
    return values.estimate, values.low, slopes.low


def ours_line(n, options):
    """With the RMSE over several tables, since that of one is mostly luck."""
    table = line(n)
    seconds, _ = fastest(lambda: whole_job(table, **options), 3)
    values = [whole_job(line(n, seed), **options)[0] for seed in range(draws_of(n))]
    return seconds, rmse(np.array(values), np.sin(6 * AT))


def draws_of(n):
    return 10 if n <= 100_000 else 2


def their_line(n, method):
    with tempfile.NamedTemporaryFile() as file:
        np.array([list(line(n, seed).values()) for seed in range(draws_of(n))]).tofile(file.name)
        return mgcv(method, file.name, n, draws_of(n))


def additive(n, family, seed=0):
    """Four uniform inputs, of which one is idle and one has a narrow peak. Also the predictor."""
    rng = np.random.default_rng(seed)
    table = uniform_inputs(rng, n)
    f = narrow(table) * (0.7 if family == "binomial" else 1)
    y = 1.0 * (rng.logistic(size=n) < f) if family == "binomial" else rng.normal(f, 1.5)
    return table | {"y": y}, f


def additive_job(data, family, client=None):
    new, truth = additive(200, family, 1000)
    fit = kw.fit(data, "y", list("abcd"), additive=True, family=family, client=client)
    values = fit.value(new, scale="link")
    return rmse(values.estimate, truth), values.low


def ours_additive(n, family):
    table = additive(n, family)[0]
    seconds, (error, _) = fastest(lambda: additive_job(table, family), 3)
    return seconds, error


def their_additive(n, family):
    (table, _), (new, truth) = additive(n, family), additive(200, family, 1000)
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([*table.values(), *(new | {"y": truth}).values()]).tofile(file.name)
        return mgcv(family, file.name, n)


def crossed():
    import pandas as pd

    rng, n = np.random.default_rng(0), 60_000
    a, b, x = rng.integers(3000, size=n), rng.integers(1000, size=n), rng.uniform(size=n)
    f = x + rng.normal(0, 0.7, 3000)[a] + rng.normal(0, 0.4, 1000)[b]
    return pd.DataFrame({"a": a, "b": b, "x": x, "f": f, "y": rng.normal(f)})


def ours_crossed():
    table = crossed()
    seconds, fit = fastest(
        lambda: kw.fit(table, "y", "x", random=["a", "b"]),
        warm=lambda: ours_first_fit(20_000, True),
    )
    return seconds, rmse(table.y - fit.residuals, table.f)


def their_crossed():
    with tempfile.NamedTemporaryFile() as file:
        crossed().to_csv(file.name, index=False)
        return mgcv("crossed", file.name)


def ours_first_fit(n, summed):
    """One run, so that it shows any compiling."""
    start = time.perf_counter()
    additive_job(additive(n, "gaussian")[0], "gaussian") if summed else whole_job(line(n))
    return time.perf_counter() - start, 0


def ours_stages(n, inputs):
    """Seconds for a fit, its highest point, and its report."""
    rng, names = np.random.default_rng(0), list("abcdef"[:inputs])
    x = rng.uniform(size=(20_000, inputs))
    y = np.exp(-8 * ((x[:, :3] - 0.4) ** 2).sum(axis=1)) + 0.3 * np.sin(4 * x[:, -1])
    table = dict(zip(names, x.T, strict=True)) | {"y": rng.normal(y, 0.1)}
    with tempfile.TemporaryDirectory() as folder:
        warm = {name: values[:1000] for name, values in table.items()}
        kw.fit(warm, "y", names[:2], tune="reml").plot()
        times = [time.perf_counter()]
        fit = kw.fit({name: values[:n] for name, values in table.items()}, "y", names)
        for stage in (fit.argmax, lambda: fit.report(f"{folder}/page.html"), int):
            times.append(time.perf_counter())
            stage()
    return np.diff(times).tolist(), 0


def process_line(n):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    table, kernel = line(n), 1.0 * kernels.Matern(nu=2.5) + kernels.WhiteKernel()
    model = GaussianProcessRegressor(kernel, normalize_y=True)
    seconds, (values, _) = fastest(
        lambda: model.fit(table["x"][:, None], table["y"]).predict(AT[:, None], return_std=True),
        warm=False,
    )
    return seconds, rmse(values, np.sin(6 * AT))


def predicted(model, n, inputs, warm_rows=0, times=1):
    (x, y, _), (new, _, truth) = cloud(n, inputs), cloud(2000, inputs, 1)
    warm = warm_rows and (lambda: model.fit(x[:warm_rows], y[:warm_rows]))
    seconds, values = fastest(lambda: model.fit(x, y).predict(new), times, warm)
    return seconds, rmse(values, truth)


def ours_tuned():
    return predicted(kw.KernelRegressor(), 4000, 5, 1100)


def grid_search():
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    grid = {"alpha": np.geomspace(1e-5, 1, 6), "gamma": [0.1, 0.3, 1, 3]}
    return predicted(GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3), 4000, 5)


def ours_nystrom(n):
    given = {"kernel": "gaussian", "length_scale": 0.7, "penalty": 1e-6, "noise": "constant"}
    return predicted(kw.KernelRegressor(solver="nystrom", rank=1000, **given), n, 8, 3000)


def their_nystrom(n):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    features = Nystroem(gamma=0.5 / 0.7**2, n_components=1000, random_state=0)
    return predicted(make_pipeline(features, Ridge(alpha=1e-6 * n)), n, 8)


def ours_diamonds():
    import pandas as pd

    table = pd.read_csv(DIAMONDS).assign(y=lambda t: np.log(t.price))
    test, train = table[::5], table.drop(table.index[::5])

    inputs, factors = ["carat", "depth", "table"], ["cut", "color", "clarity"]

    def job(rows):
        fit = kw.fit(rows, "y", inputs, additive=True, linear=factors)
        return fit, fit.value(test[:200]).low

    seconds, (fit, _) = fastest(lambda: job(train), warm=lambda: job(train[::8]))
    return seconds, rmse(fit.value(test).estimate, test.y)


def their_diamonds():
    return mgcv("diamonds", DIAMONDS)


def bag_points(bags, features):
    return (
        np.random.default_rng(0).normal(size=(100 * bags, features))
        + np.linspace(0, 1, 100 * bags)[:, None]
    )


def ours_bags(bags, features, rank):
    """The exact Gram matrix or, with a rank, the landmark features."""
    from kernwise._io.bags import bag_block
    from kernwise._kernels.embeddings import LandmarkMap, embed
    from kernwise._kernels.gram import bag_gram
    from kernwise._kernels.stationary import Stationary

    x, kernel = bag_points(bags, features), Stationary(np.inf, np.full(features, features**0.5 / 2))
    block = bag_block(x, np.full(len(x), 0.01), np.arange(len(x)) // 100, bags)
    if not rank:
        seconds, gram = fastest(lambda: bag_gram(kernel, block), 3)
        return seconds, float(gram.mean())
    seconds, (means,) = fastest(
        lambda: embed([LandmarkMap.choose(kernel, x[::97], rank)], block, np.ones(bags)), 2
    )
    return seconds, float((means.mean(axis=0) ** 2).sum())


def their_bags(bags, features, rank):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.metrics.pairwise import rbf_kernel

    x, gamma = bag_points(bags, features), 2 / features

    def gram():
        blocks = np.split(x, bags // 20)
        return (
            sum(
                (1 + (i != j))
                * rbf_kernel(a, b, gamma).reshape(20, 100, 20, 100).mean(axis=(1, 3)).sum()
                for i, a in enumerate(blocks)
                for j, b in enumerate(blocks[: i + 1])
            )
            / bags**2
        )

    def landmarks():
        model = Nystroem(gamma=gamma, n_components=rank, random_state=0).fit(x)
        blocks = (rbf_kernel(part, model.components_, gamma) for part in np.split(x, bags // 20))
        means = np.vstack([block.reshape(-1, 100, rank).mean(axis=1) for block in blocks])
        means = means @ model.normalization_.T  # once a bag, and not once a point
        return float((means.mean(axis=0) ** 2).sum())

    return fastest(landmarks if rank else gram, 1 if rank else 2, warm=False)


def waves(table):
    return np.sin(4 * table["a"]) * np.cos(3 * table["b"]) + table["c"] ** 2


def write_parts(folder, files):
    import pandas as pd

    for k in range(files):
        table = additive(400_000, "binomial", k)[0]
        table["height"] = np.random.default_rng([1, k]).normal(waves(table), 0.3)
        pd.DataFrame(table).to_parquet(f"{folder}/{k:03}.parquet", compression=None)
    return 0, 0


def from_parquet(pattern):
    additive_job(additive(100_000, "binomial")[0], "binomial")
    start = time.perf_counter()
    error, _ = additive_job(pattern, "binomial")
    return time.perf_counter() - start, error


def on_dask(pattern):
    """The same fit on two workers. The memory reported is the client's."""
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        folder = Path(pattern).parent
        additive_job(str(folder / "09[89].parquet"), "binomial", client=client)
        start = time.perf_counter()
        error, _ = additive_job(pattern, "binomial", client=client)
        return time.perf_counter() - start, error


def write_csv(path, millions):
    import pyarrow.csv

    tables = (pyarrow.table(additive(1_000_000, "gaussian", k)[0]) for k in range(millions))
    with pyarrow.csv.CSVWriter(path, (first := next(tables)).schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write(table)
    return 0, 0


def from_csv(path, summed, by_pyarrow):
    """The file as it is, or else PyArrow's table of it."""
    import pyarrow.csv

    def job(data):
        data = pyarrow.csv.read_csv(data) if by_pyarrow and data is path else data
        return additive_job(data, "gaussian")[0] if summed else kw.fit(data, "y", "c") and 0

    pyarrow.set_cpu_count(1)
    return fastest(lambda: job(path), warm=lambda: job(additive(100_000, "gaussian")[0]))


def surface_from_parquet(pattern):
    kw.fit(additive(6000, "gaussian")[0], "y", list("abc"))
    new, start = additive(200, "binomial", 1000)[0], time.perf_counter()
    values = kw.fit(pattern, "height", list("abc")).value({name: new[name] for name in "abc"})
    return time.perf_counter() - start, rmse(values.estimate, waves(new))


def importing(statement):
    return fastest(lambda: subprocess.run([sys.executable, "-c", statement], check=True), 5)[0], 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    module, _, name = sys.argv[1].rpartition(".")
    job = getattr(importlib.import_module(module or __name__), name)
    seconds, error = job(*json.loads(sys.argv[2]))
    status = dict(entry.split(":") for entry in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([seconds, error, int(status["VmHWM"].split()[0]) / 1e6]))
