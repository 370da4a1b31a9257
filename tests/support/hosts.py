"""Named test hosts on a network of the test's own, with no link to the machine's.

    with Network(box) as net:
        site = net.serve("files.test")              # HTTP on port 80
        net.serve("files.test", 443, tls=True)      # HTTPS, under `net.authority`
        net.pen("curl https://files.test/", "--allow-host", "files.test")
        assert site.requests == [] and net.looked_up == {"files.test"}

A Network is the same scratch home as its Box, but all that it runs is on the "near" side of a
cable, which stands for the user's machine. Hosts are on the "far" side. Their servers are threads
of the test.
"""

import contextlib
import datetime
import http.server
import ipaddress
import json
import os
import shlex
import socket
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.sandbox import Box, need, words

# The gate refuses the ranges kept for examples, so these are public in form. They exist only here.
NEAR, NEAR_IPV6 = "11.0.0.1", "2a00:11::1"
_FAR = "11.0.1.{}"
_PEM = serialization.Encoding.PEM


class Request(NamedTuple):
    method: str
    path: str
    headers: object  # an email.message.Message
    body: bytes


class Handler(http.server.BaseHTTPRequestHandler):
    """Records each request, and answers with `respond`, which a subclass may replace."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self, request):
        self.reply(f"hello from {self.server.name}\n")

    def reply(self, body, status=200, headers=None):
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
            body = b"".join(self.rfile.read(size + 2)[:-2] for size in sizes)
            self.rfile.readline()
        self.server.requests.append(request := Request(self.command, self.path, self.headers, body))
        self.respond(request)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class Server:
    """Calls `handler(connection, peer, server)` in a thread for each connection."""

    def __init__(self, name, listener, handler, context):
        self.name, self.requests, self.connections = name, [], 0
        self.address, self.port = listener.getsockname()[:2]
        self._listener, self._handler, self._context = listener, handler, context
        listener.listen(4096)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while accepted := self._listener.accept():
                self.connections += 1
                threading.Thread(target=self._attend, args=accepted, daemon=True).start()

    def _attend(self, connection, peer):
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            stack.enter_context(connection).settimeout(100)
            if self._context:
                connection = stack.enter_context(self._context.wrap_socket(connection, True))
            self._handler(connection, peer, self)


class Authority:
    """A certificate authority, whose certificate is at `path`."""

    def __init__(self, path):
        self.path, self._key = Path(path), ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN=test authority {os.urandom(4).hex()}")
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        constraints = x509.BasicConstraints(True, None)
        self.path.write_bytes(self._sign(self._name, self._key, usage, constraints))
        self.path.chmod(0o644)

    def context(self, host):
        """For a server of this name or address."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = (
            x509.IPAddress(ipaddress.ip_address(host)) if _is_address(host) else x509.DNSName(host)
        )
        subject = x509.Name.from_rfc4514_string("CN=test server")
        certificate = self._sign(subject, key, x509.SubjectAlternativeName([name]))
        form = (_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with open(os.memfd_create("server"), "wb", buffering=0) as file:
            file.write(key.private_bytes(*form) + certificate)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _sign(self, subject, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(now - day).not_valid_after(now + day)
        for each in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(each, isinstance(each, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


class Network(Box):
    def __init__(self, box):
        vars(self).update(vars(box))
        self.names = {}  # what the name server answers: a list of addresses for each name
        self.looked_up = set()  # every name that it was asked for
        self._servers, self._placed, self._lock = [], {NEAR, NEAR_IPV6}, threading.Lock()
        self.authority = Authority(self.folder(self.root / "network") / "authority.pem")
        trusting = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
        trusting += ("REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO")
        self.env = box.env | dict.fromkeys(trusting, str(self.authority.path))
        self._start_holder()
        self._replace_system_files()
        cable = "ip link set lo up; ip link set cable up; ip route add default dev cable"
        self.configure("near", "ip link add name cable type veth peer name cable netns {far}")
        self.configure("far", f"{cable}; ip addr add {_FAR.format(254)} dev cable")
        self.configure("near", f"{cable}; ip addr add {NEAR} dev cable")
        self._name_server = self.socket("near", ("127.0.0.1", 53), socket.SOCK_DGRAM)
        threading.Thread(target=self._answer_lookups, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """The box removes the files, and ends what was started."""
        for server in self._servers:
            server.close()
        with self._name_server, contextlib.suppress(OSError):
            self._name_server.shutdown(socket.SHUT_RDWR)
        self._requests.close()
        self._holder.wait()

    def bare(self, command, **more):
        return super().bare(self._entering(command, more), **more)

    def start(self, command, **more):
        return super().start(self._entering(command, more), **more)

    def keywords(self, env=None, **more):
        identity = ("user", "group", "extra_groups")  # nsenter takes it on, once inside
        return {k: v for k, v in super().keywords(env, **more).items() if k not in identity}

    def host(self, name, address=None):
        """Give a name an address, by default a new public one. Returns the address."""
        if _is_address(name):
            address = name
        elif address is None:
            address = self.names.get(name, [_FAR.format(len(self._placed))])[0]
        if name != address and address not in self.names.setdefault(name, []):
            self.names[name].append(address)
        if self._side(address) == "far" and address not in self._placed:
            self._placed.add(address)
            if ":" in address:
                route = "ip -6 route replace default dev cable; ip addr replace {} dev cable nodad"
                self.configure("near", route.format(NEAR_IPV6))
                self.configure("far", route.format(address))
            else:
                self.configure("far", f"ip addr add {address} dev cable")
        return address

    def serve(self, name, port=80, handler=Handler, *, tls=False, address=None):
        """Start a server for a name or an address; a loopback address is the near side's.

        `tls` is True, or an SSLContext. `handler` is a class like Handler, or any function of
        the connection, the peer and the Server.
        """
        address = self.host(name, address)
        context = self.authority.context(name) if tls is True else tls
        listener = self.socket(self._side(address), (address, port))
        self._servers.append(Server(name, listener, handler, context))
        return self._servers[-1]

    def connect(self, address, port):
        """A connection from the near side, as a program outside any pen would make it."""
        connection = self.socket("near", family=_family(address))
        connection.settimeout(30)
        try:
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def socket(self, side, place=None, kind=socket.SOCK_STREAM, family=socket.AF_INET):
        """A socket of the "near" or "far" side, bound to `place` if that is given."""
        (fd,) = self._request(side, [_family(place[0]) if place else family, kind, place])
        os.set_inheritable(fd, False)
        return socket.socket(fileno=fd)

    def configure(self, side, script):
        """Run a shell script with every right over one side's network and the mounts."""
        self._request(side, script)

    def _request(self, side, what):
        with self._lock:
            self._requests.send(json.dumps([side, what]).encode())
            problem, fds, _, _ = socket.recv_fds(self._requests, 65536, 1)
        assert json.loads(problem) == "", problem
        return fds

    def _start_holder(self):
        for program in ("unshare", "nsenter"):
            self.need(program)
        path = f"{self.env['PATH']}:/usr/sbin:/sbin"
        need(any(Path(folder, "ip").exists() for folder in path.split(":")), "ip")
        rights = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        program = [sys.executable, "-I", "-S", Path(__file__).with_name("namespaces.py")]
        self._requests, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._holder = subprocess.Popen(
                ["unshare", *rights, "--net", "--mount", *program], stdin=theirs, env={"PATH": path}
            )

    def _replace_system_files(self):
        """In the network's own mounts, so that no lookup can reach the machine's resolver."""
        account = f"tester:x:{self.uid}:{self.uid}::{self.home}:/bin/sh\n"
        files = {
            "resolv.conf": "nameserver 127.0.0.1\nsearch .\noptions timeout:5 attempts:1\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
            "hosts": "127.0.0.1 localhost\n::1 localhost\n",
            "passwd": account + Path("/etc/passwd").read_text(),  # ssh wants its user to have one
        }
        script = ["if [ -d /run/nscd ]; then mount -t tmpfs none /run/nscd; fi"]
        for name, text in files.items():
            copy = self.file(self.root / "network" / name, text)
            script.append(f"mount --bind {shlex.quote(str(copy))} /etc/{name}")
        self.configure("near", "\n".join(script))

    def _entering(self, command, more):
        if os.geteuid() == 0:
            identity = [f"--setuid={self.uid}", f"--setgid={self.uid}"]
        else:
            identity = ["--user", "--preserve-credentials"]
        enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount", *identity]
        return [*enter, "env", f"--chdir={more.get('cwd', self.project)}", *words(command)]

    def _side(self, address):
        own = address in (NEAR, NEAR_IPV6) or ipaddress.ip_address(address).is_loopback
        return "near" if own else "far"

    def _answer_lookups(self):
        with contextlib.suppress(OSError):
            while (received := self._name_server.recvfrom(512))[0]:
                self._name_server.sendto(self._answer(received[0]), received[1])

    def _answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("latin-1"))
            at += 1 + size
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        self.looked_up.add(name)
        known = [ipaddress.ip_address(address).packed for address in self.names.get(name, [])]
        answers = [packed for packed in known if len(packed) == {1: 4, 28: 16}.get(kind)]
        header = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(answers), 0, 0)
        records = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(a)) + a for a in answers]
        return header + query[12 : at + 5] + b"".join(records)


def _is_address(host):
    return ":" in host or host.replace(".", "").isdigit()


def _family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET
