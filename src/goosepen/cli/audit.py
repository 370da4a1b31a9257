"""`goosepen audit`: examine an extension, a package, a program or a process."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module

from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.base.paths import follow
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.cli.progress import Progress
from goosepen.plan import supply
from goosepen.plan.extensions import shelf
from goosepen.plan.extensions.places import Places
from goosepen.policy import values
from goosepen.tools.audit import baseline, formats, targets, wire
from goosepen.tools.audit.examining import Settings
from goosepen.tools.audit.formats.grouping import least_manifest
from goosepen.tools.audit.machine import Machine
from goosepen.tools.audit.report import THRESHOLDS, Report
from goosepen.tools.audit.sections import Auditor, Section
from goosepen.tools.audit.targets import Target

HELP = """\
usage: goosepen audit [TARGET...] [FLAGS]
       goosepen audit --pid PID

Looks for faults in code without running it, and infers the least manifest for it. For a project,
it says what would run when you open it. A TARGET is a folder, a file, a wheel, an sdist, an npm
tarball, pypi:NAME[==VERSION], npm:NAME[@VERSION] or an extension's name. With none, it is every
extension on this machine, the clients' configs, and the hints, skills, recipes and plugins that
are yours or this project's.

{flags}

The status is 1 for findings; else 2 if something was not examined; else 0. An installed
extension's dependencies count only with --dependencies.

examples:
  goosepen audit ./cloned-project
  goosepen audit pypi:mcp-server-git
  goosepen audit ./server --format html --output audit.html
  goosepen audit "$(command -v goose)\""""


def _parser() -> Parser:
    parser = Parser(HELP)
    add = parser.add_argument
    parser.add_choice("--format", formats.MODULES, None, "the default is text")
    parser.add_switch("--json", "the same as --format json")
    parser.add_switch("--all", "list everything, where a project's text is cut to one screen")
    add("--output", metavar="FILE", help="write the report there")
    least = "the least severity that gives status 1 (default: medium)"
    parser.add_choice("--fail-on", THRESHOLDS, "medium", least)
    parser.add_repeated("--baseline", "FILE", "do not count the findings that FILE accepts")
    add("--write-baseline", metavar="FILE", help="accept all of today's findings")
    add("--manifest", metavar="FILE", help="say whether that manifest contains each finding")
    least = "write the least manifest, for `goosepen ext add NAME --manifest FILE`"
    add("--write-manifest", metavar="FILE", help=least)
    parser.add_switch("--dependencies", "also examine the code of installed dependencies")
    parser.add_repeated(
        "--allow-unexamined",
        "NAME",
        "a file, folder or remote extension that need not be examined for status 0, such as "
        "node_modules or '*.go'; it is still listed",
    )
    parser.add_switch("--osv", "ask OSV for advisories; it is sent each package's name and version")
    parser.add_switch(
        "--trust-comments", "let `goosepen: ignore` and `nosec` in the code silence a finding"
    )
    add("--timeout", metavar="TIME", default="5m", help="for each target (default: 5m)")
    parser.add_repeated("--pid", "PID", "a live process's capabilities, filters and namespaces")
    return parser


def main(arguments: list[str]) -> int:
    args = _parser().read(arguments)
    if (args.manifest or args.write_manifest) and len(args.operands) != 1:
        raise Refused("--manifest and --write-manifest are for one target; name it")
    _check_outputs(args)
    report = Report(tuple(_audit(args, shared.here())), args.fail_on, tuple(args.allow_unexamined))
    if path := args.write_baseline:
        found = [j for s in report.sections for j in s.findings if j.accepted != "comment"]
        output.save(path, baseline.render((each.fingerprint, each.finding) for each in found))
        report = report.accepting()
    if path := args.write_manifest:
        output.save(path, _least_manifest(report))
    _show(report, args.format or ("json" if args.json else "text"), args.output, args.all)
    if report.advice:
        sys.stdout.flush()
        say(report.advice)
    return report.status


def _check_outputs(args: Namespace) -> None:
    inputs = [*args.operands, *filter(None, [args.manifest])]
    read = {follow(os.path.abspath(path))[0] for path in inputs if os.path.isfile(path)}
    for flag, path in (
        ("--output", args.output),
        ("--write-baseline", args.write_baseline),
        ("--write-manifest", args.write_manifest),
    ):
        if path and follow(os.path.abspath(path))[0] in read:
            raise Refused(f"{flag} would overwrite {path}, which is being read; name another file")


def _audit(args: Namespace, places: Places) -> Iterable[Section]:
    settings = Settings(
        values.timeout(args.timeout, "--timeout"),
        dependencies=args.dependencies,
        comments=args.trust_comments,
        osv=args.osv,
    )
    accepted = frozenset().union(*map(baseline.read, args.baseline))
    manifest = shelf.read(os.path.abspath(path))[0] if (path := args.manifest) else None
    with Progress() as progress, ExitStack() as downloads:
        finder = _Finder(places, downloads, progress)
        for target in finder.targets(args):

            def tell(working: wire.Working, name: str = target.name) -> None:
                progress.text = f"{name}: {working.stage} {working.path}"

            auditor = Auditor(places.sources, settings, tell, accepted, finder.secrets)
            chosen = replace(target, manifest=manifest, outside=False) if manifest else target
            yield auditor.audit(chosen)


class _Finder:
    def __init__(self, places: Places, downloads: ExitStack, progress: Progress) -> None:
        self._places, self._downloads, self._progress = places, downloads, progress
        self.secrets: dict[str, str] = {}

    def targets(self, args: Namespace) -> list[Target]:
        found = [_process(text) for text in args.pid]
        found += (target for word in args.operands for target in self._named(word))
        if not (found := found or self._on_machine(None)):
            raise Refused("no extension is configured on this machine; name something to audit")
        return found

    def _named(self, word: str) -> list[Target]:
        """An extension comes before a folder of its name, which a project could have brought."""
        if word.lower().startswith(targets.PACKAGES):
            return [self._fetch(supply.parse(word))]
        if "/" not in word and word.strip(".") and (found := self._on_machine(word)):
            return found
        if not (word and ("/" in word or os.path.lexists(word))):
            raise Refused(
                f"there is no file or extension {word!r}; a package is pypi:NAME or npm:NAME"
            )
        return [targets.of_path(word, self._places.sources)]

    def _on_machine(self, name: str | None) -> list[Target]:
        machine = Machine(self._places, self._fetch)
        self.secrets = machine.secrets()
        return (
            [*machine.extensions(name)]
            if name
            else [*machine.configs(), *machine.extensions(), *machine.loaded()]
        )

    def _fetch(self, wanted: supply.Wanted) -> Target:
        self._progress.text = f"fetching {wanted}"
        folder = self._downloads.enter_context(tempfile.TemporaryDirectory(prefix="goosepen-"))
        return targets.of_package(wanted, self._places.sources, follow(folder)[0])


def _process(text: str) -> Target:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise Refused(f"--pid takes the number of a process, not {text!r}")
    return Target(f"pid {int(text)}", "process", pid=int(text))


def _least_manifest(report: Report) -> bytes:
    if (text := least_manifest(report.sections[0])) is None:
        raise Refused("no manifest can be inferred, since none of its code was examined")
    return text.encode()


def _show(report: Report, form: str, path: str | None, is_whole: bool) -> None:
    render = import_module(f"{formats.__name__}.{formats.MODULES[form]}").render
    if path and path != "-":
        output.save(path, render(report).encode())
        say(f"{report.summary}; wrote {path}")
    elif form == "text":
        text = render(report, colour=output.has_colour(), is_whole=is_whole)
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    else:
        sys.stdout.buffer.write(render(report).encode())
