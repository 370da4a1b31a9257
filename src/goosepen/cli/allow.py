"""`goosepen allow`: give a running session more rights, or every session from now on."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import quoted, say
from goosepen.base.paths import follow, within
from goosepen.cli import flags, output
from goosepen.cli.parser import Parser
from goosepen.helpers.asking import granting
from goosepen.helpers.asking.granting import Reached
from goosepen.helpers.asking.question import ALWAYS, SESSION
from goosepen.helpers.journal import lines, sessions
from goosepen.plan.extensions import shelf
from goosepen.policy import allowed, grants, hosts, presets, stores
from goosepen.policy.model import Options
from goosepen.policy.rules import expand
from goosepen.policy.sources import FLAGS, Layer, Sources, ceiling, gather

HELP = """\
usage: goosepen allow [SESSION] [--extension NAME] RIGHT... [--always]
       goosepen allow [--extension NAME] RIGHT... --revoke
       goosepen allow --list

Gives more rights to a running session: by default, the latest in this project. A host holds at
once. A path, socket or variable holds from the next command of Goose's shell; an extension is
restarted to get it. With --always, later sessions in this project have the rights too.

{flags}

examples:
  goosepen allow --allow-host @npm
  goosepen allow --allow-write ~/reports --always
  goosepen allow --extension fetch --allow-host example.com
  goosepen allow --allow-write ~/reports --revoke"""

_RIGHTS = {
    "--allow-host HOST[:PORT]": "a name, *.suffix, an address, or a preset such as @npm",
    "--allow-read PATH": "let it read PATH",
    "--allow-write PATH": "let it write PATH",
    "--allow-socket PATH": "let it connect to an outside unix socket",
    "--allow-env NAME": "let it see a variable that the session started with",
    "--allow-tool NAME": "let an extension's tool be called with no question",
    "--allow-destination TO": "let the flow guard pass this address, host or name",
}
_CANNOT = {
    allowed.HOST: "it reaches every host already",
    allowed.TOOL: "only an extension has tools; name it with --extension",
}
_UNCHECKED = (
    "its gate cannot check requests there. Start it again with that flag or with --ask, or allow "
    "the whole host, which for a preset is written as in @npm:publish"
)
_STAYS = "a running process cannot be given more files or variables"


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    for usage, what in _RIGHTS.items():
        parser.add_policy_flag(usage, what)
    parser.add_policy_flag("--project FOLDER", "the project (default: the one you are in)")
    parser.add_argument("--extension", metavar="NAME", help="for this extension's pen")
    parser.add_switch(allowed.SPAWN[0], "let that extension start other programs")
    parser.add_switch("--always", "also for later sessions")
    parser.add_switch("--revoke", "take back what is always allowed")
    parser.add_switch("--list", "show what is always allowed")
    args = parser.read(arguments)
    if len(args.operands) > 1:
        raise Refused("allow takes one session, and rights as flags; see `goosepen allow --help`")
    if args.revoke and (args.always or args.operands):
        raise Refused("--revoke is for later sessions; a running one keeps what it has")
    options = flags.options(args.policy)
    sources = gather(Options(FLAGS, project=options.project), os.environ, current_folder())
    _check_outside()
    if args.list:
        return _list(sources)
    if not (rights := list(_rights(args, options, sources))):
        raise Refused("name a right, such as --allow-host example.com; see `goosepen allow --help`")
    if args.revoke:
        return _revoke(rights, args.extension, sources)
    return _allow(rights, options, args, sources)


def _allow(
    rights: list[tuple[str, str]], options: Options, args: argparse.Namespace, sources: Sources
) -> int:
    folders, session = sources.folders, _session(args.operands, args.extension, sources)
    if session is None and not args.always:
        having = f" with the extension {args.extension}" if args.extension else ""
        raise Refused(
            f"no session is running in {sources.project}{having}. Name one from `goosepen ps`, or "
            "add --always for later ones"
        )
    _check(options, sources)
    rules, rights = list(_host_rules(options, sources)), granting.prepared(rights)
    reached, status = Reached(), 0
    if session:
        label = _label(session, args.extension, sources)
        if label is None:
            if args.extension:
                raise Refused(f"the session {session.session} runs no extension {args.extension}")
            label = ""  # an extension that runs alone, and was named as a session
        scope = ALWAYS if args.always else SESSION
        reached = granting.deliver(folders, session.session, label, rights, rules, scope)
        unchecked = _unchecked(rights, sources, session, reached)
        for _, value in unchecked:
            say(f"session {session.session} did not get {quoted(value)} over HTTPS: {_UNCHECKED}")
        told = [right for right in rights if right not in unchecked]
        status = _tell(told, reached, session.session, always=args.always)
        status = 1 if unchecked and not args.always else status
    if args.always:
        project = (session and session.project) or sources.project
        owner = reached.owner or _owner(args.extension, project, sources)
        if owner.startswith("project") and any(flag == allowed.TOOL for flag, _ in rights):
            raise Refused(_CANNOT[allowed.TOOL])
        allowed.add(folders, owner, rights)
        for flag, value in rights:
            output.line(f"always allowed for the {owner}: {flag} {quoted(value)}")
    return status


def _unchecked(
    rights: Sequence[tuple[str, str]], sources: Sources, session: sessions.Session, reached: Reached
) -> list[tuple[str, str]]:
    """Narrow rules for hosts whose TLS the gate cannot end. `plan.gate` decides which it can."""
    began = sessions.policy_of(session)
    if not reached.has_gate or reached.label == "shell" or began.get("asks"):
        return []
    listed = [each["host"] for each in began.get("hosts", ())] if not reached.label else []
    secrets = {text.partition("@")[2] for text in began.get("secrets", ())}
    vouched = []
    for text in listed:
        with suppress(Refused):  # the journal has masked it
            if (rule := hosts.parse(text, "")).is_narrow or text in secrets:
                vouched.append(rule.host)
    return [
        (flag, value)
        for flag, value in rights
        if flag == allowed.HOST
        for rules in [_host_rules(Options(FLAGS, hosts=(value,)), sources)]
        if any(rule.is_narrow and not hosts.can_vouch(vouched, rule.host) for rule in rules)
    ]


def _tell(
    rights: Sequence[tuple[str, str]], reached: Reached, session: str, *, always: bool
) -> int:
    status, is_shell = 0, reached.label == "shell"
    new_pen = "from the shell's next command; what is running, Goose included, stays as it is"
    when = {
        allowed.HOST: reached.has_gate and "at once",
        allowed.DESTINATION: bool(reached.owner) and "at once",
        allowed.TOOL: reached.owner.startswith("extension") and "at once",
    }
    otherwise = reached.renewed and (new_pen if is_shell else "once the extension has restarted")
    for flag, value in rights:
        if holds := when.get(flag, otherwise):
            output.line(f"allowed in session {session}, {holds}: {flag} {quoted(value)}")
        else:
            why = _CANNOT.get(
                flag, f"{_STAYS}. Start it again{'' if always else ' with that flag'}"
            )
            say(f"session {session} did not get {flag} {quoted(value)}: {why}")
            status = status if flag == allowed.HOST or always else 1
    return status


def _rights(
    args: argparse.Namespace, options: Options, sources: Sources
) -> Iterator[tuple[str, str]]:
    places = {"start": sources.folder, "home": sources.folders.home, "project": sources.project}
    for flag, field in allowed.FIELDS.items():
        for text in getattr(options, field) or ():
            if flag == allowed.HOST and not text.startswith("@"):
                yield flag, str(hosts.parse(text, flag))
            elif flag in (allowed.HOST, allowed.ENV) or (flag == allowed.SOCKET and text[0] == "@"):
                yield flag, text
            else:
                named = expand(text, flag, **places)
                path = follow(named)[0]
                if args.revoke and _is_stored((flag, os.path.normpath(named)), sources):
                    path = os.path.normpath(named)  # it may have become a link since
                is_new = flag == allowed.WRITE and not (args.revoke or os.path.lexists(path))
                yield flag, f"{path}/" if is_new else path
    for flag in (allowed.TOOL, allowed.DESTINATION):
        yield from ((flag, name) for name in args.policy.get(flag, ()))
    if args.allow_spawn:
        if not args.extension:
            raise Refused("only an extension can lack that right; name it with --extension")
        yield allowed.SPAWN


def _is_stored(right: tuple[str, str], sources: Sources) -> bool:
    return any(right in rights for rights in allowed.read(sources.folders).values())


def _check(options: Options, sources: Sources) -> None:
    """As a start would, so that nothing is stored that would refuse every later one."""
    if limit := ceiling():
        limit.check(options, sources)
        for text in options.hosts or ():
            if not any(map(limit.part_of, _host_rules(Options(FLAGS, hosts=(text,)), sources))):
                raise limit.refusal(f"{allowed.HOST} {text}")
    layer = Layer(options, sources.folder, sources.project, typed=True)
    for rule in grants.asked_for(sources.replace(layers=(layer,))):
        for own in stores.own_folders(sources.folders):
            if within(rule.path, own.path):
                raise Refused(f"{rule.origin}: no pen may have {rule.path} ({own.origin})")


def _host_rules(options: Options, sources: Sources) -> Iterator[hosts.HostRule]:
    for text in options.hosts or ():
        if text.startswith("@"):
            where = (sources.folders, sources.environment, [sources.project])
            yield from presets.expand(text, allowed.HOST, *where)
        else:
            yield hosts.parse(text, allowed.LIVE_ORIGIN)


def _label(session: sessions.Session, extension: str | None, sources: Sources) -> str | None:
    """Of that extension's pen, or else of the project's. None if the session has no such pen."""
    owner = granting.owner(sources.folders, session.session, "")
    if not extension:
        return None if owner.startswith("extension") else ""
    if allowed.is_of_extension(owner, extension):
        return ""  # as under `ext run`
    label = f"extension {extension}"
    return label if granting.owner(sources.folders, session.session, label) else None


def _session(
    operands: Sequence[str], extension: str | None, sources: Sources
) -> sessions.Session | None:
    folder = lines.folder_of(sources.folders)
    running = [each for each in sessions.listed(folder, only_running=True) if not each.own_work]
    granting.sweep(sources.folders, (each.session for each in running))
    if not operands:
        here = (each for each in running if each.project == sources.project)
        return next((each for each in here if _label(each, extension, sources) is not None), None)
    path = sessions.find(folder, operands[0])
    if session := next((each for each in running if each.path == path), None):
        return session
    raise Refused(f"the session {operands[0]} has ended; leave it out, and add --always")


def _owner(extension: str | None, project: str, sources: Sources) -> str:
    name, _, digest = (extension or "").partition(" ")  # as a refusal names a project's server
    if extension and not (
        shelf.has(extension, sources.folders) or (digest and shelf.is_projects(name))
    ):
        raise Refused(f"{extension!r} is not running and has no manifest; see `goosepen ext add`")
    return allowed.extension(extension) if extension else allowed.project(project)


def _revoke(rights: Sequence[tuple[str, str]], extension: str | None, sources: Sources) -> int:
    def unwanted(owner: str, right: tuple[str, str]) -> bool:
        if extension:
            return right in rights and allowed.is_of_extension(owner, extension)
        return right in rights and owner == allowed.project(sources.project)

    removed = allowed.remove(sources.folders, unwanted)
    for flag, value in rights:
        if (flag, value) in removed:
            output.line(f"taken back, from the next session on: {flag} {quoted(value)}")
        else:
            say(f"{flag} {quoted(value)} was not always allowed here; see `goosepen allow --list`")
    return 0 if set(rights) <= set(removed) else 1


def _list(sources: Sources) -> int:
    owned = allowed.read(sources.folders)
    for owner, rights in sorted(owned.items()):
        output.line(owner)
        output.table([[f"{flag} {quoted(value)}"] for flag, value in rights])
    if not owned:
        output.line("nothing is always allowed")
    return 0


def _check_outside() -> None:
    """Only for a clear answer. A pen sees neither the sessions nor what is stored."""
    pid = os.getppid()
    while pid and (status := read_if_possible(f"/proc/{pid}/stat", 4096)):
        name, _, rest = status.partition(b"(")[2].rpartition(b")")
        if name == b"pen-init":
            raise Refused(
                "`goosepen allow` does nothing in a pen. The user runs it in another terminal; in "
                "a session of Goose, the model asks with `goosepen request`"
            )
        pid = int(rest.split()[1])
