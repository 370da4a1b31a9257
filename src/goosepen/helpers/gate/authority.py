"""The session's certificate authority. Its key exists only in the gate's memory.

It can vouch only for the hosts whose TLS the gate ends, and for the names below them. Under `--ask`
and for an agent's shell it can vouch for any host, since the user may add rules later.
"""

import datetime
import os
from collections.abc import Collection, Iterable
from ipaddress import ip_address, ip_network

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from goosepen.policy import hosts

LIFETIME = datetime.timedelta(days=30)  # a pen cannot be handed a new one, so it bounds a session
_CLOCK_SLACK = datetime.timedelta(hours=1)


class Authority:
    """Can vouch only for `granted`, which are the hosts of rules, and the names below them."""

    def __init__(self, granted: Collection[str]) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._start = datetime.datetime.now(datetime.UTC) - _CLOCK_SLACK
        self._name = _name(f"goosepen session {os.urandom(4).hex()}")
        builder = self._begin(self._name, self._key, signs_certificates=True)
        if hosts.ANY_PUBLIC not in granted:
            builder = builder.add_extension(_constraints(granted), critical=True)
        self.certificate = builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.DER)

    def issue(self, host: str) -> bytes:
        """A new key and its certificate, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [
            x509.IPAddress(ip_address(each)) if hosts.is_address(each) else x509.DNSName(each)
            for each in spellings(host)
        ]
        certificate = (
            self._begin(_name("goosepen gate"), key, signs_certificates=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return private + certificate.public_bytes(Encoding.PEM)

    def _begin(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, signs_certificates: bool
    ) -> x509.CertificateBuilder:
        """With the extensions that strict verifiers insist on."""
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=signs_certificates,
            crl_sign=signs_certificates,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        basic = x509.BasicConstraints(signs_certificates, 0 if signs_certificates else None)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(self._start)
            .not_valid_after(self._start + LIFETIME)
            .add_extension(basic, critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer, critical=False)
        )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def spellings(host: str) -> list[str]:
    """A direct connection to the loopback does not show which of these the client will check."""
    local = [hosts.LOCALHOST, *hosts.LOCALHOST_ADDRESSES]
    return local if host in local else [host]


def _constraints(granted: Iterable[str]) -> x509.NameConstraints:
    """A kind of name that the constraints do not mention would be unconstrained."""
    every = sorted({each for host in granted for each in spellings(host.removeprefix("*."))})
    names = [x509.DNSName(host) for host in every if not hosts.is_address(host)]
    addresses = [x509.IPAddress(ip_network(host)) for host in every if hosts.is_address(host)]
    no_address = [x509.IPAddress(ip_network(everything)) for everything in ("0.0.0.0/0", "::/0")]
    return x509.NameConstraints(
        permitted_subtrees=[*(names or [x509.DNSName("invalid")]), *addresses],
        excluded_subtrees=None if addresses else no_address,
    )
