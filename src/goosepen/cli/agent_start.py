"""The parts of `goosepen agent` that a session's monitor never runs."""

import os

from goosepen.base.errors import Refused, reason
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import flags, goose_start
from goosepen.plan.agents import confine, profiles
from goosepen.policy.model import OFF
from goosepen.policy.plans import SessionPlan
from goosepen.policy.sources import Sources, gather

USAGE = "usage: goosepen agent NAME [POLICY FLAGS] [-- ARGUMENTS...]"
HELP = f"""\
{USAGE}

Runs an agent with your settings and your login. The agent, its shell and each of its MCP servers
get a pen of their own. NAME is claude, codex, gemini, opencode, or that of a profile in
~/.config/goosepen/agents. The agent's own arguments come after `--`.

{{policy}}

examples:
  goosepen agent claude
  goosepen agent codex --sandbox-profile restrictive-closed -- exec "fix the tests"
  goosepen explain --agent gemini"""


def plan(new: str, arguments: list[str], has_terminal: bool) -> SessionPlan | None:
    """In the planner."""
    has_asked = os.environ.pop(goose_start.ASKED, None)
    if (found := _read(arguments)) is None:
        return None
    profile, words, sources = found

    def can_ask() -> bool:
        return not has_asked and (has_terminal or goose_start.may_be_asked_elsewhere(sources))

    return confine.plan(new, profile, words, sources, can_ask)


def unplanned(arguments: list[str]) -> int:
    if _read(arguments) is None:
        print(HELP.format(policy=flags.policy_help()))
        return 0
    if goose_start.ASKED in os.environ:
        raise Refused("the settings changed just as the agent was starting; start it again")
    return goose_start.first_run("goosepen.cli.agent_start:ask", arguments)


def ask(*arguments: str) -> None:
    """As a program of its own, about what the project brings, and servers with no manifest."""
    from goosepen.cli.ext import first_run
    from goosepen.plan.extensions.places import Places

    try:
        if found := _read(list(arguments)):
            profile, _, sources = found
            parts, terminal = confine.unasked(profile, sources), goose_start.terminal()
            if first_run.ask_about_project(parts, sources, terminal):
                new = confine.newcomers(profile, sources)
                first_run.ask_about(new, Places(sources), terminal)
    except KeyboardInterrupt:
        os._exit(goose_start.INTERRUPTED)
    except (Refused, OSError) as error:
        say(f"cannot ask about the new extensions: {reason(error)}")


def _read(arguments: list[str]) -> tuple[profiles.Profile, list[str], Sources] | None:
    """None if help is wanted."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        line = flags.read(arguments[:end])
    except Refused as error:
        if "--" in arguments:
            raise
        raise Refused(f"{error} (the agent's own arguments go after --)") from None
    if "--help" in line.values:
        return None
    if len(line.operands) != 1:
        raise Refused(f"name one agent, and put its own arguments after --; {USAGE}")
    if (options := flags.options(line.values)).method == OFF:
        raise Refused(
            "`goosepen agent` is always sandboxed; to have no sandbox, leave goosepen out"
        )
    sources = gather(options, os.environ, current_folder())
    return profiles.load(line.operands[0], sources.folders), arguments[end + 1 :], sources
