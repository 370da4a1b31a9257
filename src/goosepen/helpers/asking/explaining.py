"""What a pen's model is told at the end of a command or a call: what was refused, and the way on.

Where the person may be asked for what was refused, the pen's asker puts the question first, and the
model is told the answer.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from goosepen.base.messages import quoted
from goosepen.base.paths import follow
from goosepen.helpers.asking.question import REQUEST
from goosepen.policy import allowed, hosts

if TYPE_CHECKING:
    from goosepen.helpers.asking.askers import Asker, Wants
    from goosepen.helpers.denials.denial import Denial
    from goosepen.policy.allowed import Right

_MOST_TOLD = 8
_READING_CALL = re.compile(r"the call (read|list|search|find|view|stat)(?![a-z])")
_SHELL_ONLY = "It holds for shell commands only, not for your own tools that write or read files."
_SERVERS = f"Servers from earlier commands run on, and only `{REQUEST} --stop-servers` ends them."


class Explainer:
    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._untold: dict[str, None] = {}  # until the end of the command
        self._told_of_servers = False

    def refused_host(self, where: str, why: str, flag: str) -> None:
        if flag.startswith("--secret "):  # in a running session, the secret goes with the rule
            flag = hosts.flag(flag.rstrip("'").partition("@")[2])
        if len(self._untold) < _MOST_TOLD:
            self._untold[f"refused {where}: {why}. {self._asker.how(flag, why)}".strip()] = None

    async def explain(self, command: str, output: str, wants: Wants, *, failed: bool) -> list[str]:
        """What the model is told at the end of a command, or of a tool call that failed."""
        from goosepen.helpers.asking import failures, lacks
        from goosepen.helpers.denials import offers

        lines, self._untold = list(self._untold), {}
        if self._asker.label == "shell":
            self._asker.end()
        if self._asker.label == "shell" and command.split()[:2] == REQUEST.split():
            return [*lines, *await self._request(command, wants)]
        reads = bool(self._asker.pen.report.brokered and _READING_CALL.match(self._asker.during))
        policy, scratch = self._asker.policy, self._asker.pen.report.scratch
        denials = failures.refused(
            output, policy, command, failed=failed, reads=reads, scratch=scratch
        )
        if self._asker.pen.report.brokered and not denials:
            unseen = "\n".join(lacks.unseen_files(self._asker.during, output, self._asker.policy))
            denials = failures.refused(unseen, policy, scratch=scratch)
            lines += [] if denials or lines else await self._other_lacks(output, wants)
        for denial in denials:
            self._asker.pen.refused(denial)
            lines += await self._after(denial, command, wants)
        if failed and self._asker.label == "shell":
            for grant in offers.agents_worth_naming(self._asker.policy, command, output):
                lines.append(f"the user's keys are hidden. {self._asker.how(str(grant))}")
            if names := offers.removed_worth_naming(
                self._asker.policy, command, output, guess=not lines
            ):
                flags = " ".join(f"{allowed.ENV} {name}" for name in names)
                lines.append(
                    f"the sandbox has removed {', '.join(names)}. {self._asker.how(flags)}"
                )
        return list(dict.fromkeys(lines))

    async def _other_lacks(self, error: str, wants: Wants) -> list[str]:
        from goosepen.helpers.asking import lacks

        policy, advice = self._asker.policy, self._asker.pen.report.advice
        if not (advice and self._asker.pen.report.renewable):
            return []
        if lacks.could_not_start_a_program(error, policy):
            what, rights, flags = "refused to start a program", [allowed.SPAWN], allowed.SPAWN[0]
        elif names := lacks.secrets_that_did_not_arrive(error, policy, self._asker.swapped):
            what = f"it has only a stand-in for {', '.join(names)}, and sent that in no header"
            rights = [(allowed.ENV, name) for name in names]
            flags = " ".join(f"--secret {name}" for name in names)
        else:
            return []
        why_not = await self._asker.widen(rights, "", wants) if policy.asks else "nobody is asked"
        if not why_not:
            return [f"{what}. The user has now allowed what it needs. Make the call again."]
        mend = f"to allow what it needs: {advice.granting(flags)}"
        self._asker.pen.tell(f"{what}; {mend}")
        return [f"{what}, and {why_not}. The user can run this, {mend}"]

    async def _after(self, denial: Denial, command: str, wants: Wants) -> list[str]:
        refusal = f"refused to {denial.what} {quoted(denial.subject)}: {denial.reason}"
        if denial.has_a_way:
            return [f"{refusal}."]
        if not (grant := denial.grant) or grant.flag not in allowed.NEED_A_NEW_PEN:
            return [f"{refusal}. Do not look for a way round it."]
        value = follow(grant.value)[0] if grant.value.startswith("/") else grant.value  # a preset
        right = (grant.flag, value + ("/" if grant.new == "folder" else ""))
        if not (self._asker.policy.asks and self._asker.pen.report.renewable):
            return [f"{refusal}. {self._asker.how(as_flags([right]))}"]
        if why_not := await self._asker.widen([right], command, wants):
            return [f"{refusal}, and {why_not}. {self._asker.how(as_flags([right]), why_not)}"]
        again = "Run the command again." if self._asker.label == "shell" else "Make the call again."
        return [f"{refusal}. The user has now allowed it. {again}", *self._after_widening([right])]

    async def _request(self, command: str, wants: Wants) -> list[str]:
        from goosepen.helpers.asking import requested

        try:
            rights = requested.rights(command, self._asker.policy)
        except ValueError as error:
            return [str(error)]
        lines = []
        for text in (value for flag, value in rights if flag == allowed.HOST):
            lines.append(f"{text}: {await self._request_host(text, wants)}")
        others = [right for right in rights if right[0] != allowed.HOST]
        if had := [right for right in others if self._asker.has(*right)]:
            lines.append(f"{as_flags(had)}: shell commands have that already")
        if new := [right for right in others if right not in had]:
            why_not = await self._asker.widen(new, command, wants)
            lines.append(f"{as_flags(new)}: {why_not or 'the user has allowed it'}")
            lines += (
                [self._asker.how(as_flags(new), why_not)] if why_not else self._after_widening(new)
            )
        return list(filter(None, lines))

    async def _request_host(self, text: str, wants: Wants) -> str:
        if why := self._asker.why_forbidden([(allowed.HOST, text)]):
            return f"{why}. Do not look for a way round it."
        if self._asker.policy.shares_network or self._asker.policy.any_host:
            return (
                "it can be reached already"
                if self._asker.policy.any_host
                else "every host can be reached already"
            )
        if not self._asker.policy.asks:
            how = self._asker.how(as_flags([(allowed.HOST, text)]))
            return f"this session asks about no hosts. {how}"
        return "connect to it, and the connection waits while the user is asked"

    def _after_widening(self, rights: Sequence[Right]) -> list[str]:
        if self._asker.label != "shell":
            return []
        has_path = any(flag in (allowed.READ, allowed.WRITE) for flag, _ in rights)
        lines = [_SHELL_ONLY] if has_path else []
        lines += [] if self._told_of_servers else [_SERVERS]
        self._told_of_servers = True
        return lines


def as_flags(rights: Sequence[Right]) -> str:
    return " ".join(f"{flag} {quoted(value)}" for flag, value in rights)
