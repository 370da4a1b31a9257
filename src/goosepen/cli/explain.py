"""`goosepen explain`: the policy that `run` would apply, or its verdict on a path or host."""

import os

from goosepen.backends import choice
from goosepen.backends.interface import Method
from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import quoted, say
from goosepen.cli import flags, output
from goosepen.cli.parser import Parser
from goosepen.helpers.denials import offers
from goosepen.plan import pens
from goosepen.policy import allowed, cautions, grants, values, verdict
from goosepen.policy.model import HIDE, PROTECT, Policy, Rule
from goosepen.policy.resolve import resolve
from goosepen.policy.rules import expand
from goosepen.policy.sources import gather

HELP = """\
usage: goosepen explain [POLICY FLAGS] [--agent NAME] [--plan] [--json] [PATH | HOST[:PORT] | URL]

Shows the policy that `goosepen run` would apply here with the same flags, and where each part
came from. With a path or a host, shows what a pen may do with it, and the flag that would allow
more. A word like example.com is a host unless there is such a file; ./example.com is always a path.

{flags}

examples:
  goosepen explain
  goosepen explain --sandbox-profile restrictive-open ~/notes.txt
  goosepen explain --allow-host '*.example.com' api.example.com:8443"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_argument("--agent", metavar="NAME", help="show that agent's own pen")
    parser.add_switch("--plan", "list the mounts that would make the pen")
    parser.add_switch("--json", "print JSON, which also lists the rules for absent paths")
    parser.add_policy_flags()
    args = parser.read(arguments)
    if len(args.operands) > 1 or (args.operands and args.plan):
        raise Refused("explain takes one path or host, or --plan")
    sources = gather(flags.options(args.policy), os.environ, current_folder())
    if args.agent is None:
        policy = resolve(sources, ())
    else:
        from goosepen.plan.agents import confine, profiles

        policy = confine.explained(profiles.load(args.agent, sources.folders), sources)
    policy = pens.below_ceiling(policy)
    method = choice.choose(policy.method)
    policy, steps = method.plan(policy)
    as_json = args.json
    for note in policy.notes:
        say(note)
    if args.operands and verdict.names_a_host(args.operands[0], sources.folder, policy):
        _show_host(args.operands[0], policy, as_json)
    elif args.operands:
        places = {"start": sources.folder, "home": sources.folders.home, "project": policy.project}
        path = expand(values.path(args.operands[0], "explain"), "explain", **places)
        _show_verdict(verdict.on(path, policy), policy, as_json)
    elif args.plan:
        output.as_json(steps) if as_json else output.table([[step] for step in steps], "")
    elif as_json:
        output.as_json(_as_data(policy, method) | {"lacks": method.lacks(policy)})
    else:
        _show_policy(policy, method)
        absent: list[str] = []
        grants.asked_for(sources, absent)
        if absent:
            output.line()
            output.line("grants in settings that are left out for now")
            output.table([[why] for why in absent])
        if lacks := method.lacks(policy):
            output.line()
            output.line(f"in this {method.name} pen")
            output.table([[difference] for difference in lacks.values()])
    return 0


def _show_verdict(found: verdict.Verdict, policy: Policy, as_json: bool) -> None:
    judge = offers.Offers(policy)
    against = {flag: why for flag in found.allow if (why := judge.why_not(flag, found.path))}
    allow = [flag for flag in found.allow if flag not in against]
    agent = offers.in_place_of(found.path, policy) if found.allow else None
    if as_json:
        instead = str(agent) if agent else None
        output.as_json(vars(found) | {"allow": allow, "not_advised": against, "instead": instead})
        return
    output.line(f"{found.path}: {found.verdict} ({found.detail})")
    rows = [["because", f"{found.rule}: {found.origin}" if found.rule else found.origin]]
    rows += [["to allow", f"{flag} {quoted(found.path)}"] for flag in allow]
    if allow and not os.path.exists(found.path):
        rows.append(["but first", "make it: only what exists can be granted, or a folder to write"])
    for why in dict.fromkeys(against.values()):
        flags_against = " or ".join(flag for flag in against if against[flag] == why)
        rows.append(
            ["refused" if judge.is_final(why) else "not advised", f"{flags_against}, since {why}"]
        )
    if agent:
        rows.append(["instead", f"{agent}, which lends your agent and no key"])
        rows += [["but first", agent.first]] if agent.first else []
    output.table(rows)


def _show_host(target: str, policy: Policy, as_json: bool) -> None:
    is_allowed, reason, flag = verdict.on_host(target, policy)
    if as_json:
        output.as_json({"host": target, "allowed": is_allowed, "reason": reason, "allow": flag})
        return
    output.line(f"{target}: {'allowed' if is_allowed else 'refused'}")
    rows = [["because", reason], *([["to allow", flag]] if flag else [])]
    if flag and (caution := cautions.caution(flag.rpartition(" ")[2])):
        rows.append(["note", caution])
    output.table(rows)


def _settings(policy: Policy, method: Method) -> dict[str, tuple[object, str]]:
    """Each setting's value and origin."""
    found = {"method": method.name, "profile": policy.profile.name, "project": policy.project}
    limits = {name: value for name, value in vars(policy.limits).items() if value is not None}
    settings = {name: (value, policy.origins[name]) for name, value in (found | limits).items()}
    if "pids" not in settings and (most := method.default_pids()):
        settings["pids"] = (most, "the default")
    if policy.ceiling and (policy.any_host or policy.ceiling.hosts == ()):
        network = (
            "the listed hosts only" if policy.ceiling.hosts else "closed",
            policy.ceiling.path,
        )
    elif policy.hosts is None:
        network = ("open" if policy.profile.network else "closed", "the profile")
    elif policy.asks:
        network = ("by question", "--ask")
    elif not (policy.hosts or policy.profile.network):
        network = ("closed", "the profile")
    else:
        network = ("these hosts only" if policy.hosts else "closed", "the list of hosts")
    checkpoint = (policy.checkpoints, policy.origins["checkpoint"])
    return settings | {"network": network, "checkpoint": checkpoint}


def _network(policy: Policy) -> dict[str, list[dict[str, str]]]:
    return {
        "hosts": [{"host": str(rule), "origin": rule.origin} for rule in policy.hosts or ()],
        "secrets": [{"secret": str(rule), "origin": rule.origin} for rule in policy.secrets],
        "published": [{"port": str(port), "origin": port.origin} for port in policy.published],
    }


def _always(policy: Policy) -> list[dict[str, str]]:
    """For this project, and for each extension."""
    return [
        {"flag": flag, "value": value, "for": f"the {owner}"}
        for owner, rights in allowed.read(policy.folders).items()
        if owner == allowed.project(policy.project) or owner.startswith("extension")
        for flag, value in rights
    ]


def _sorted_rules(policy: Policy) -> list[Rule]:
    order = list(verdict.MEANINGS)
    return sorted(policy.rules.values(), key=lambda rule: (order.index(rule.kind), rule.path))


def _as_data(policy: Policy, method: Method) -> dict[str, object]:
    settings = _settings(policy, method)
    return {
        **{name: {"value": value, "origin": origin} for name, (value, origin) in settings.items()},
        **_network(policy),
        "always": _always(policy),
        "managed": policy.ceiling and {"origin": policy.ceiling.path, **policy.ceiling.terms()},
        "paths": [
            {"path": rule.path, "verdict": verdict.MEANINGS[rule.kind], "origin": rule.origin}
            for rule in _sorted_rules(policy)
        ],
        "variables": {"removed": policy.removed, "allowed": dict(policy.allowed)},
    }


def _show_policy(policy: Policy, method: Method) -> None:
    settings = _settings(policy, method)
    if policy.limits.memory:
        settings["memory"] = (values.show_size(policy.limits.memory), settings["memory"][1])
    if policy.limits.timeout:
        settings["timeout"] = (f"{policy.limits.timeout:g} s", settings["timeout"][1])
    settings["checkpoint"] = ("on" if policy.checkpoints else "off", settings["checkpoint"][1])
    output.table([[name, str(value), origin] for name, (value, origin) in settings.items()], "")
    for title, items in _network(policy).items():
        if items:
            output.line()
            output.line(title)
            output.table([list(item.values()) for item in items])
    if ceiling := policy.ceiling:
        output.line()
        output.line(f"{ceiling.name}, which nothing here can lift")
        output.table([[key, ", ".join(said) or "none"] for key, said in ceiling.terms().items()])
    if always := _always(policy):
        output.line()
        output.line("always allowed (take it back with `goosepen allow --revoke`)")
        output.table([[f"{each['flag']} {quoted(each['value'])}", each["for"]] for each in always])
    rules = _sorted_rules(policy)
    absent = {r.path for r in rules if r.kind in (HIDE, PROTECT) and not os.path.lexists(r.path)}
    output.line()
    output.line("paths (the nearest above a file decides; below none, it is hidden)")
    output.table(
        [[verdict.MEANINGS[r.kind], r.path, r.origin] for r in rules if r.path not in absent]
    )
    output.line(f"  and {len(absent)} hidden or protected paths that do not exist now (see --json)")
    output.line()
    output.line("variables")
    rows = [["removed", name, "looks like a secret"] for name in policy.removed]
    rows += [["kept", name, origin] for name, origin in policy.allowed.items()]
    output.table(rows or [["none is removed"]])
