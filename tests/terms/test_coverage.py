"""Short runs of the studies of terms, families and crossings."""

import family_tasks
import numpy as np
import pytest
import questions
import sum_tasks
from common import covers

TASKS = sum_tasks.TASKS | family_tasks.TASKS


@pytest.mark.parametrize(
    ("name", "tables"),
    [
        ("Difference: a bump", 8),
        ("Season: a wave", 10),
        ("Monotone: level, then rising", 8),
        ("Negative binomial as Poisson: 3 to 150", 12),
        ("8 events in 400 rows: a hump", 10),
        ("New gamma amounts", 6),
    ],
)
def test_intervals_cover_and_are_no_wider_than_their_errors_need(name, tables):
    found = [TASKS[name](np.random.default_rng(seed)) for seed in range(tables)]
    assert np.mean([covers(*pair) for pair in found]) > 0.88
    assert np.mean([((own.estimate - truth) / own.std_error) ** 2 for own, truth in found]) > 0.25


def test_crossing_sets_cover():
    found = [questions.CROSSINGS["Double"](np.random.default_rng(seed)) for seed in range(20)]
    assert np.mean([own.contains(truths) for own, truths in found]) > 0.85
