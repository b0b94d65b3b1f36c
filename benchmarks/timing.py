"""How a job is timed, in Python and in R."""

import subprocess
import time
from pathlib import Path

import numpy as np

PATIENCE = 2  # seconds of repeats, here and in peers.R, which outlast a busy moment
SHARED = Path(__file__).parents[2] / "shared" / "data"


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


def mgcv(*arguments):
    command = ["Rscript", Path(__file__).with_name("peers.R"), *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command).split()]
