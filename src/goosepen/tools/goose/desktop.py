"""What Goose Desktop needs of an external backend: an address, a secret key and a certificate.

Desktop keeps the key and the certificate's fingerprint in its settings. So both are made once, and
are kept in goosepen's own folder, which no pen sees. Only Goose's pen is given them.
"""

import datetime
import fcntl
import os
import secrets
import shutil
import socket
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

from goosepen.base.errors import Refused, reason
from goosepen.base.files import make_private_folder, read_bounded, to_null, write_atomically
from goosepen.base.messages import say
from goosepen.policy.folders import Folders

SECRET = "GOOSE_SERVER__SECRET_KEY"
_HOST = "127.0.0.1"
_LIFETIME = datetime.timedelta(days=20 * 365)
_MAX_BYTES = 16 * 1024


@dataclass(frozen=True)
class Identity:
    certificate: str  # the paths of two PEM files
    key: str
    fingerprint: str
    secret: str = field(repr=False)


def identity(folders: Folders) -> Identity:
    folder = f"{folders.own_data}/desktop"
    certificate, key, secret = (f"{folder}/{n}" for n in ("certificate.pem", "key.pem", "secret"))
    try:
        make_private_folder(folder)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(secret):
                write_atomically(secret, secrets.token_hex(32).encode())
            if not os.path.exists(certificate):
                _make_certificate(certificate, key)
        finally:
            os.close(lock)
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        found = x509.load_pem_x509_certificate(read_bounded(certificate, _MAX_BYTES))
        if not (word := read_bounded(secret, _MAX_BYTES).decode().strip()).isalnum():
            raise ValueError("its secret is not letters and digits")
    except (OSError, ValueError) as error:
        raise Refused(
            f"cannot use {folder} ({reason(error)}); remove it to get a new key and certificate"
        ) from None
    return Identity(certificate, key, found.fingerprint(hashes.SHA256()).hex(":").upper(), word)


def _make_certificate(path: str, key_path: str) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "goosepen desktop")])
    names = [x509.IPAddress(ip_address(_HOST)), x509.DNSName("localhost")]
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(False, None), critical=True)
        .sign(key, hashes.SHA256())
    )
    write_atomically(key_path, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    write_atomically(path, certificate.public_bytes(Encoding.PEM))


@dataclass(frozen=True)
class Backend:
    identity: Identity
    port: int
    folder: str

    @property
    def url(self) -> str:
        return f"https://{_HOST}:{self.port}"

    def settings(self) -> list[tuple[str, str]]:
        return [
            ("Server URL", self.url),
            ("Secret key", self.identity.secret),
            ("Certificate fingerprint", self.identity.fingerprint),
            ("Working directory", self.folder),
        ]

    def arguments(self) -> list[str]:
        """With no scheduler, which would start in Goose's pen any recipe that the model wrote."""
        return [
            *("serve", "--platform", "desktop", "--host", _HOST, "--port", str(self.port), "--tls"),
            *("--tls-cert-path", self.identity.certificate, "--tls-key-path", self.identity.key),
        ]

    def variables(self) -> dict[str, str]:
        return {SECRET: self.identity.secret}

    def start_when_ready(self, command: Sequence[str]) -> None:
        """Desktop quits if it finds no backend. A process of its own waits, and then becomes it."""
        if (program := shutil.which(command[0])) is None:
            raise Refused(f"cannot find the program {command[0]}")
        backend = os.getpid()  # which this process is about to become
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            os.setsid()
            if os.fork() == 0:
                self._become(program, command, backend)
        finally:
            os._exit(0)

    def _become(self, program: str, command: Sequence[str], backend: int) -> None:
        to_null(0, 1)
        while not self._answers():
            os.kill(backend, 0)  # raises once it has ended
            time.sleep(0.1)
        given = {"GOOSE_EXTERNAL_BACKEND": "true", "GOOSE_EXTERNAL_BACKEND_URL": self.url}
        say(f"the backend is ready at {self.url}; starting {program}")
        errors = os.dup(2)
        to_null(2)
        try:
            os.execve(program, list(command), os.environ | given | self.variables())
        except OSError as error:
            os.dup2(errors, 2)
            say(f"cannot start Goose Desktop: {reason(error)}")

    def _answers(self) -> bool:
        """With our own certificate, so that the key goes to no other server on that port."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.identity.certificate)
        try:
            with socket.create_connection((_HOST, self.port), timeout=5) as plain:
                context.wrap_socket(plain, server_hostname=_HOST).close()
        except OSError:
            return False
        return True
