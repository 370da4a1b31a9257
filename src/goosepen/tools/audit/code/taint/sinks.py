"""Decides whether what arrives at a call is harmless there, and tells the ledger."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from goosepen.tools.audit.code.form import HOLE, Module
from goosepen.tools.audit.code.taint import catalogue, containers, guards
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.facts import Flow, Spot
from goosepen.tools.audit.code.taint.ledger import Fault
from goosepen.tools.audit.code.taint.values import ANY, GAP, Data, Row, Site, Thing, Value
from goosepen.tools.audit.findings import Reach, Severity

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_IN_THE_HOST = re.compile(rf"(?:[\w{HOLE}]+://[^/?#]*)?")
_URL_FIELDS = ("url", "uri", "baseURL", "hostname", "host")
_MISQUOTED = ", escaped for other quotes than those around it"
_AS_TEXT = "a test for private addresses as text, though a name can resolve to one"
_NOT_ALWAYS = "a test that is not made by default, or not every time"
_IN_THE_PATH = re.compile(r"[^?#\s]*/[^?#\s]*")
_ROUND_A_STATEMENT = re.compile(r"(?i).*\b(?:EXPLAIN\b[^'\"]*|(?:FROM|AS)\s*\(\s*)", re.DOTALL)


class Sinks:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.reached: set[tuple[Module, int]] = set()  # by any argument, checked or not
        self.constant: set[tuple[Module, int]] = set()
        self.calls = 0  # of sinks, so far
        self._at = 0

    def check(self, site: Site, receiver: Data | None) -> bool:
        """Whether the call is a sink."""
        last = site.name.rpartition(".")[2]
        sinks = catalogue.SINKS.get(site.name)
        if not sinks and (command := catalogue.GIT_COMMAND.fullmatch(site.name)):
            self._at, self.calls = site.at, self.calls + 1
            words = containers.chain(self.machine, [self._flat(site.given.listed)]).items
            self._options("git", words[1:] if command[1] == "execute" else words)
            return True
        if not sinks and "." in site.name:
            sinks = catalogue.SINKS.get(f"*.{last}")
            if catalogue.CLIENT.fullmatch(site.receiver) and site.name.startswith("?."):
                if last in catalogue.CLIENT_METHODS and self._is_a_url(site.given[0]):
                    sinks = catalogue.SINKS["fetch"]
        if last in ("query", "eval") and catalogue.DATA_FRAME.search(
            f"{site.receiver} {site.name}"
        ):
            sinks = catalogue.SINKS["pandas.eval"]
        if last in catalogue.PAGE_METHODS and catalogue.PAGE.search(site.receiver):
            sinks = [catalogue.Sink("page code", (0, "expression"))]
        if last in ("set_input_files", "setInputFiles") and catalogue.PAGE.search(site.receiver):
            sinks = [catalogue.Sink("read", (1, "files"))]  # a selector comes first
        if not sinks:
            return False
        self._at, known = site.at, site.name in catalogue.SINKS
        if not known:  # but for the name of the method
            self.machine.ledger.lose(site.given)
        for sink in sinks:
            for value in self._places(sink, site, receiver):
                self.calls += known or v.is_live(value)
                if v.is_live(value):
                    self.reached.add((self.machine.frame.scope.module, site.at))
                elif v.is_constant(value):
                    self.constant.add((self.machine.frame.scope.module, site.at))
                self._judge(sink.kind, value, site, known)
        return known or sinks[0].kind != "sql" or last.startswith(("exec", "query", "fetch"))

    def _places(self, sink: catalogue.Sink, site: Site, receiver: Data | None) -> Iterator[Value]:
        given = site.given
        options = given.mapping if self.machine.python or 0 in sink.places else given[0]
        for place in sink.places:
            if place == "this":
                yield from [receiver] if receiver else []
            elif isinstance(place, int):
                yield from given.listed[place : place + 1]
            elif place in given.named:
                yield given.named[place]
            elif isinstance(options, Thing) and place in options.fields:
                yield options.fields[place]

    def _is_a_url(self, value: Value) -> bool:
        return any(
            flow.before.startswith("http") or re.search("ur[li]|link", flow.origin.name.lower())
            for flow in v.flows_of(value)
        )

    def _flat(self, values: Sequence[Value]) -> Row:
        lists = [one if isinstance(one, Row | v.Choice) else Row([one]) for one in values]
        return containers.chain(self.machine, lists)

    def _option(self, site: Site, name: str) -> Value:
        """A keyword, or a field of an object of options."""
        given = site.given
        tables = [given.mapping] if self.machine.python else given.listed[1:]
        things = [o for t in tables if t for o in v.choices(t) if isinstance(o, Thing)]
        found = [thing.fields[name] for thing in things if name in thing.fields]
        return given.named.get(name) or v.join(found or [v.NONE])

    def _may_use_a_shell(self, site: Site) -> bool:
        values = v.choices(self._option(site, "shell"))
        return any(isinstance(one, Data) and any(one.texts) for one in values)

    def _open(self, value: Value, mark: int, reach: Reach | None) -> Iterator[tuple[Flow, int]]:
        """The flows that are not harmless as `mark`, with what they are harmless as."""
        for one in v.choices(value):
            for flow in one.flows if isinstance(one, Data) else ():
                safe = fx.known(flow, self.machine.facts)
                if reach and safe & fx.ALL != fx.ALL:
                    self.machine.ledger.reach(reach, flow, self._at)
                if safe & mark != mark:
                    yield flow, safe

    def _judge(self, kind: str, value: Value, site: Site, known: bool) -> None:
        match kind:
            case "shell":
                self._shell(value)
            case "argv" | "words" | "program":
                self._start(kind, value, site)
            case "git":
                self._options("git", self._flat([value]).items)
            case "code":
                self._code(value, site.name in ("import", "require") or "import" in site.name)
            case "page code":
                for flow, _ in self._open(value, fx.CODE, "page"):
                    effect = "is run as code in a web page"
                    self._report(Fault("code-injection", "medium", effect, "page", flow), fx.CODE)
            case "bytes" if not self._loads_safely(site):
                for flow, _ in self._open(value, fx.BYTES, None):
                    effect = "is deserialised in a format that can run code"
                    self._add(Fault("unsafe-deserialisation", "high", effect, "code", flow))
            case "url" | "any url":
                self._url(value, site, kind == "any url")
            case "sql":
                self._sql(value, site, known)
            case "open":
                modes = [*site.given.listed[:2], site.given.named.get("mode", ANY)]
                writes = any(re.fullmatch(r"[rbt]*[wax+][\w+:]{0,4}", v.word(m)) for m in modes)
                self._path("write" if writes else "read", value, True)
            case "read" | "write" | "list" | "folder":
                guessed = site.name.endswith(".save") and not re.search(r"\(\)\.save", site.name)
                each = self.machine.members.each
                items = (each(one) if isinstance(one, Row) else one for one in v.choices(value))
                self._path(kind, v.join(items), not guessed)

    def _add(self, fault: Fault) -> None:
        self.machine.ledger.add(fault, self._at)

    def _report(self, fault: Fault, mark: int) -> None:
        """With the guard that fails to prove `mark`, if there is one."""
        flow, facts = fault.flow, self.machine.facts
        fault.weakness = fault.weakness or _doubt(flow.origin, mark)
        # Whoever tests the first word of a command does not mean to run any.
        tested = mark == fx.SHELL and (
            fx.known(flow, facts) & fx.PROGRAM or any(map(facts.get, flow.origin.parts.values()))
        )
        before = flow.before.strip("(") if mark == fx.CODE else flow.before  # brackets add nothing
        fault.is_whole |= not before and not tested
        self._add(fault)

    def _loads_safely(self, site: Site) -> bool:
        if site.name == "torch.load":
            return self._option(site, "weights_only") != v.constant(False)
        if site.name == "numpy.load":
            return self._option(site, "allow_pickle") != v.constant(True)
        loader = site.given.named.get("Loader", site.given[1])
        if site.name.startswith("yaml.load"):
            named = loader.name if isinstance(loader, Data) else "Safe"
            return not self.machine.python or any(w in named for w in ("Safe", "Base", "Full"))
        return False

    def _code(self, value: Value, is_a_name: bool = False) -> None:
        for flow, _ in self._open(value, fx.CODE, None if is_a_name else "code"):
            if not is_a_name:
                self._report(
                    Fault("code-injection", "high", "is run as code", "code", flow), fx.CODE
                )
            elif not flow.before:
                self._add(Fault("code-injection", "medium", "names a module to load", "code", flow))

    # Programs

    def _shell(self, value: Value) -> None:
        for flow, safe in self._open(value, fx.SHELL | fx.OPTION, "command"):
            program = flow.before.partition(" ")[0]
            if not safe & _shell_quoting(flow.before):
                effect = "reaches a shell command" + (_MISQUOTED if safe & fx.SHELL else "")
                self._report(Fault("command-injection", "high", effect, "command", flow), fx.SHELL)
            elif program in catalogue.POWERFUL and flow.before.rstrip("'\"").endswith(" "):
                words: list[Value] = [v.constant(one) for one in flow.before.split()[1:]]
                self._options(program, [*words, Data(flows=(flow._replace(before=""),))])

    def _start(self, kind: str, value: Value, site: Site) -> None:
        machine, shell = self.machine, self._may_use_a_shell(site)
        for one in v.choices(value):
            if kind == "program":
                rest = site.given.listed[1:] if machine.python else site.given.listed[1:2]
                row = self._flat([one, *(r for r in rest if not isinstance(r, Thing))])
            elif isinstance(one, Thing):
                row = self._flat([machine.members.get(one, "cmd")])
            else:
                row = self._flat([v.viewed(one, "pieces") if kind == "words" else one])
            if v.is_live(row):
                self.reached.add((machine.frame.scope.module, site.at))
            if shell:
                for item in row.items[:1] if machine.python else row.items:
                    self._shell(item)
            if row.items and not (shell and isinstance(one, Data) and machine.python):
                self._words(row.items)
                self._input(row.items, self._option(site, "input"))

    def _input(self, words: Sequence[Value], value: Value) -> None:
        """An interpreter that is given no script runs its input."""
        language = catalogue.INTERPRETERS.get(_program(words[0]))
        rest = [v.word(one) for one in words[1:]]
        if language and all(w[:1] == "-" and w not in catalogue.SCRIPT_OPTIONS for w in rest):
            (self._code if language == "code" else self._shell)(value)

    def _words(self, words: Sequence[Value]) -> None:
        first = words[0]
        for flow, _ in self._open(first, fx.PROGRAM, "command"):
            if flow.view == "pieces":
                head = flow.origin.parts.get("0")
                if " " in flow.before or fx.marks(self.machine.facts, head) & fx.PROGRAM:
                    continue
            if not flow.before:
                effect = "chooses the program that is run"
                self._report(
                    Fault("command-injection", "high", effect, "command", flow), fx.PROGRAM
                )
                if len(words) == 1 or words[1] is GAP:
                    return
        split = any(flow.view == "pieces" for flow in v.flows_of(first))
        self._options(_program(first), words if split else words[1:])

    def _options(self, program: str, words: Sequence[Value]) -> None:
        previous: list[str] = []
        ended, used, language = False, False, catalogue.INTERPRETERS.get(program)
        remote = program in catalogue.REMOTE_SHELLS
        for item in words:
            if item is GAP:  # a "--" that was added with its own words may not be there
                previous, ended = [], ended and not used
                continue
            script = set(previous) & catalogue.SCRIPT_OPTIONS
            if script and (language or (HOLE in program and script & {"-c", "/c", "-lc"})):
                (self._code if language == "code" else self._shell)(item)
            elif remote and any(" " in flow.before for flow in v.flows_of(item)):
                self._shell(item)
            else:
                is_a_value = bool(previous) and all(map(_takes_a_value, previous))
                self._option_word(program, item, ended, is_a_value)
            text = v.word(item)
            used = ended and (used or not text)
            previous = v.texts_of(item) if not v.flows_of(item) else []
            language = catalogue.INTERPRETERS.get(posixpath.basename(text), language)
            ended |= text in catalogue.END_OF_OPTIONS
            # What follows a script's name is the script's own business.
            unknown = v.texts_of(item) == [HOLE] and not v.flows_of(item)
            ended |= bool(language) and (unknown or text.endswith((".py", ".js", ".sh")))

    def _option_word(self, program: str, item: Value, ended: bool, is_a_value: bool) -> None:
        named = program if program and HOLE not in program else "a program"
        for flow, _ in self._open(item, fx.OPTION, "command"):
            # An option's value is one word, and a text that is split is any number of them.
            if not ended and (flow.view == "pieces" or not (flow.before or is_a_value)):
                severity: Severity = "high" if program in catalogue.POWERFUL else "medium"
                effect = f"can be read as an option by {named}"
                fault = Fault("argument-injection", severity, effect, "command", flow, cause=named)
                self._report(fault, fx.OPTION)

    # Files, URLs and SQL

    def _path(self, kind: str, value: Value, sure: bool) -> None:
        reach: Reach = "write" if kind in ("write", "folder") else "read"
        what = {"read": "a file that is read", "write": "a file that is written or removed"}.get(
            kind, "a folder that is made" if kind == "folder" else "a folder that is listed"
        )
        found = list(self._open(value, fx.PATH, reach if sure else None))
        folders = {flow.origin for flow, _ in found if not flow.before}
        for flow, safe in found:
            if not sure and flow.view not in ("path", "resolved"):
                if not re.search("path|file|out|dir|dest", flow.origin.name.lower()):
                    continue
            if safe & fx.NO_DOTS and flow.before and flow.view == "whole":
                continue
            doubt, partly = _doubt(flow.origin, fx.PATH), _doubt(flow.origin, fx.PARTLY)
            # A test of a prefix that does not decide whether the call is made is no guard.
            idle = doubt and doubt.note == guards.PREFIX and not safe & fx.PREFIXED
            severity: Severity = "high" if doubt and not (partly or idle) else "medium"
            if kind in ("list", "folder"):  # a file that is then written there has its own finding
                severity = "medium" if kind == "list" and (flow.before or doubt) else "low"
            effect = f"{'is part of' if flow.before else 'chooses'} the path of {what}"
            cause = "" if flow.before else "no path is confined"
            fault = Fault("path-traversal", severity, effect, reach, flow, partly, cause=cause)
            fault.is_moot = bool(flow.before and folders) and flow.origin not in folders
            self._report(fault, fx.PATH)

    def _url(self, value: Value, site: Site, opens_files: bool) -> None:
        things = [one for one in v.choices(value) if isinstance(one, Thing)]
        fields = [one.fields[name] for one in things for name in _URL_FIELDS if name in one.fields]
        for flow, safe in self._open(v.join([value, *fields]), fx.ALL, None):
            if _IN_THE_HOST.fullmatch(flow.before):
                self._host(flow, safe, opens_files)
            elif _IN_THE_PATH.fullmatch(flow.before) and not safe & fx.NO_DOTS and not opens_files:
                self._url_path(flow, site, things)

    def _host(self, flow: Flow, safe: int, opens_files: bool) -> None:
        self.machine.ledger.reach("host", flow, self._at)
        fault = Fault("ssrf", "medium", "chooses the host of a request", "host", flow)
        fault.is_whole, screen = True, _doubt(flow.origin, fx.SCREENED)
        is_screened = safe & (fx.SCREENED | (fx.SCREENED_AS_HOST if flow.before else 0))
        if opens_files and not flow.before and not safe & fx.SCHEME:
            fault.severity, fault.effect = "high", "chooses a URL that is opened, even a file: one"
        elif is_screened and (safe & fx.LOOKED_UP or self._looks_names_up()):
            return
        if screen:
            fault.weakness = screen._replace(note=_AS_TEXT if is_screened else _NOT_ALWAYS)
        if not safe & fx.HOST:
            self._report(fault, fx.HOST)

    def _looks_names_up(self) -> bool:
        """Anywhere, since a client may be given a function that does so as it connects."""
        return any(map(self.machine.index.calls.get, catalogue.RESOLVING))

    def _url_path(self, flow: Flow, site: Site, things: Sequence[Thing]) -> None:
        """Clients resolve `..`, so the value can choose any other path of the same host."""
        if flow.origin.name and not catalogue.URL_PATH.search(flow.origin.name):
            options = (self._option(site, name) for name in catalogue.WITH_RIGHTS)
            # A bare GET, with no session and no headers, reaches only what is public.
            is_bare = site.name in catalogue.BARE_GETS and not (things or site.given.mapping)
            is_bare = is_bare and all(option == v.NONE for option in options)
            effect = "is put into a URL's path, where `../` leads to any other path of that host"
            severity: Severity = "low" if is_bare else "medium"
            self._add(Fault("url-traversal", severity, effect, "api", flow, cause="not encoded"))

    def _sql(self, value: Value, site: Site, known: bool) -> None:
        if isinstance(value, Thing):
            value = v.join(value.fields[k] for k in ("sql", "text", "query") if k in value.fields)
        owner, _, method = site.name.rpartition(".")
        database = known or any(map(catalogue.DATABASE.search, (owner, site.receiver)))
        runs = database and method.startswith(("exec", "query", "prep", "sql", "all", "run"))
        runs &= (site.receiver, method) != ("conn", "run")  # which is SSH's
        found = list(self._open(value, fx.SQL, "sql" if runs else None))
        is_open = any(
            flow.before and _is_sql(flow) and not safe & fx.PREFIXED for flow, safe in found
        )
        for flow, safe in found:
            if safe & fx.SQL_QUOTED and _is_in_sql_quotes(flow.before):
                continue
            # In a language such as KQL, only the text around it shows that it is a part.
            piped = database and not flow.before and _is_piped(value)
            part = piped or catalogue.STATEMENT.search(flow.before)
            # A test for SELECT that does not decide whether the call is made is no guard.
            weakness = _doubt(flow.origin, fx.SQL) if safe & fx.PREFIXED else None
            if part and not _is_sql(flow):
                effect = "is put into the text of an SQL statement"
                effect += _MISQUOTED if safe & fx.SQL else ""
                self._add(
                    Fault("sql-injection", "high", effect, "sql", flow, weakness, is_moot=is_open)
                )
            elif part or (
                not flow.before and (runs or (_is_sql(flow) and method in ("query", "execute")))
            ):
                effect = "is run as SQL"
                self._add(
                    Fault("sql-injection", "medium", effect, "sql", flow, weakness, is_whole=True)
                )


def _program(word: Value) -> str:
    if isinstance(word, Data) and word.name in catalogue.OWN_PROGRAMS:
        return catalogue.OWN_PROGRAMS[word.name]
    name = posixpath.basename("".join(v.texts_of(word)[:1]).partition(" ")[0])
    return name.removesuffix(".exe")


def _shell_quoting(before: str) -> int:
    """The mark that a value needs after this text. Any will do if that cannot be told."""
    if v.is_cut(before):
        return fx.SHELL
    still_open, escaped = "", False
    for character in before:
        if not escaped and character in (still_open or "'\""):
            still_open = "" if still_open else character
        escaped = character == "\\" and not escaped and still_open != "'"
    return {"'": fx.SHELL_SINGLE, '"': fx.SHELL_DOUBLE}.get(still_open, fx.SHELL_BARE)


def _is_in_sql_quotes(before: str) -> bool:
    odd = any(before.count(quote) % 2 for quote in "'\"`")
    return odd or before.endswith(tuple("'\"`[%")) or v.is_cut(before)


def _is_sql(flow: Flow) -> bool:
    """Whether the argument is meant to be SQL, and no name or value in it."""
    named = not _is_in_sql_quotes(flow.before) and catalogue.SQL_TEXT.search(flow.origin.name)
    return bool(named or _ROUND_A_STATEMENT.fullmatch(flow.before))


def _is_piped(statement: Value) -> bool:
    return any(re.match(rf"{HOLE}\s*\|\s*[a-z]", text) for text in v.texts_of(statement))


def _takes_a_value(option: str) -> bool:
    return option.startswith("-") and not catalogue.SWITCH.fullmatch(option)


def _doubt(origin: fx.Origin | None, mark: int) -> Spot | None:
    while origin and mark not in origin.doubts:
        origin = origin.parent
    return origin.doubts[mark] if origin else None
