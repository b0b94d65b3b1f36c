"""Terms that join a sum as far as the evidence is for them."""

from scipy.special import expit

from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.proposals import Proposal, proposals
from kernwise._fitting.sums.resolution import BestFit
from kernwise._fitting.sums.state import Doubt, State
from kernwise._fitting.sums.sweeps import Resolved, resolve, sweep
from kernwise._terms.prior import Effort
from kernwise._terms.table import DRAWS

_DOUBTED = 0.75  # a term is left out if over this share of the average would omit it
_SHOWN = 1.0  # the least log Bayes factor; with less, only the search has singled a term out
_NOISE = 0.15  # degrees of freedom per row, beyond which an added term is taken for noise
_HOPELESS = 3.0  # log odds against a draft, which a full weighing seldom makes up
_TRIALS = 4  # proposals tried in one round, for each of the user's terms


def _log_evidence(state: State, terms: list[int]) -> float:
    """Return the log evidence, summed over the settings of ``terms`` with the rest at best."""
    if len(state.tuned) == 1:
        return state.weights[terms[0]].total
    state = state.moved()
    gains = sum(weigh(state, k, Effort.AGAIN).total - state.evidence() for k in terms)
    return gains + state.evidence()


def _drafted(state: State, proposal: Proposal) -> State:
    """Return a state with the proposed term added, and it and its rival weighed roughly."""
    k, terms = proposal.rival, [*state.terms, proposal.term]
    if proposal.afresh:
        terms[k] = terms[k].on(terms[k].piece.basis.coarsest)
    trial = state.rebound(state.solver.rows, terms, state.solver.dependence)
    trial.settings, trial.added = [*state.settings, proposal.term.prior.start], state.added + 1
    if not proposal.afresh:
        sweep(trial, Effort.AGAIN, [len(terms) - 1, k])
        return trial
    del trial.weights[k]
    trial.resolved.pop(k, None)
    trial.exhausted -= {k}
    return resolve(trial, Effort.DRAFT, probing=False, only=[k, len(terms) - 1]).fit.state


def _is_noise(draft: State) -> bool:
    """Return whether the last term uses enough degrees of freedom to be dependent noise."""
    most = min(draft.terms[-1].piece.size / 2, _NOISE * draft.solver.rows.n)
    return bool(BestFit.of(draft).edf[-1] > most)


def _judged(before: Resolved, proposal: Proposal) -> Resolved:
    """Accept or refuse a proposal by its posterior odds, and return the resulting fit.

    Unless the odds are long, the average holds settings both with the term and without it.
    """
    state, k, new = before.fit.state, proposal.rival, len(before.fit.state.terms)
    without, draft = _log_evidence(state, [k]) - proposal.log_prior, _drafted(state, proposal)
    if _log_evidence(draft, [k, new]) < without - _HOPELESS or _is_noise(draft):
        return before
    probing = draft.terms[k].piece.size < state.terms[k].piece.size  # to regain the detail it had
    trial = (after := resolve(draft, Effort.FULL, probing, only=[k, new])).fit.state
    odds = _log_evidence(trial, [k, new]) - without
    absent = round(DRAWS * float(expit(-odds)))
    if not 0 < absent <= _DOUBTED * DRAWS or odds < proposal.log_prior + _SHOWN:
        return before if absent else after
    if trial.terms[k].piece.size < state.terms[k].piece.size:
        terms = [*trial.terms[:k], state.terms[k], *trial.terms[k + 1 :]]
        trial = trial.rebound(trial.solver.rows, terms, trial.solver.dependence)
    trial.doubts = (*trial.doubts, Doubt(new, k, state.weights[k].draw(absent)))
    return after._replace(fit=BestFit.of(trial))


def without_doubts(state: State) -> State:
    """Drop the added terms from the first doubtful one on, so other rows can judge them anew."""
    if not state.doubts:
        return state
    count = state.doubts[0].term
    found = state.rearranged(range(count))
    found.added, found.doubts = state.added - (len(state.terms) - count), ()
    return found


def with_additions(found: Resolved) -> Resolved:
    """Try each proposed term once, and keep those that the evidence supports.

    Steps go first, from the clearest, until one is refused.
    """
    pending, refused, tried = None, False, set()
    for _ in range(_TRIALS * len(found.fit.state.model.names)):
        pending = (
            sorted(proposals(found.fit), key=lambda own: -own.clearness)
            if pending is None
            else pending
        )
        held = not (found.hidden or found.stuck)  # if not, more of the same basis is no help
        worthy = (
            own
            for own in pending
            if own.name not in tried and (held or own.afresh) and not (refused and own.clearness)
        )
        if (proposal := next(worthy, None)) is None:
            break
        tried.add(proposal.name)
        if (judged := _judged(found, proposal)) is found:
            refused = True
        else:
            found, pending = judged, None
    return found
