"""Each outcome beside mgcv's family for it, and survival on a million rows."""

import time

from outcome_peers import centred, drawn, our_curve, their_curves
from outcomes import CURVES
from timing import fastest, rmse

BUMP = CURVES["narrow bump"]


def ours(family):
    def job():
        found = our_curve(family, table)
        return found.estimate, found.std_error

    table = drawn(family, BUMP, 10_000, 0)
    seconds, (estimate, _) = fastest(job)
    return seconds, rmse(estimate, centred(BUMP))


def theirs(family):
    estimates, _, seconds = their_curves(family, [drawn(family, BUMP, 10_000, 0)] * 2, fast=True)
    return float(seconds.min()), rmse(estimates[0], centred(BUMP))


def long_survival():
    our_curve("cox.ph", drawn("cox.ph", BUMP, 10_000, 0))
    table, start = drawn("cox.ph", BUMP, 1_000_000, 0), time.perf_counter()
    found = our_curve("cox.ph", table)
    return time.perf_counter() - start, rmse(found.estimate, centred(BUMP))
