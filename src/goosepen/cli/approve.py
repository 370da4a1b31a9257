"""`goosepen approve`: apply the changes that are held, and approve what a project brings."""

import os
import shutil
from collections.abc import Iterator

from goosepen.base import projects
from goosepen.base.errors import Refused, reason
from goosepen.base.inheritance import current_folder
from goosepen.base.paths import child, within
from goosepen.cli import flags, output
from goosepen.cli.ext import joining, shared
from goosepen.cli.parser import Parser
from goosepen.helpers.goose import brought
from goosepen.helpers.goose.brought import Item
from goosepen.helpers.guard.review import Proposal, Review
from goosepen.plan.agents import profiles, project
from goosepen.plan.extensions import team
from goosepen.policy import approvals, settings
from goosepen.policy.sources import PROJECT_FILE, Sources, ceiling, gather

HELP = """\
usage: goosepen approve [--project FOLDER] [--yes | --show | --discard] [PATH]...
       goosepen approve [--project FOLDER] --revoke

A pen's change that could run a program outside the pen is held. This shows each such change, and
asks whether to apply it. With a PATH, it deals only with what is held there.

A project's .goosepen.toml can take rights away by itself. It adds any only once you have approved
it, and any change to the file ends the approval. This shows what it asks for, then asks you.

The same goes for a project's plugins, hooks and recipes that make an agent start programs. A PATH
may name one of them, or a Goose recipe in any other place.

It also goes for the extensions in a project's .goosepen/extensions. Each one that you approve is
installed as the project's goosepen.lock has it, and audited.

{flags}

examples:
  goosepen approve
  goosepen approve --discard .git/hooks
  goosepen approve --project ~/work/site --revoke"""

_MODES = ("--yes", "--show", "--discard", "--revoke")


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_policy_flag("--project FOLDER", "the project (default: the one you are in)")
    parser.add_switch("--yes", "apply and approve without asking")
    parser.add_switch("--show", "only show what is held, and what the project has an agent run")
    parser.add_switch("--discard", "throw away what is held")
    parser.add_switch("--revoke", "take back every approval in the project")
    parser.add_switch("--no-audit", "do not audit the code of the project's extensions")
    args = parser.read(arguments)
    mode = next((each for each in reversed(_MODES) if getattr(args, each[2:])), None)
    if args.show and mode != "--show":
        raise Refused(f"--show changes nothing, so it does not go with {mode}")
    folder = current_folder()
    places = shared.here(flags.options(args.policy))
    sources = places.sources
    path = child(sources.project, PROJECT_FILE)
    if mode == "--revoke":
        was = approvals.revoke(sources.folders, path)
        output.line(f"{path} is no longer approved" if was else f"{path} was not approved")
        for other in approvals.below(sources.folders, sources.project):
            if os.path.basename(other) != PROJECT_FILE and approvals.revoke(sources.folders, other):
                output.line(f"{other} is no longer approved")
        joining.forget(places)
        return 0
    wanted = [os.path.normpath(os.path.join(folder, operand)) for operand in args.operands]
    state = projects.find(sources.folders.own_state, sources.project)
    review = Review(state, sources.project) if state else None
    held = [
        proposal
        for proposal in (review.proposals() if review else ())
        if not wanted or any(within(proposal.held.path, each) for each in wanted)
    ]
    settled = [_deal_with(review, proposal, mode) for proposal in held if review]
    paths = [proposal.held.path for proposal in held]
    items = (
        [] if mode == "--discard" else _brought(sources, wanted, paths)
    )  # now with what was applied
    carried = [] if mode == "--discard" else team.members(sources)
    members = [m for m in carried if not wanted or any(within(m.path, each) for each in wanted)]
    found = bool(held or items or members)
    if wanted and not found:
        raise Refused(f"nothing is held at {wanted[0]}; name another project with --project")
    settled += [_approve_item(sources, item, mode) for item in items]
    settled += [
        joining.approve(member, places, mode, audits=not args.no_audit) for member in members
    ]
    if wanted or mode in ("--show", "--discard"):
        if not found:
            output.line("nothing is held")
        return 0 if all(settled) else 1
    found |= joining.forget(places, but=carried)
    if held:  # the settings may be among them
        sources = gather(flags.options(args.policy), os.environ, folder)
    if sources.project_file is None and not found:
        raise Refused(f"nothing is held, and there is no {path} to approve")
    approved = _approve_settings(sources, quietly=found, asking=mode != "--yes")
    return 0 if approved and all(settled) else 1


def _brought(sources: Sources, wanted: list[str], held: list[str]) -> list[Item]:
    """The project's plugins and recipes that need approval, or else those at the `wanted` paths."""
    folders = [
        sources.project,
        *([sources.folder] if within(sources.folder, sources.project) else []),
    ]
    found = {item.path: item for folder in dict.fromkeys(folders) for item in brought.find(folder)}
    found |= {part.path: part for part in _for_other_agents(sources, every=bool(wanted))}
    if wanted:
        found = {path: found[path] for path in found if any(within(path, each) for each in wanted)}
        files = (each for each in wanted if each.endswith((*brought.RECIPE_ENDINGS, ".yml")))
        others = (each for each in files if each not in held and each not in found)
        named = (brought.recipe(each) for each in others if os.path.isfile(each))
        found |= {item.path: item for item in named}
    return [item for item in found.values() if item.programs or item.problem]


def _for_other_agents(sources: Sources, *, every: bool) -> Iterator[Item]:
    """Unless `every`, only for installed agents, and not what gets a pen of its own."""
    for name in profiles.names(sources.folders):
        try:
            profile = profiles.load(name, sources.folders)
        except Refused:
            continue  # `goosepen agent` says why
        if every or shutil.which(os.path.expanduser(profile.command[0])):
            parts = project.find(profile, sources)
            yield from (part for part in parts if every or not part.only_servers)


def _approve_item(sources: Sources, item: Item, mode: str | None) -> bool:
    for text in item.description():
        output.line(text)
    if item.problem:
        return mode == "--show"
    is_approved = approvals.is_approved(sources.folders, item.path, item.content)
    if not is_approved and (mode == "--yes" or (not mode and output.agrees("Approve?", "approve"))):
        approvals.approve(sources.folders, item.path, item.content)
        is_approved = True
    output.line("approved" if is_approved else "not approved")
    return is_approved or mode == "--show"


def _deal_with(review: Review, proposal: Proposal, mode: str | None) -> bool:
    """Returns False if the user left it held."""
    held = proposal.held
    output.line(f"{held.path} ({held.origin}) is held: {held.why}")
    if mode != "--discard":
        for text in proposal.difference():
            output.line(f"  {text}".expandtabs(4))
        for earlier in proposal.earlier:
            output.line(f"  an earlier held version is in {earlier.content_path}")
    if mode == "--show":
        return True
    answer = {"--yes": "y", "--discard": "d"}.get(mode or "")
    answer = answer or output.answer("Apply it? [y/N/d=discard]", "approve")
    try:
        if answer in ("y", "yes"):
            review.apply(proposal)
            output.line("applied")
        elif answer in ("d", "discard"):
            review.discard(proposal)
            output.line("discarded")
        else:
            output.line("still held")
            return False
    except OSError as error:
        raise Refused(f"cannot change {held.path}: {reason(error)}") from None
    return True


def _approve_settings(sources: Sources, *, quietly: bool, asking: bool) -> bool:
    file = sources.project_file
    if file is None or (quietly and (file.approved or not file.widenings)):
        return True
    if not file.widenings:
        output.line(f"{file.path} only takes rights away, so it needs no approval")
        return True
    output.line(f"{file.path} asks that every pen in this project may:")
    output.table([[widening] for widening in file.widenings])
    if limit := ceiling():
        asked = settings.parse(file.content, file.path).replace(method=None, flows=None)
        forbidden = [" ".join(each) for each in limit.forbidden(asked, sources, sources.project)]
        for right in forbidden:
            output.line(f"it will not get {right}, since {limit.forbids}")
        if len(forbidden) >= len(file.widenings) and not file.approved:
            return False
    if not file.approved and asking and not output.agrees("Approve?", "approve"):
        output.line("not approved")
        return False
    approvals.approve(sources.folders, file.path, file.content)
    output.line("approved")
    return True
