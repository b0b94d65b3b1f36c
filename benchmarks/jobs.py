"""One job in one process. `python jobs.py NAME ARGUMENTS` prints seconds, error and memory."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import kernwise as kw

AT = np.linspace(0.005, 0.995, 200)
PATIENCE = 6  # seconds of repeats, here and in bam.R, which outlast a busy moment on the machine
DIAMONDS = Path(__file__).parents[2] / "shared" / "data" / "points" / "diamonds.csv"


def fastest(job, times=1, warm=True):
    """Seconds, and the result. ``warm`` is a job to run first, or True for the job itself."""
    if warm:
        (job if warm is True else warm)()
    seconds = []
    while len(seconds) < times or sum(seconds) < PATIENCE:
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def rmse(a, b):
    return float(np.sqrt(np.mean((a - b) ** 2)))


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


def bam(*arguments):
    command = ["Rscript", Path(__file__).with_name("bam.R"), *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command).split()]


def ours_line(n, options):
    table = line(n)
    seconds, (values, *_) = fastest(lambda: whole_job(table, **options), 3)
    return seconds, rmse(values, np.sin(6 * AT))


def bam_line(n):
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate(list(line(n).values())).tofile(file.name)
        return bam("line", file.name, n)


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
    return predicted(kw.KernelRegressor(), 4000, 5, 1100, times=3)


def grid_search():
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    grid = {"alpha": np.geomspace(1e-6, 10, 20), "gamma": [0.1, 0.3, 1, 3, 10]}
    return predicted(GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3), 4000, 5)


def ours_nystrom(n):
    given = {"kernel": "gaussian", "length_scale": 0.7, "penalty": 1e-6, "noise": "constant"}
    return predicted(kw.KernelRegressor(solver="nystrom", rank=1000, **given), n, 8, 3000, times=3)


def their_nystrom(n):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    features = Nystroem(gamma=0.5 / 0.7**2, n_components=1000, random_state=0)
    return predicted(make_pipeline(features, Ridge(alpha=1e-6 * n)), n, 8, times=3)


def ours_diamonds():
    import pandas as pd

    table = pd.read_csv(DIAMONDS).assign(y=lambda t: np.log(t.price))
    test, train = table[::5], table.drop(table.index[::5])

    def job(rows):
        fit = kw.fit(rows, "y", ["carat", "depth", "table"], linear=["cut", "color", "clarity"])
        return fit, fit.average_slope("carat").low

    seconds, (fit, _) = fastest(lambda: job(train), 3, warm=lambda: job(train[::30]))
    return seconds, rmse(fit.value(test).estimate, test.y)


def bam_diamonds():
    return bam("diamonds", DIAMONDS)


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
    seconds, means = fastest(
        lambda: embed(LandmarkMap.choose(kernel, x[::97], rank), block, np.ones(bags)), 2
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
        means = np.vstack(
            [
                model.transform(part).reshape(-1, 100, rank).mean(axis=1)
                for part in np.split(x, bags // 100)
            ]
        )
        return float((means.mean(axis=0) ** 2).sum())

    return fastest(landmarks if rank else gram, 1 if rank else 2, warm=False)


def write_parts(folder, files):
    import pandas as pd

    for k in range(files):
        pd.DataFrame(line(400_000, k)).to_parquet(f"{folder}/{k:03}.parquet")
    return 0, 0


def from_parquet(pattern):
    seconds, (values, *_) = fastest(lambda: whole_job(pattern), warm=lambda: whole_job(line(5000)))
    return seconds, rmse(values, np.sin(6 * AT))


def importing(statement):
    return fastest(lambda: subprocess.run([sys.executable, "-c", statement], check=True), 5)[0], 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seconds, error = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    status = dict(entry.split(":") for entry in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([seconds, error, int(status["VmHWM"].split()[0]) / 1e6]))
