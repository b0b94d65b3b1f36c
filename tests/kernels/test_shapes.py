"""A kernel with waves, against the sines written out."""

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern

from kernwise._kernels.shapes import FREQUENCIES, Waves, WithShapes
from kernwise._kernels.stationary import Stationary


@pytest.mark.parametrize("rows", [7, 16_000])
def test_waves_follow_their_heights_and_points_that_change_in_place(rows):
    rng, scales = np.random.default_rng(0), np.array([0.3, 0.8])
    a, b = rng.uniform(-0.5, 0.5, (rows, 2)), rng.uniform(-0.5, 0.5, (5, 2))
    for heights in rng.uniform(size=(2, 1, len(FREQUENCIES))):
        kernel = WithShapes(Stationary(2.5, scales), Waves((1,), heights), 0.4)
        for _ in range(2):
            a *= -1
            left, right = (heights * np.sin(FREQUENCIES * (x[:, 1:] + 1)) for x in (a, b))
            wanted = Matern(scales, nu=2.5)(a, b) + 0.4 * left @ right.T
            np.testing.assert_allclose(kernel.matrix(a, b), wanted, atol=1e-12)
            np.testing.assert_allclose(kernel.paired(a[:5], b), wanted.diagonal(), atol=1e-12)
