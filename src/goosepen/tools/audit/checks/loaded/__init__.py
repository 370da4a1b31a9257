"""What agents, editors and git would run or load from a target, and its shell scripts.

Each file that names commands gives a `Start` for each of them. The commands, and the scripts that
they lead to, are parsed as shell. So the same `curl | sh` is graver in a hook's script than in a
script that nothing starts. What cannot be read, such as a package that a command downloads, is
named as not examined.

    kinds      what each file is
    settings   the commands in structured files
    git        those in a repository's own settings
    prompts    text for a model
    shell      fetch-and-run
    trail      which files the commands lead to
"""

import posixpath
import re
import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.helpers.goose import brought
from goosepen.helpers.guard.formats import FORMATS
from goosepen.plan.goose import loaded
from goosepen.policy import watched
from goosepen.tools import clients
from goosepen.tools.audit.checks import configs, installing, reading
from goosepen.tools.audit.checks.loaded import git, kinds, prompts, settings, shell
from goosepen.tools.audit.checks.loaded.kinds import Kind, Kinds
from goosepen.tools.audit.checks.loaded.trail import TASK_FILES, Trail
from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.checks.text import characters, paths, payloads
from goosepen.tools.audit.findings import (
    File,
    Finding,
    NotExamined,
    Place,
    Progress,
    Reached,
    Result,
    Severity,
    Start,
    Trigger,
)

_READERS: dict[str, Trigger] = {
    watched.AN_AGENT: "agent",
    watched.AN_EDITOR: "editor",
    watched.GIT: "git",
}
_DOWNLOADERS = {"npx", "pnpx", "bunx", "uvx", "pipx", "docker", "podman"}
_HEADER = re.compile(rb"\s*---[ \t]*[\r\n](.*?)[\r\n]---", re.DOTALL)
_ONLY_A_URL = re.compile(r"https?://[\w./:@?&=%~+-]+")
_ON_INSTALL = (*installing.HOOKS, "prepare")
_NOT_HERE = "it starts code that is not here; audit that by itself"
_MOST = 20  # findings in one script
_MOST_NAMED = 6


def check(files: Sequence[File], deadline: float, progress: Progress) -> Iterator[Result]:
    return _Survey(files).examine(files, deadline, progress)


def reached(
    names: Collection[str], files: Sequence[File], deadline: float, progress: Progress
) -> Iterator[Result]:
    """The files that those at or below `names` lead to."""
    survey = _Survey(files)
    first = [file for file in files if kinds.folder_of(f"{file.path}/", names)]
    for _ in survey.examine(first, deadline, progress):
        pass  # only the trail is wanted
    if time.monotonic() > deadline:
        yield NotExamined(".", "the time ran out")
    yield from map(Reached, sorted(survey.trail.reached()))


def servers(config: clients.Config, text: Text) -> Iterator[Finding]:
    """For a config whose servers are audited one by one."""
    for server in clients.parse(config, text.data):
        if shell.Script(_encoded(command := shlex.join(server.command))).fetch_and_run:
            place = replace(text.place_of(*server.keys), snippet=command)
            yield _fetch_and_run("high", f"The server {server.name}", place)


class _Survey:
    def __init__(self, files: Sequence[File]) -> None:
        self._files = {file.path: file for file in files}
        self._kinds = Kinds(files)
        self.trail = Trail(self._files, self._kinds)
        self.kind = self.trail.kind
        self._scripts: dict[str, list[str]] = {}  # of each skill
        for file in files:
            for top in kinds.folder_of(file.path, self._kinds.skills)[:1]:
                if self._is_of_a_skill(file) or kinds.is_shell(file):
                    self._scripts.setdefault(top, []).append(posixpath.basename(file.path))

    def examine(
        self, first: Sequence[File], deadline: float, progress: Progress
    ) -> Iterator[Result]:
        """What a file leads to is read before the next group, in which it would count for less."""
        every = list(self._files.values())

        def is_loaded(file: File) -> bool:
            progress(file.path)
            is_read = self.kind(file.path) not in (None, Kind.SHELL, Kind.OTHER)
            return is_read and not self._is_reference(file.path)

        for wanted, examine in (
            (is_loaded, self._loaded),
            (lambda file: self._is_reference(file.path), self._loaded),
            (lambda file: self._is_left(file) and bool(self._reader_of(file)), self._left),
            (self._is_left, self._left),
        ):
            yield from reading.each(first, deadline, progress, wanted, examine)
            while waiting := self.trail.take_waiting():
                given = [file for file in every if file.path in waiting]
                yield from reading.each(given, deadline, progress, bool, self._followed)
        for path in sorted(self.trail.disguised):
            yield NotExamined(path, "a command runs it as code, but it is not named as code")

    def _is_reference(self, path: str) -> bool:
        """One of a skill's further documents, which no agent loads unless the model asks for it."""
        if self.kind(path) != Kind.PROMPT or path in self.trail.imported:
            return False
        tops = kinds.folder_of(path, self._kinds.skills)
        return bool(tops) and not loaded.watch_of(path.removeprefix(tops[0]))

    def _is_left(self, file: File) -> bool:
        is_program = self.kind(file.path) in (Kind.SHELL, Kind.OTHER) or self._is_of_a_skill(file)
        return (is_program or file.path in TASK_FILES.values()) and file.path not in self.trail.done

    def _loaded(self, text: Text) -> Iterator[Result]:
        if self.kind(text.path) not in (Kind.PACKAGE, Kind.GIT_HOOK):  # yet to be read as scripts
            self.trail.done.add(text.path)
            yield from characters.find(text, is_for_a_model=True)
        match self.kind(text.path):
            case Kind.PLUGIN:
                yield from self._plugin(text)
            case Kind.RECIPE:
                yield from self._recipe(text)
            case Kind.SETTINGS:
                yield from self._settings(text)
            case Kind.PACKAGE:
                yield from self._package(text)
            case Kind.SERVERS:
                yield from self._servers(text)
            case Kind.GIT_SETTINGS:
                yield from self._git_settings(text)
            case Kind.GIT_HOOK:
                yield from self._git_hook(text.path)
            case kind:
                yield from self._prompt(text, kind)

    def _followed(self, text: Text) -> Iterator[Result]:
        is_script = text.path in self.trail.started and self.kind(text.path) != Kind.PROMPT
        if text.path in self.trail.included:
            yield from self._git_settings(text)
        elif text.path in self.trail.imported and not is_script:
            yield from characters.find(text, is_for_a_model=True)
            yield from self._prompt(text, Kind.HINTS)
        else:
            yield from self._script(text, is_started=True)

    def _left(self, text: Text) -> Iterator[Result]:
        """A script that no command in the target names."""
        file = self._files[text.path]
        self.trail.done.add(text.path)
        if reader := self._reader_of(file):
            yield Start(reader, "", Place(text.path))
        yield from self._script(text, is_started=bool(reader))
        if self.kind(text.path) == Kind.OTHER and reader and not text.is_code:
            yield NotExamined(
                text.path, "an agent or editor loads it, and its language is not read"
            )

    def _reader_of(self, file: File) -> Trigger | None:
        """Who starts the script because of where it lies."""
        watch = loaded.watch_of(self._kinds.path_of(file))
        is_helper = self._is_of_a_skill(file) or brought.PLUGINS in file.path
        return _READERS[watch[0]] if watch and not is_helper else None

    def _is_of_a_skill(self, file: File) -> bool:
        is_code = reading.name_of(file).endswith(reading.CODE + reading.SCRIPTS)
        return is_code and bool(kinds.folder_of(file.path, self._kinds.skills))

    def _plugin(self, text: Text) -> Iterator[Result]:
        top = self._kinds.plugins[text.path]
        prefix, texts = f"{top}/" if top else "", dict[str, Text]()

        class Files(dict[str, brought.File]):
            """A manifest can name any file, so each is read when it is asked for."""

            def __contains__(_, name: object) -> bool:
                return f"{prefix}{name}" in self._files

            def __missing__(_, name: str) -> brought.File:
                file = self._files[prefix + name]
                texts[name] = Text(file.path, file.read(brought.MAX_BYTES))
                return brought.File(texts[name].data)

        path = self._kinds.path_of(self._files[text.path])
        trigger: Trigger = "goose" if f"/{brought.PLUGINS}/" in f"/{path}" else "plugin"
        for program in brought.programs_of(Files()):
            key = _encoded(f'"{program.name}"')
            source = texts.get(brought.HOOKS) if program.kind == brought.HOOK else None
            source = source or next((t for t in reversed(texts.values()) if key in t.data), text)
            place = _place(source, program.command, program.name)
            yield from self._program(trigger, program, place)

    def _recipe(self, text: Text) -> Iterator[Result]:
        item = brought.recipe(self._files[text.path].location)
        found: list[Result] = []
        if item.problem:
            found.append(NotExamined(text.path, f"a recipe that cannot be read: {item.problem}"))
        for program in item.programs:
            if program.kind != brought.TEMPLATE:
                place = _place(text, program.command, program.name)
                found += self._program("recipe", program, place)
            elif program.name in map(posixpath.basename, item.files):
                why = "a recipe that is not plain YAML, or needs a template or a missing file"
                found.append(NotExamined(text.path, why))
        if not any(isinstance(each, Start) for each in found):
            found.append(Start("recipe", "instructions only", Place(text.path)))
        yield from found
        if not any(isinstance(each, Finding) for each in found):
            yield from self._told(text)

    def _program(
        self, trigger: Trigger, program: brought.Program, place: Place
    ) -> Iterator[Result]:
        name, is_server = f"{program.kind} {program.name}", program.kind == brought.SERVER
        if program.entry.get("type") in ("builtin", "platform"):
            yield Start(
                trigger, f"Goose's own extension {program.name}", replace(place, snippet="")
            )
        else:
            yield from self._command(trigger, name, place, is_server=is_server)

    def _package(self, text: Text) -> Iterator[Result]:
        """The check of installs judges the scripts that a published package runs."""
        scripts = reading.table_at(text.table(), "scripts")
        for name in _ON_INSTALL:
            if isinstance(command := scripts.get(name), str):
                for found in self._command("install", name, _place(text, command, name)):
                    if name not in installing.HOOKS or isinstance(found, Start):
                        yield found

    def _settings(self, text: Text) -> Iterator[Result]:
        path = self._kinds.path_of(self._files[text.path])
        reader, form = loaded.watch_of(path) or (watched.AN_AGENT, watched.AGENT)
        name = text.name.replace(".code-workspace", ".json")
        try:
            found = list(
                settings.entries(form if form in FORMATS else watched.AGENT, name, text.data)
            )
        except (ValueError, RecursionError):
            raise Refused("settings that are too large, or are not valid") from None
        others = []
        for entry in found:
            trigger = "task" if entry.is_asked_for else _READERS[reader]
            results: list[Result] = []
            for command in entry.commands:
                place = _place(text, command, *entry.key)
                results += self._command(trigger, entry.name, place, is_server=entry.is_server)
            if not any(isinstance(each, Finding) for each in results):
                for said in (said for said in entry.texts if any(shell.in_text(_encoded(said)))):
                    place = _place(text, said, *entry.key)
                    results.append(_fetch_and_run("medium", f"The setting {entry.name}", place))
            if not entry.commands and not entry.is_asked_for:
                others.append(entry.name)
                beside = (posixpath.join(posixpath.dirname(text.path), t) for t in entry.texts)
                if form == watched.DEVCONTAINER:  # it names the files that build it
                    self.trail.run |= self._files.keys() & map(posixpath.normpath, beside)
            if entry.is_elsewhere:
                results.append(NotExamined(text.path, _NOT_HERE))
            yield from results
        yield from _sets(_READERS[reader], others, text)

    def _git_settings(self, text: Text) -> Iterator[Result]:
        others = []
        for setting in git.settings(text):
            place = text.place_of(setting.section, setting.key)
            name = f"{setting.section}.{setting.key}"  # a subsection can be a URL with a password
            if command := git.command_of(setting):
                yield from self._command("repository", name, replace(place, snippet=command))
                continue
            others.append(name)
            if any(shell.in_text(_encoded(setting.value or ""))):
                yield _fetch_and_run("high", f"The setting {name}", place)
            if (included := git.included_by(setting, text.path)) in self._files:
                self.trail.included.add(included)
            elif included:
                yield NotExamined(text.path, "it includes settings that were not found here")
            if (folder := git.hooks_folder(setting, text.path)) is not None:
                for path in self._files:
                    top, hook = posixpath.split(path)
                    if (top or ".") == folder and "." not in hook:
                        yield from self._git_hook(path)
        yield from _sets("repository", others, text)

    def _git_hook(self, path: str) -> Iterator[Result]:
        yield Start("repository", "", Place(path))
        if kinds.runs_as_shell(self._files[path]):
            self.trail.start_as_shell(path)
        else:
            yield NotExamined(path, "a hook of git's that is not a shell script")

    def _servers(self, text: Text) -> Iterator[Result]:
        config = configs.recognise(self._files[text.path])
        for server in clients.parse(config, text.data) if config else ():
            command = shlex.join(server.command) or server.url or ""
            place = _place(text, command, *server.keys)
            yield from self._command("plugin", f"server {server.name}", place, is_server=True)

    def _prompt(self, text: Text, kind: Kind | None) -> Iterator[Result]:
        if kind == Kind.HINTS:
            self.trail.imported |= self._files.keys() & prompts.imports(text)
            yield Start("hints", "", Place(text.path))
        elif kind == Kind.SKILL:
            top = posixpath.dirname(text.path)
            place = Place(text.path, snippet=", ".join(self._scripts.get(top, [])[:_MOST_NAMED]))
            yield Start("skill", f"skill {posixpath.basename(top)}".strip(), place)
        for at, command in prompts.commands(text) if kind != Kind.HINTS else ():
            yield from self._command("skill", "command in a prompt", text.place(at, command))
        for name, command in _in_header(text):
            yield from self._command("skill", name, _place(text, command))
        is_reference = self._is_reference(text.path)
        for found in (*prompts.hidden_comments(text), *self._told(text)):
            yield replace(found, severity="low") if is_reference else found

    def _told(self, text: Text) -> Iterator[Finding]:
        for at in prompts.fetch_and_run(text)[:_MOST]:
            place = _line(text, at)
            place = replace(place, snippet=place.snippet.partition("`")[0])
            found = _fetch_and_run("medium", "A command for the model", place)
            skill = kinds.folder_of(text.path, self._kinds.skills)[:1]
            yield replace(found, cause=f"in {skill[0] if skill else text.path}")

    def _command(
        self, trigger: Trigger, name: str, place: Place, *, is_server: bool = False
    ) -> Iterator[Result]:
        yield Start(trigger, name, place)
        if _ONLY_A_URL.fullmatch(place.snippet):
            return
        script = shell.Script(_encoded(place.snippet))
        if script.fetch_and_run:
            yield _fetch_and_run("high", f"The {name}", place)
        elif script.error is not None:
            yield NotExamined(place.path, "a command that cannot be parsed as shell")
        alone = Text(place.path, _encoded(place.snippet))
        for found in (
            (*paths.find(alone), *payloads.find(alone)) if not script.fetch_and_run else ()
        ):
            if found.severity != "low":
                yield replace(found, place=place)
        is_here = self.trail.follow(place.snippet, script)
        is_absent = (is_server and not is_here) or self.trail.lacks_a_script(place.snippet)
        if trigger in ("task", "git", "install") or script.fetch_and_run:
            return  # these are the project's own tools, or what they run has been said
        if is_absent or script.programs & _DOWNLOADERS:
            yield NotExamined(place.path, _NOT_HERE)

    def _script(self, text: Text, *, is_started: bool) -> Iterator[Result]:
        is_shell = self.kind(text.path) == Kind.SHELL
        found, is_sure = [], False
        if is_shell:
            script = shell.Script(text.data)
            found, is_sure = script.fetch_and_run, script.error is None
            if script.error is not None:
                line = text.place(script.error).line
                yield NotExamined(text.path, f"syntax error at line {line}: examined only in part")
            if is_started:
                code = re.sub(r"(?m)^\s*#.*", "", text.data.decode(errors="replace"))
                self.trail.follow(code, script)
        if self.kind(text.path) == Kind.PACKAGE:
            scripts = reading.table_at(text.table(), "scripts").items()
            for name, command in ((n, str(c)) for n, c in scripts if n not in _ON_INSTALL):
                if shell.Script(_encoded(command)).fetch_and_run:
                    yield _fetch_and_run("medium", "The script", _place(text, command, name))
        elif not (is_sure or found):
            found = [at for at in shell.in_text(text.data) if not text.in_comment(at)]
        severity: Severity = "low" if reading.is_test(text.path) else "medium"
        if is_started and is_shell:  # in another language it may be only a message
            severity = "high"
        for at in sorted(set(found))[:_MOST]:
            yield _fetch_and_run(severity, "The script", _line(text, at))


def _sets(trigger: Trigger, names: list[str], text: Text) -> Iterator[Start]:
    if names := list(dict.fromkeys(names)):
        listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")
        yield Start(trigger, f"sets {listed}", Place(text.path))


def _in_header(text: Text) -> Iterator[tuple[str, str]]:
    """A skill or a subagent can bring hooks and servers of its own."""
    header = _HEADER.match(text.data)
    lines = "\n".join(header[1].decode(errors="replace").splitlines()) if header else ""
    if part := "\n".join(brought.section(lines, key) for key in ("hooks", "mcpServers")).strip():
        try:
            found = list(settings.entries(watched.AGENT, "header.yaml", _encoded(part)))
        except ValueError:
            raise Refused("its header has hooks, and is not valid YAML") from None
        yield from ((entry.name, command) for entry in found for command in entry.commands)


def _fetch_and_run(severity: Severity, what: str, place: Place) -> Finding:
    message = f"{what} downloads code and runs it."
    fix = "Keep that code in the project, or check its hash before it runs."
    return Finding("fetch-and-run", severity, 494, message, place, fix, "network")


def _place(text: Text, command: str, *keys: str) -> Place:
    """A file may spell the command with escapes, or in words. Then its key is the place."""
    longest = max(re.split(r"""["\\\n]""", command), key=len)
    at = text.data.find(_encoded(longest)) if len(longest) > 8 else -1
    named = (key for key in keys if key != "[]")
    return replace(text.place(at) if at >= 0 else text.place_of(*named), snippet=command)


def _line(text: Text, at: int) -> Place:
    return text.place(at, text.data[at : at + 300].partition(b"\n")[0].decode(errors="replace"))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
