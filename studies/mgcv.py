"""mgcv's answers on the studies' draws, kept in studies/.cache because R takes minutes."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from curves import CURVES, GRID, SPAN, draw

HERE = Path(__file__).parent


def run_script(script, numbers, *arguments, keep=True):
    """Send doubles to an R script and return those that it writes. Timings are not to be kept."""
    content = np.concatenate(numbers).astype(float).tobytes()
    key = hashlib.sha256(content + (HERE / script).read_bytes() + repr(arguments).encode())
    cached = HERE / ".cache" / f"{key.hexdigest()[:24]}.npy"
    if not (keep and cached.exists()):
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "in"), Path(folder, "out")
            source.write_bytes(content)
            command = ["Rscript", HERE / script, source, target, *map(str, arguments)]
            subprocess.run(command, check=True)
            cached.parent.mkdir(exist_ok=True)
            np.save(cached, np.fromfile(target))
    return np.load(cached)


def curve_answers(name, loud, n, replicates, basis="cr"):
    """Estimates and errors (values, slopes, then the integral) and the interval for the peak."""
    tables = [draw(name, loud, n, i) for i in range(replicates)]
    numbers = [[len(GRID)], GRID, *(table[c] for table in tables for c in "xy")]
    flat = run_script("mgcv_curves.R", numbers, n, replicates, CURVES[name].knots, *SPAN, basis)
    size = 2 * len(GRID) + 1
    return np.split(flat.reshape(replicates, -1), [size, 2 * size], axis=1)
