"""What an extension lacked, in plain words, and the key of its manifest that would grant it."""

from __future__ import annotations

import errno
import os

from goosepen.base.paths import follow
from goosepen.base.signals import signal
from goosepen.plan.extensions import shelf
from goosepen.policy import values
from goosepen.policy.model import HIDE, SHOWN, TEMP, kind_at, rule_for
from goosepen.policy.stores import OWN_FOLDERS
from goosepen.policy.variables import looks_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from goosepen.monitor.session import Outcome
    from goosepen.plan.extensions.launch import Launch
    from goosepen.policy.model import Policy

# How a client stops a server, and what a server dies of when its client has gone.
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)
_MOST_ARGUMENTS = 5


class Advice:
    def __init__(self, launch: Launch, policy: Policy) -> None:
        self._launch, self._policy, self._name = launch, policy, launch.name

    def before(self) -> list[str]:
        """What can be told without running it."""
        lines = [*self._policy.notes, *self._withheld(), *self._unseen_arguments()]
        if self._launch.manifest is None and not self._launch.url:
            lines.insert(0, "has no manifest, so it gets only its own code and its variables")
            lines.append(self.how_to_grant())
        return self._about(lines)

    def after(self, outcome: Outcome, *, traced: bool) -> list[str]:
        if outcome.not_started:
            return self._about([self._not_started(outcome.not_started)])
        if outcome.out_of_time:
            seconds = self._policy.limits.timeout
            return self._about([f"was ended at its time limit of {seconds:g} s (process.timeout)"])
        if outcome.code == 0 or outcome.status - 128 in _STOPS:
            return []
        how = f"failed with status {outcome.code}"
        if outcome.code < 0:
            how = f"was ended by signal {-outcome.code} ({signal.strsignal(-outcome.code)})"
        if outcome.code == -signal.SIGKILL:  # no missing right ends a process so
            memory = self._policy.limits.memory
            limit = f", or it passed {values.show_size(memory)} (process.memory)" if memory else ""
            return self._about([f"{how}: something killed it{limit}"])
        if self._launch.url:
            return self._about([f"its relay {how}"])
        lines = [f"{how}. If its pen is the cause, it may need more than this:", *self._lacks()]
        lines.append(self.how_to_grant())
        if not traced and self._launch.manifest:
            lines.append(f"to see what it is refused: goosepen ext run --trace {self._name}")
        return self._about(lines)

    def refused_host(self, host: str) -> list[str]:
        return self._about([f'was refused {host}; to allow it, add "{host}" to network.hosts'])

    def how_to_grant(self) -> str:
        if self._launch.manifest:
            return f"to grant more, edit {self._launch.manifest.path}"
        name = self._name if shelf.is_name(self._name) else "NAME"
        return f"to grant more: goosepen ext add {name} [--allow-read PATH] [--allow-host HOST] ..."

    def _about(self, lines: list[str]) -> list[str]:
        return [f"extension {self._name}: {lines[0]}", *lines[1:]] if lines else []

    def _withheld(self) -> Iterator[str]:
        for name in self._policy.removed if self._launch.manifest else ():
            secret = looks_secret(name, self._launch.variables[name])
            fix = f"add {name} = {{}} under [secrets]" if secret else "name it in process.env"
            yield f"does not get {name}, which the client has for it; to pass it on, {fix}"

    def _unseen_arguments(self) -> list[str]:
        policy, found = self._policy, []
        words = () if self._launch.url else self._launch.command[1:]
        for word in (word.partition("=")[2] if word[:1] == "-" else word for word in words):
            if "/" in word or word == ".":
                path = follow(word, policy.folder)[0]
                rule = rule_for(path, policy.rules)
                own = rule is not None and rule.origin == OWN_FOLDERS
                if kind_at(path, policy.rules) in (HIDE, TEMP) and os.path.exists(path) and not own:
                    found.append(f"cannot see its argument {path} (files.read, files.write)")
        return found[:_MOST_ARGUMENTS]

    def _lacks(self) -> Iterator[str]:
        policy, manifest = self._policy, self._launch.manifest
        paths = (*manifest.options.read, *manifest.options.write) if manifest else ()
        yield f"  files: {', '.join(paths) or 'only its own code'} (files.read, files.write)"
        yield f"  hosts: {', '.join(map(str, policy.hosts or ())) or 'none'} (network.hosts)"
        names = manifest.secret_names if manifest else ()
        if manifest:
            yield f"  secrets: {', '.join(names) or 'none'} ([secrets], process.env)"
        if not policy.spawn:
            yield "  other programs: it cannot start any (process.spawn = true)"
        if policy.limits.memory:
            yield f"  memory: {values.show_size(policy.limits.memory)} (process.memory)"

    def _not_started(self, number: int) -> str:
        program = self._launch.command[0]
        if number != errno.ENOENT:
            return f"cannot run {program}: {os.strerror(number)}"
        if not (program.startswith("/") and os.path.exists(program)):
            return f"{program}: command not found"
        if kind_at(follow(program)[0], self._policy.rules) in SHOWN:
            return f"the interpreter of {program} is missing, or needs to be in files.read"
        return f"{program} is hidden from its pen, or behind a link that a pen can change"
