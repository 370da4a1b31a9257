"""Holds one request to the rules for its host, before any of it goes on or gets a secret."""

from collections.abc import Sequence
from contextlib import suppress

import h11

from goosepen.helpers.gate import git, requests
from goosepen.helpers.gate.config import Secret
from goosepen.helpers.gate.heads import Head, Headers
from goosepen.helpers.gate.refusal import Refusal, RefusedPush
from goosepen.helpers.gate.shell.links import Link, Links
from goosepen.helpers.gate.shell.stream import Stream, opening_deadline
from goosepen.helpers.gate.swapping import has_stand_in
from goosepen.policy import hosts, scopes
from goosepen.policy.hosts import ANY_LOGIN, HostRule
from goosepen.policy.narrowing import READING


class Screening:
    def __init__(self, links: Links, link: Link, client: Stream, head: Head) -> None:
        self._links, self._link, self._client, self._head = links, link, client, head
        self._target = link.target
        self._headers: Headers = head.onward(link.target)
        self._request = requests.of(head, self._headers)
        self._push: git.Push | None = None
        self._has_read_body = False

    def check(self) -> bool:
        """Raises Refusal. Returns whether the host has a secret, and takes no other login."""
        secrets = [secret for secret in self._links.config.secrets if secret.is_for(self._target)]
        for secret in secrets:
            if has_stand_in(self._headers, secret):
                self._hold(secret)
        if not self._links.config.any_host:
            self._hold(None)
        if secrets and not self._takes_any_login():
            self._check_logins(secrets)
        return bool(secrets) and not self._takes_any_login()

    def _rules(self, secret: Secret | None) -> list[HostRule]:
        """A secret also goes with what the person has since allowed there in so many words."""
        since = self._links.control.granted + self._link.answered
        if secret:
            rules = secret.hosts + tuple(rule for rule in since if rule.extends_secrets)
        else:
            rules = self._link.rules + since
        return [rule for rule in dict.fromkeys(rules) if rule.grants(self._target)]

    def _hold(self, secret: Secret | None) -> None:
        if self._allows(rules := self._rules(secret)):
            return
        reason, offer = scopes.why_not(rules, self._request, self._target)
        if offer and self._links.config.asks:
            why_not = self._ask(offer)
            if self._allows(self._rules(secret)):
                return
            reason += f", and {why_not}" if why_not else ""
        flag = hosts.flag(offer, secret.name if secret else "") if offer else None
        presets = [rule.preset for rule in rules if rule.preset]
        if presets and not secret and not self._request.methods <= READING:
            reason += "; a preset is for installing"
            flag = hosts.flag(f"{presets[0]}:{hosts.PUBLISH}")
        if self._push and self._push.capabilities & {b"report-status", b"report-status-v2"}:
            self._discard_body()
            raise RefusedPush(reason, self._target, flag, self._push)
        raise Refusal(reason, self._target, flag)

    def _allows(self, rules: Sequence[HostRule]) -> bool:
        if scopes.allows(rules, self._request):
            return True
        if self._has_read_body or self._request.git[0] not in (scopes.PUSH, scopes.LFS_BATCH):
            return False
        self._read_body()
        return scopes.allows(rules, self._request)

    def _check_logins(self, secrets: Sequence[Secret]) -> None:
        request, target = self._request, self._target
        stand_ins = [secret.stand_in.decode() for secret in self._links.config.secrets]
        where = self._links.credentials.foreign(target.host, request, self._headers, stand_ins)
        if not where:
            return
        # An LFS server hands out a login for each file, and the rule has fixed the repository.
        if request.git[0] in (scopes.LFS_GET, scopes.LFS_PUT):
            if scopes.for_repository(self._rules(None), request):
                return
        reason = f"{where} has credentials other than your secret {secrets[0].name}"
        # The offer must allow no request that is not allowed already.
        rules = [] if self._links.config.any_host else self._rules(None)
        fitting = [rule for rule in rules if scopes.allows([rule], request)] or rules
        rule = fitting[0] if fitting else hosts.parse(target.rule, "")
        offer = target.rule + rule.replace(access=(*rule.access, ANY_LOGIN)).scope
        if self._links.config.asks:
            why_not = self._ask(offer)
            if self._takes_any_login():
                return
            reason += f", and {why_not}" if why_not else ""
        raise Refusal(reason, target, hosts.flag(offer))

    def _takes_any_login(self) -> bool:
        rules = [rule for rule in self._rules(None) if ANY_LOGIN in rule.access]
        return bool(rules) and self._allows(rules)

    def _ask(self, offer: str) -> str:
        answer = self._links.control.ask(self._target, rule=offer)
        self._link.answered += answer.rules
        return answer.why_not

    def _read_body(self) -> None:
        """Its start. That is put back, to be passed on as it came."""
        self._has_read_body, request, head = True, self._request, self._head
        if not (found := requests.with_body(request, head, self._client.unread)):
            if head.parser.they_are_waiting_for_100_continue:
                self._client.write(b"HTTP/1.1 100 Continue\r\n\r\n", opening_deadline())
            found = self._client.peek(
                lambda data: requests.with_body(request, head, data), opening_deadline()
            )
        self._request, self._push = found

    def _discard_body(self) -> None:
        """git reads no answer until it has sent all of its objects."""
        parser = self._head.parser
        with suppress(h11.ProtocolError, OSError, Refusal):
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    parser.receive_data(self._client.read(opening_deadline()))
