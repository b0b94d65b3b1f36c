"""Terms that join a sum as far as the evidence is for them."""

from scipy.special import expit

from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.proposals import Proposal, proposals
from kernwise._fitting.sums.state import Doubt, State
from kernwise._fitting.sums.sweeps import Resolved, resolve, sweep
from kernwise._terms.prior import Effort
from kernwise._terms.table import DRAWS

_TRIALS = 4  # for each of the user's terms, in one round


def _log_evidence(state: State, terms: list[int]) -> float:
    """With some terms' settings summed over, and the others' at their best."""
    state = state.moved()
    return (
        sum(weigh(state, k, Effort.AGAIN).total - state.evidence() for k in terms)
        + state.evidence()
    )


def _with(state: State, proposal: Proposal) -> Resolved:
    """Its rival starts afresh, since its basis and its kernel were fitted to what it now lacks."""
    k, terms = proposal.rival, [*state.terms, proposal.term]
    terms[k] = terms[k].on(terms[k].piece.basis.coarsest)
    trial = state.rebound(state.solver.rows, terms, state.solver.dependence)
    trial.settings = [*state.settings, proposal.term.prior.start]
    trial.settings[k], trial.exhausted = terms[k].prior.start, state.exhausted - {k}
    trial.weights.pop(k)
    trial.resolved.pop(k, None)
    sweep(trial, Effort.DRAFT, [k, len(terms) - 1])
    return resolve(trial, Effort.FULL, probing=True, only=[len(terms) - 1, k])


def _judged(before: Resolved, proposal: Proposal) -> Resolved:
    """If its rival's basis serves both, the average holds the sum with the term and without it."""
    state, k, new = before.fit.state, proposal.rival, len(before.fit.state.terms)
    trial = (after := _with(state, proposal)).fit.state
    gain = _log_evidence(trial, [k, new]) - _log_evidence(state, [k])
    absent = round(DRAWS * float(expit(-gain - proposal.log_prior)))
    if trial.terms[k].piece.basis.size != state.terms[k].piece.basis.size:
        return after if absent < DRAWS / 2 else before
    if 0 < absent < DRAWS:
        trial.doubts = (*trial.doubts, Doubt(new, k, state.weights[k].draw(absent)))
    return after if absent < DRAWS else before


def with_additions(found: Resolved) -> Resolved:
    """Each proposal is tried once."""
    for _ in range(_TRIALS * len(found.fit.state.model.names)):
        state = found.fit.state
        proposal = next((own for own in proposals(found.fit) if own.name not in state.tried), None)
        if proposal is None:
            break
        state.tried |= {proposal.name}
        found = _judged(found, proposal)
    return found
