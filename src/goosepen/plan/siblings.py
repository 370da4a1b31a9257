"""The pens that an agent's pen may ask for: its shell, and its extensions.

In the agent's pen, a shim stands for each. It sends the monitor one request with its descriptors,
and never a policy.
"""

import os
import sys
from collections.abc import Mapping, Sequence

from goosepen.backends import container
from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import follow
from goosepen.helpers.journal.interface import Report
from goosepen.plan import pens
from goosepen.policy.model import CONTAINERS, COPY, READ, SHOWN, TEMP, WRITE, Policy, Rule, kind_at
from goosepen.policy.plans import PenPlan
from goosepen.policy.rules import named

FOLDER = "/run/goosepen"
_EXTENSION_SHIM, _SHIM_VARIABLE = f"{FOLDER}/extension", "GOOSEPEN_SHIM"
# Then come a name, and the seconds for a first answer. An agent saves this command with its
# sessions, and where a method cannot mount, the shim's path is new for each.
START_EXTENSION = ("/bin/sh", "-c", f'. "${_SHIM_VARIABLE}"', "sh")
# An agent saves long output for its shell to read. Where the shell could plant a link, that would
# let it write the agent's own files.
AGENT_TMP = f"{FOLDER}/tmp"
HANDED = f"{FOLDER}/files"  # copies of what extensions have handed to the agent
# An agent has `sh -c` run its hooks, and also the checks of a recipe, which the model can write.
# Those go to the shell's pen.
_SH_FOLDER = f"{FOLDER}/path"
_SH = f"""#!/bin/sh
[ "$1" = -c ] && [ -z "$PLUGIN_ROOT" ] && exec {FOLDER}/bin/%s "$@"
exec /bin/sh "$@"
"""
# It would look for that `sh` on the PATH that its shell reports, where a pen may have put one.
_PATH_QUERY = """[ "$*" = '-l -i -c echo $PATH' ] && echo "$PATH" && exit"""
HOOK, EXTENSION = "goosepen-hook", "goosepen-extension"  # on the PATH of a launched agent
_ORIGIN = "the way to the sibling pens"


def descriptors(command: Sequence[str]) -> tuple[int, int]:
    """Where an agent finds the monitor and the checkpoints. Any shell can name these."""
    free = [fd for fd in range(9, 2, -1) if fd not in pens.pipes_named_in(command)]
    if len(free) < 2:
        raise Refused("the command names too many of the descriptors 3 to 9; goosepen needs two")
    return free[1], free[0]


def shell_shim(shell: str) -> str:
    """Named as the shell is, since an agent may go by that."""
    return f"{FOLDER}/bin/{os.path.basename(shell)}"


def shell_pen(policy: Policy, shell: str, tmp: str) -> PenPlan:
    """`shell` is the program for its commands, and `tmp` holds the session's temporary folders."""
    policy = _with(policy, tmp, READ, {"shell.py": _script("shell.py")})
    command = (_python(), "-IS", f"{FOLDER}/shell.py", shell)
    return pens.pen(policy, Report("shell", command=command, renewable=True))


def for_agent(policy: Policy, shell: str, tmp: str, requests: int) -> Policy:
    """`policy` with the shims in it."""
    start = f"exec {quoted(_python_in(policy))} -IS {FOLDER}/shim.py {requests}"
    variables = {"TMPDIR": AGENT_TMP, _SHIM_VARIABLE: _EXTENSION_SHIM}
    variables["PATH"] = f"{_SH_FOLDER}:{policy.environment.get('PATH', os.defpath)}"
    shims = {
        "shim.py": _script("shim.py"),
        shell_shim(shell): os.fsencode(f'#!/bin/sh\n{_PATH_QUERY}\n{start} shell "$@"\n'),
        _EXTENSION_SHIM: os.fsencode(f'#!/bin/sh\n{start} extension "$@"\n'),
        f"{_SH_FOLDER}/sh": os.fsencode(_SH % quoted(os.path.basename(shell))),
    }
    return _with(policy.replace(environment={**policy.environment, **variables}), tmp, WRITE, shims)


def for_launched(policy: Policy, tmp: str, settings: bytes) -> tuple[Policy, tuple[str, ...]]:
    """For an agent that passes no descriptor on: `policy` with the shims, and its launcher."""
    launcher = (_python_in(policy), "-IS", f"{FOLDER}/agent.py")
    start = f"exec {' '.join(map(quoted, launcher))}"
    shims = {name: _script(name) for name in ("shim.py", "agent.py")}
    shims["agent.json"] = settings
    for name in ("sh", "bash", "zsh", HOOK, EXTENSION):
        shims[f"bin/{name}"] = os.fsencode(f'#!/bin/sh\n{start} {name} "$@"\n')
    for name, text in (
        ("bash_env", "$BASH_EXECUTION_STRING"),
        (".zshenv", "$ZSH_EXECUTION_STRING"),
    ):
        shims[name] = os.fsencode(f'[ -z "{text}" ] || {start} bash -c "{text}"\n')
    variables = {**policy.environment}
    variables["PATH"] = f"{FOLDER}/bin:{variables['PATH']}"
    return _with(policy.replace(environment=variables), tmp, WRITE, shims), launcher


def _with(policy: Policy, tmp: str, access: str, scripts: Mapping[str, bytes]) -> Policy:
    """Add the scripts, their Python, the shared /tmp, and `access` to the agent's own."""
    rules = [
        Rule(COPY, os.path.join(FOLDER, name), _ORIGIN, content=content)
        for name, content in scripts.items()
    ]
    for path in (_python(), f"{sys.base_prefix}/{sys.platlibdir}"):
        if kind_at((rule := named(READ, path, _ORIGIN)).path, policy.rules) not in SHOWN:
            rules.append(rule)
    rules.append(Rule(access, AGENT_TMP, _ORIGIN, source=f"{tmp}/agent"))
    rules.append(Rule(READ, HANDED, _ORIGIN, source=f"{tmp}/files"))
    shared = policy.rules.get(follow("/tmp")[0])
    if shared and shared.kind == TEMP:
        rules.append(shared.replace(source=f"{tmp}/shared"))
    return policy.with_rules(rules)


def _python_in(policy: Policy) -> str:
    return container.PYTHON if policy.method in CONTAINERS else _python()


def _python() -> str:
    return follow(sys.executable)[0]


def _script(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), "inside", name), "rb") as file:
        return file.read()
