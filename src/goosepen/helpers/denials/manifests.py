"""What the tracer saw an extension being refused, with a manifest's keys in place of flags."""

from goosepen.helpers.denials import Denials
from goosepen.helpers.denials.denial import Denial

_KEYS = {
    "--allow-read": "files.read",
    "--allow-write": "files.write",
    "--allow-socket": "network.sockets",
    "--allow-host": "network.hosts",
}
_MOST_SHOWN = 20


def summary(denials: Denials) -> list[str]:
    # What ended a program is usually the last thing that it was refused.
    every = list(dict.fromkeys(map(_worded, denials.refusals)))
    lines = every[-_MOST_SHOWN:]
    if earlier := len(every) - len(lines):
        lines.append(f"and {earlier} earlier refusals")
    first = "its pen refused to:" if lines else "the trace saw nothing refused"
    lines += [f"the trace is incomplete: {gap}" for gap in denials.gaps]
    if not denials.policy.spawn:
        lines.append("attempts to start other programs all fail, and are not traced")
    return [first, *lines]


def _worded(refusal: Denial) -> str:
    grant, what = refusal.grant, f"{refusal.what} {refusal.subject}"
    if grant and grant.flag in _KEYS:
        first = f"run `{grant.preparation}`, and " if grant.preparation else ""
        return f'{what}: {first}add "{grant.value}" to {_KEYS[grant.flag]}'
    if grant and refusal.field == "address":
        return f"{what}: it has no network; name each host in network.hosts"
    if grant:
        return f"{what}: add what it needs there to files.read"
    advice = f"; to grant it is not advised, since {refusal.withheld}" if refusal.withheld else ""
    return f"{what}: {refusal.reason}{advice}"
