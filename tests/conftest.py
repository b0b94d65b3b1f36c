import gc

import matplotlib
import pytest
from hypothesis import settings
from samples import sine

import kernwise as kw

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # so that no later garbage collection walks the imported libraries


@pytest.fixture(scope="session")
def fit():
    return kw.fit(sine(), "y", "x")
