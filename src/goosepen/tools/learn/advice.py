"""What the user should hear beside a learned policy: what it leaves out, and how sure it is."""

from collections.abc import Iterator

from goosepen.tools.learn.notebook import Notebook
from goosepen.tools.learn.proposal import Proposal

MAX_LISTED = 20


def messages(notebook: Notebook, proposal: Proposal, status: int) -> Iterator[list[str]]:
    """Each is a list of lines."""
    if listing := notebook.denials.listing():
        yield ["left out of the policy: the command tried to", *listing]
    if wanted := [str(grant) for grant in notebook.wanted]:
        more = [f"and {len(wanted) - MAX_LISTED} more"] if len(wanted) > MAX_LISTED else []
        first = "left out for lack of your consent; to give it, run learn again with:"
        yield [first, *wanted[:MAX_LISTED], *more]
    yield from ([note] for note in proposal.notes)
    if proposal.new:
        first = "the policy names what the command made and learn threw away; first run:"
        yield [first, *(grant.preparation for grant in proposal.new)]
    for gap in notebook.denials.gaps:
        yield [f"the policy may be incomplete, since the trace is: {gap}"]
    if notebook.cut_short:
        yield ["the policy allows more than this run had; run learn with it to see what comes next"]
    elif status:
        yield [f"the command ended with status {status}; the policy covers only what it got to"]


def widens(proposal: Proposal) -> bool:
    options = proposal.options
    lists = (options.read, options.write, options.sockets, options.hosts, options.env)
    return any((*lists, options.secrets, options.publish))
