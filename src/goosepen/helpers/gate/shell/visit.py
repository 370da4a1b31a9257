"""One connection from the pen, from its first byte to its last.

The first byte tells SOCKS5 from HTTP, and a connection that knows of no proxy needs neither.
Once the gate has connected to the target, it looks at what the pen sends first. A TLS hello must
name the same host, and so must each plain HTTP request. TLS is ended here only for a host that has
a secret, or that is granted for some requests only. Nothing but checked requests goes to such a
host. All else is passed on unread. For a plain request with an https:// URL, the gate begins TLS
itself. A refusal is worded in whichever protocol the client is speaking at that moment.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from goosepen.helpers.gate import heads, hello, limits, opening, socks
from goosepen.helpers.gate.exchange import Exchange
from goosepen.helpers.gate.heads import Head, Headers
from goosepen.helpers.gate.masking import Frames, Mask
from goosepen.helpers.gate.refusal import Failure, Malformed, Refusal
from goosepen.helpers.gate.shell import dial, endings
from goosepen.helpers.gate.shell.flows import Flow, advance, is_quiet, tunnel
from goosepen.helpers.gate.shell.links import Link, Links
from goosepen.helpers.gate.shell.lookup import hosts_file
from goosepen.helpers.gate.shell.screening import Screening
from goosepen.helpers.gate.shell.stream import READ, Stream, opening_deadline, wait
from goosepen.helpers.gate.swapping import USED, Swap
from goosepen.policy.hosts import WEB_PORTS, Target, can_vouch, same_host

_LINGER_SECONDS = 2.0


class Visit:
    """`direct` is what the program connected to, if not the proxy; `address`, if it named one."""

    def __init__(
        self, links: Links, direct: Target | None, client: Stream, address: str = ""
    ) -> None:
        self._links, self._direct, self._client, self._address = links, direct, client, address
        self._link: Link | None = None
        self._target: Target | None = None
        self._connecting = False
        # How a refusal is put to the client just now, if it can be.
        self._wording: Callable[[Refusal], bytes] | None = None

    @property
    def ends(self) -> tuple[Stream | None, Stream | None]:
        link = self._link
        return self._client, link.stream if link else None

    def serve(self) -> None:
        try:
            if self._direct:
                self._carry(self._open(self._direct))
            else:
                self._as_proxy()
        except Refusal as refusal:
            self._refuse(refusal)
        except OSError as error:
            self._break_off(error)
        except Exception as error:  # its text could quote a request
            self._refuse(Failure(f"a fault in the gate ({type(error).__name__})"))
        else:
            self._drop_link()
            self._client.close()

    def give_up(self, lost: int, reason: str) -> None:
        control = self._links.control
        if link := self._link:
            if lost:
                control.tell("cut", link.target, lost=lost, reason=reason)
            self._links.tell_closed(link, None if link.stream.finished else endings.WITH_THE_PEN)
        elif self._connecting:
            control.tell("unreached", self._target, reason="the command ended first")

    def _as_proxy(self) -> None:
        client, deadline = self._client, opening_deadline()
        self._wording = heads.answer
        if client.peek(lambda data: data[:1], deadline) == socks.VERSION:
            self._as_socks_proxy(deadline)
            return
        head: Head | None = self._read_head(deadline)
        while head:
            if head.target is None:
                raise Malformed("this is the gate, a proxy: a request to it needs a whole URL")
            head.check_host(head.target)
            if head.is_connect:
                link = self._open(head.target)
                client.write(heads.ESTABLISHED)
                self._carry(link)
                return
            last = self._link
            if last is None or (last.target, last.secured) != (head.target, head.wants_tls):
                link = self._open(head.target, plain=not head.wants_tls)
                if head.wants_tls:
                    self._links.secure(link)
            head = self._exchange(head)

    def _as_socks_proxy(self, deadline: float) -> None:
        client, self._wording = self._client, lambda _: socks.NO_METHOD
        if socks.choose_method(client.take(socks.greeting_length, deadline)) != socks.NO_LOGIN:
            raise Malformed("the gate's SOCKS5 takes no login")
        client.write(socks.NO_LOGIN)
        self._wording = socks.reply
        link = self._open(socks.target_of(client.take(socks.message_length, deadline)))
        client.write(socks.reply(None))
        self._carry(link)

    def _carry(self, link: Link) -> None:
        """A tunnel. Nothing of the pen's goes into it before the host that it names is checked."""
        client, target, self._wording = self._client, link.target, None
        greeted = self._pass_greeting(link.stream)
        kind, deadline = opening.OPAQUE, opening_deadline()
        port = WEB_PORTS[0] if self._links.must_read(link) else target.port
        if client.unread and (port in WEB_PORTS or not greeted):
            kind = client.peek(lambda data: opening.protocol(data, port), deadline)
        if kind == opening.TLS:
            self._wording = lambda _: hello.ACCESS_DENIED
            said = client.peek(hello.assemble, deadline)
            link = self._by_name(link, hello.server_name(said))
            hello.check(said, target := link.target)
            self._wording = None
        if kind == opening.HTTP:
            head = self._read_head(deadline)
            self._requests_in(self._by_name(link, head.host_name), head)
        elif not self._links.must_read(link):
            tunnel(client, link.stream)
        elif kind == opening.TLS:
            self._end_tls(link)
        elif client.unread:
            raise Refusal("the gate has to check each request to this host, and cannot read SSH")

    def _by_name(self, link: Link, name: str | None) -> Link:
        """A program finds a name of the hosts file by itself, so only now does it say which."""
        if self._address and name and not same_host(name, link.target.host):
            if name == self._address or (self._address, name) in hosts_file(name):
                return self._open(Target(name, link.target.port))
        return link

    def _pass_greeting(self, server: Stream) -> bool:
        """Pass on what the server says until the client speaks. Returns whether it said any."""
        client, down, before = self._client, Flow(server, self._client, bytes), self._client.sent
        while not client.has_news:
            if down.done:
                if not wait([(client.fd, READ)], limits.HALF_CLOSED_SECONDS):
                    raise TimeoutError
                client.unread = client.receive() or b""
            elif down.writing or server.has_news:
                advance([down])
            elif client.fd in wait([(client.fd, READ), down.awaited], None):
                client.unread = client.receive() or b""
            else:
                down.step()
        return client.sent > before

    def _end_tls(self, link: Link) -> None:
        if not can_vouch(self._links.config.vouches_for, link.target.host):
            self._wording = lambda _: hello.ACCESS_DENIED
            raise Refusal(
                "the gate cannot check HTTPS requests to it, since the session began with no "
                "such rule and without --ask; start it again with the rule, or grant all of it",
                flag=link.target.flag,
            )
        self._links.tls.accept(self._client, link.target.host)
        self._wording = heads.answer
        self._links.secure(link)
        self._requests_in(link, self._next_head(link))

    def _requests_in(self, link: Link, head: Head | None) -> None:
        while head:
            if head.is_connect:
                raise Refusal("it asked for a tunnel inside its tunnel")
            if head.wants_tls and not link.secured:
                raise Malformed("it asks for an https:// URL inside a tunnel with no TLS")
            head.check_host(link.target)
            head = self._exchange(head)

    def _exchange(self, head: Head) -> Head | None:
        """Pass on a request and its response. Returns the next request, if one follows."""
        client, link = self._client, self._link
        assert link
        logins, credentials = self._links.logins, self._links.credentials
        guards_logins = False
        if self._links.must_read(link):
            guards_logins = Screening(self._links, link, client, head).check()
        swap = Swap(logins.secrets_for(link.target), head, link.target, private=link.private)
        for kind, name in sorted(swap.notices - link.notices):
            link.notices.add((kind, name))
            self._links.control.tell(kind, link.target, name=name)
        path, headers, echoes = head.path, swap.headers, swap.echoes
        if guards_logins:
            headers = credentials.without_strange_cookies(link.target.host, headers)

        def hear(status: int, response: Headers) -> None:
            logins.hear(swap.used, link.target, status)
            if guards_logins:
                had_secret = any(kind == USED for kind, _ in swap.notices)
                credentials.learn(link.target.host, response, had_secret=had_secret)

        if link.forwarder:
            path = b"http://" + heads.authority(link.target) + path
            login = dial.login_headers(link.forwarder)
            headers += login
            echoes += [value.split()[1] for _, value in login]  # a proxy's error page may quote it
        mask = Mask(echoes)
        exchange = Exchange(head, mask, hear)
        link.stream.queue(exchange.start(path, headers))
        try:
            _pass_bodies(exchange, client, link.stream)
        except Failure:
            # The server closed it for being idle. Clients retry on a close, but not on a 502.
            if link.reused and not exchange.heard:
                return None
            raise
        finally:
            link.reused = True
            if exchange.answering:
                self._wording = None
        client.unread = exchange.after_request + client.unread
        if exchange.switched:
            link.stream.unread = exchange.after_response + link.stream.unread
            masked = Frames(echoes).stream if exchange.is_websocket else mask.stream
            tunnel(client, link.stream, masked if mask else None)
            return None
        if exchange.reusable and (following := self._next_head(link)):
            return following
        self._part(linger=not exchange.requested or bool(client.unread))
        return None

    def _next_head(self, link: Link) -> Head | None:
        """None if either side ends the idle connection, or the server speaks out of turn."""
        client, server = self._client, link.stream
        while not client.has_news:
            if server.receive() is not None:
                return None
            if client.fd in wait([(client.fd, READ), (server.fd, READ)], None):
                client.unread = client.receive() or b""
        return self._read_head(opening_deadline()) if client.unread else None

    def _read_head(self, deadline: float) -> Head:
        self._wording = heads.answer
        return Head(self._client.take(heads.request_length, deadline))

    def _open(self, target: Target, *, plain: bool = False) -> Link:
        self._drop_link()
        self._target, self._connecting = target, True
        try:
            self._link = self._links.open(target, plain=plain)
        finally:
            self._connecting = False
        return self._link

    def _drop_link(self, reason: str | None = None) -> None:
        if self._link:
            self._links.close(self._link, reason)
            self._link = None

    def _refuse(self, refusal: Refusal) -> None:
        """Where it cannot be put in words, both sides are reset."""
        refusal.target = refusal.target or self._target
        self._links.control.tell(
            refusal.kind, refusal.target, reason=refusal.reason, flag=refusal.flag
        )
        if self._link and not self._wording:
            self._link.stream.reset()
        self._drop_link(refusal.reason)
        if self._wording:
            with suppress(OSError, Refusal):  # it has gone, or does not read
                self._client.write(self._wording(refusal), opening_deadline())
                self._part(linger=True)
                self._client.close()
        self._client.reset()

    def _break_off(self, error: OSError) -> None:
        client, server = self._client, self.ends[1]
        reason = endings.describe(error, client, server, "the server")
        closed = isinstance(error, ConnectionAbortedError) and not (server and server.fault)
        if closed and not client.fault:  # the other side can tell that from the message's framing
            self._drop_link(reason)
            client.close()
        elif not client.fault and (self._wording or not server):
            self._refuse(Failure(reason))
        else:
            client.reset()
            if server:
                server.reset()
            self._drop_link(reason)

    def _part(self, *, linger: bool) -> None:
        """Closing with bytes unread would reset the connection, and could lose the answer."""
        client, deadline = self._client, time.monotonic() + _LINGER_SECONDS
        client.finish()
        while linger and (left := deadline - time.monotonic()) > 0:
            if client.receive() == b"" or not wait([(client.fd, READ)], left):
                return


def _pass_bodies(exchange: Exchange, client: Stream, server: Stream) -> None:
    """Both at once: a server may answer before it has read the request, or while it does."""
    up = Flow(client, server, exchange.from_client)
    down = Flow(server, client, exchange.from_server)
    direct = None
    try:
        while not (exchange.answered or down.whole):
            if down.done:
                raise ConnectionAbortedError
            if exchange.verbatim and not direct:
                down = direct = Flow(server, client, length=exchange.verbatim)
            listening = not up.done and (up.writing or not exchange.after_request)
            flows = [up, down] if listening else [down]
            if exchange.withholds and not down.writing and is_quiet(flows, limits.PAUSE_SECONDS):
                client.queue(exchange.release())
            advance(flows, half_closed=up.done)
    except ConnectionResetError:
        if exchange.answering or client.fault:
            raise
        raise Failure("the connection was reset") from None
    finally:
        down.close()
    client.write(b"")
