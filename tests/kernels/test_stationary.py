import mpmath
import numpy as np
import oracle
import pytest

from kernwise._io.bags import bag_block
from kernwise._kernels.gram import bag_gram, landmark_sums
from kernwise._kernels.stationary import Stationary

SCALE = np.array([0.7, 1.6])
rng = np.random.default_rng(0)


@pytest.mark.parametrize("nu", [0.1, 0.5, 1, 1.5, 2.5, 3, 3.5, 7.3, 40, np.inf])
def test_values_match_the_bessel_formula(nu):
    a = rng.normal(size=(40, 2)) * np.geomspace(1e-3, 10, 40)[:, None]
    for eager in (False, True):
        found = Stationary(nu, SCALE, eager).matrix(a, a[:31])
        np.testing.assert_allclose(found, oracle.matern(a, a[:31], nu, SCALE), atol=1e-12)


@pytest.mark.parametrize(
    ("nu", "left", "right"),
    [
        (1.5, (1, 0), (0, 0)),
        (2.5, (0, 0), (0, 1)),
        (2.5, (1, 1), (0, 2)),
        (3, (2, 0), (1, 0)),
        (4.2, (3, 1), (0, 1)),
        (np.inf, (0, 1), (0, 0)),
        (np.inf, (2, 2), (1, 3)),
    ],
)
def test_derivatives_match_high_precision_differences(nu, left, right):
    def kernel(*v):
        r = mpmath.hypot((v[0] - v[2]) / SCALE[0], (v[1] - v[3]) / SCALE[1])
        if nu == np.inf:
            return mpmath.exp(-(r**2) / 2)
        z = mpmath.sqrt(2 * nu) * r
        return 2 ** (1 - nu) / mpmath.gamma(nu) * z**nu * mpmath.besselk(nu, z)

    wanted = float(mpmath.diff(kernel, (0.3, -0.2, -0.1, 0.5), left + right))
    for eager in (False, True):
        found = Stationary(nu, SCALE, eager).matrix(
            np.array([[0.3, -0.2]]), np.array([[-0.1, 0.5]]), left, right
        )
        assert found[0, 0] == pytest.approx(wanted, rel=1e-9)


def test_derivatives_at_distance_zero_are_the_spectral_moments():
    kernel, zero = Stationary(5, np.ones(2)), np.zeros((1, 2))
    assert kernel.matrix(zero, zero, (1, 0), (1, 0))[0, 0] == pytest.approx(1.25)
    assert kernel.matrix(zero, zero, (4, 0), (4, 0))[0, 0] == pytest.approx(105 * 5**4 / 24)
    assert kernel.matrix(zero, zero, (2, 1), (0, 0))[0, 0] == 0


@pytest.mark.parametrize(("nu", "points"), [(np.inf, 60), (np.inf, 2500), (0.5, 2500), (1.5, 2500)])
def test_sums_over_bags_match_the_full_matrix(nu, points):
    x, weight = rng.normal(size=(points, 2)), rng.uniform(size=points)
    codes = rng.choice([0, 1, 3, 4, 5], points, p=[0.02, 0.08, 0.6, 0.1, 0.2])  # bag 2 is empty
    members, kernel = (codes == np.arange(6)[:, None]) * weight, Stationary(nu, SCALE)
    block, full = bag_block(x, weight, codes, 6), kernel.paired(x[:, None], x[None])
    np.testing.assert_allclose(bag_gram(kernel, block), members @ full @ members.T, rtol=1e-11)
    np.testing.assert_allclose(
        bag_gram(kernel, block, block), members @ full @ members.T, rtol=1e-11
    )
    np.testing.assert_allclose(
        landmark_sums(kernel, block, x[:501]), members @ full[:, :501], rtol=1e-11
    )
