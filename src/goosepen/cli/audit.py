"""`goosepen audit`: examine an extension, a package, a program or a process."""

import os
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module

from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.base.paths import follow
from goosepen.cli import flags, output
from goosepen.cli.ext import shared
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

Looks for faults in code without running it, and infers the least manifest for it. A TARGET is a
folder, a file, a wheel, an sdist, an npm tarball, pypi:NAME[==VERSION], npm:NAME[@VERSION] or an
extension's name. With none, it is every extension on this machine, and the clients' configs.

  --format FORMAT         text (default), json, sarif or html; --json is --format json
  --output FILE           write the report there
  --fail-on SEVERITY      the least that gives status 1: high, medium (default), low, info or never
  --baseline FILE         do not count the findings that FILE accepts
  --write-baseline FILE   accept all of today's findings
  --manifest FILE         say whether that manifest contains each finding
  --write-manifest FILE   write the least manifest, for `goosepen ext add NAME --manifest FILE`
  --dependencies          also examine the code of installed dependencies
  --allow-unexamined NAME a file, folder or remote extension that need not be examined for status
                          0, such as node_modules or '*.sh'; it is still listed
  --osv                   ask OSV for advisories; it is sent each package's name and version
  --trust-comments        let `goosepen: ignore` and `nosec` in the code silence a finding
  --timeout TIME          for each target (default: 5m)
  --pid PID               a live process's capabilities, filters and namespaces

The status is 1 for findings; else 2 if something was not examined; else 0.

examples:
  goosepen audit pypi:mcp-server-git
  goosepen audit ./server --format html --output audit.html
  goosepen audit "$(command -v goose)\""""

_VALUED = """
    --format --output --fail-on --baseline --write-baseline --manifest --write-manifest --timeout
    --pid --allow-unexamined"""
_SWITCHES = ("--json", "--dependencies", "--osv", "--trust-comments")


def main(arguments: list[str]) -> int:
    line = flags.read(arguments, valued=_VALUED.split(), switches=_SWITCHES, policy=False)
    if "--help" in line.values:
        print(HELP)
        return 0
    form = _choice(line, "--format", formats.MODULES, "json" if "--json" in line.values else "text")
    fail_on = _choice(line, "--fail-on", THRESHOLDS, "medium")
    if line.values.keys() & {"--manifest", "--write-manifest"} and len(line.operands) != 1:
        raise Refused("--manifest and --write-manifest are for one target; name it")
    _check_outputs(line)
    allowed = tuple(line.values.get("--allow-unexamined", ()))
    report = Report(tuple(_audit(line, shared.here())), fail_on, allowed)
    if path := line.last("--write-baseline"):
        found = [j for s in report.sections for j in s.findings if j.accepted != "comment"]
        output.save(path, baseline.render((each.fingerprint, each.finding) for each in found))
        report = report.accepting()
    if path := line.last("--write-manifest"):
        output.save(path, _least_manifest(report))
    _show(report, form, line.last("--output"))
    if report.advice:
        sys.stdout.flush()
        say(report.advice)
    return report.status


def _check_outputs(line: flags.Line) -> None:
    inputs = [*line.operands, *line.values.get("--manifest", ())]
    read = {follow(os.path.abspath(path))[0] for path in inputs if os.path.isfile(path)}
    for flag in ("--output", "--write-baseline", "--write-manifest"):
        if (path := line.last(flag)) and follow(os.path.abspath(path))[0] in read:
            raise Refused(f"{flag} would overwrite {path}, which is being read; name another file")


def _choice(line: flags.Line, flag: str, choices: Iterable[str], default: str) -> str:
    word = (line.last(flag) or default).lower()
    if word not in choices:
        raise Refused(f"{flag} takes one of {', '.join(choices)}, not {word!r}")
    return word


def _audit(line: flags.Line, places: Places) -> Iterable[Section]:
    settings = Settings(
        float(values.LIMITS["timeout"](line.last("--timeout") or "5m", "--timeout")),
        dependencies="--dependencies" in line.values,
        comments="--trust-comments" in line.values,
        osv="--osv" in line.values,
    )
    accepted = frozenset().union(*map(baseline.read, line.values.get("--baseline", ())))
    manifest = shelf.read(os.path.abspath(path))[0] if (path := line.last("--manifest")) else None
    with Progress() as progress, ExitStack() as downloads:
        finder = _Finder(places, downloads, progress)
        for target in finder.targets(line):

            def tell(working: wire.Working, name: str = target.name) -> None:
                progress.text = f"{name}: {working.stage} {working.path}"

            auditor = Auditor(places.sources, settings, tell, accepted, finder.secrets)
            chosen = replace(target, manifest=manifest, outside=False) if manifest else target
            yield auditor.audit(chosen)


class _Finder:
    def __init__(self, places: Places, downloads: ExitStack, progress: Progress) -> None:
        self._places, self._downloads, self._progress = places, downloads, progress
        self.secrets: dict[str, str] = {}

    def targets(self, line: flags.Line) -> list[Target]:
        found = [_process(text) for text in line.values.get("--pid", ())]
        found += (target for word in line.operands for target in self._named(word))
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
        return [*(() if name else machine.configs()), *machine.extensions(name)]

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


def _show(report: Report, form: str, path: str | None) -> None:
    render = import_module(f"{formats.__name__}.{formats.MODULES[form]}").render
    if path and path != "-":
        output.save(path, render(report).encode())
        say(f"{report.summary}; wrote {path}")
    elif form == "text":
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        text = render(report, colour=os.isatty(1) and not plain)
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    else:
        sys.stdout.buffer.write(render(report).encode())
