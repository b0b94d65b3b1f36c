import numpy as np
import pytest

from kernwise._fitting.kernels.surface_search import likelihood_pieces
from kernwise._io.rows import Block
from kernwise._kernels.stationary import Stationary
from kernwise._solvers.dependence import Dependence


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
@pytest.mark.parametrize("ratio", [0.0, 0.7])
def test_the_likelihoods_gradient_matches_differences(eager, nu, ratio):
    rng = np.random.default_rng(0)
    x, weight = rng.uniform(size=(45, 2)).round(1), rng.uniform(0.5, 2, 45)
    block = Block(x, np.ones((1, 45)), rng.normal(size=45), weight, np.arange(45) % 5, 5)

    def pieces(at):
        kernel = Stationary(nu, np.exp(at[:2]), eager)
        return likelihood_pieces(block, kernel, np.exp(at[2]), Dependence(ratio=ratio))

    at = np.log([0.3, 0.8, 0.2])
    differences = [(pieces(at + h) - pieces(at - h))[:, 0] / 2e-3 for h in 1e-3 * np.eye(3)]
    np.testing.assert_allclose(pieces(at)[:, 1:].T, differences, rtol=1e-3, atol=1e-3)
