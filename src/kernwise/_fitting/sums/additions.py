"""Terms that join a sum as far as the evidence is for them."""

from scipy.special import expit

from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.proposals import Proposal, proposals
from kernwise._fitting.sums.state import Doubt, State
from kernwise._fitting.sums.sweeps import Resolved, resolve, sweep
from kernwise._terms.prior import Effort
from kernwise._terms.table import DRAWS

_HOPELESS = 4.0  # log odds against a draft, which a full weighing seldom makes up
_TRIALS = 4  # for each of the user's terms, in one round


def _log_evidence(state: State, terms: list[int]) -> float:
    """With some terms' settings summed over, and the others' at their best."""
    if len(state.tuned) == 1:
        return state.weights[terms[0]].total
    state = state.moved()
    gains = sum(weigh(state, k, Effort.AGAIN).total - state.evidence() for k in terms)
    return gains + state.evidence()


def _drafted(state: State, proposal: Proposal) -> State:
    """With the term, and a few shapes weighed for its rival."""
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


def _judged(before: Resolved, proposal: Proposal) -> Resolved:
    """If its rival's basis serves both, the average holds the sum with the term and without it."""
    state, k, new = before.fit.state, proposal.rival, len(before.fit.state.terms)
    without, draft = _log_evidence(state, [k]) - proposal.log_prior, _drafted(state, proposal)
    if _log_evidence(draft, [k, new]) < without - _HOPELESS:
        return before
    trial = (after := resolve(draft, Effort.FULL, probing=True, only=[k, new])).fit.state
    absent = round(DRAWS * float(expit(without - _log_evidence(trial, [k, new]))))
    if trial.terms[k].piece.basis.size != state.terms[k].piece.basis.size:
        return after if absent < DRAWS / 2 else before
    if 0 < absent < DRAWS:
        trial.doubts = (*trial.doubts, Doubt(new, k, state.weights[k].draw(absent)))
    return after if absent < DRAWS else before


def with_additions(found: Resolved) -> Resolved:
    """Each proposal is tried once."""
    for _ in range(_TRIALS * len(found.fit.state.model.names)):
        state = found.fit.state
        held = not (found.hidden or found.stuck)  # or else more of the same basis is no help
        fresh = (own for own in proposals(found.fit) if own.name not in state.tried)
        if (proposal := next((own for own in fresh if held or own.afresh), None)) is None:
            break
        state.tried |= {proposal.name}
        found = _judged(found, proposal)
    return found
