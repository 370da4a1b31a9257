"""The certificate authorities that the user trusts, gathered into one list."""

from __future__ import annotations

import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, follow
from goosepen.helpers.gate import pem
from goosepen.policy.model import COPY, Policy, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# Each names a file of authorities to some program. All are read, and all are set in the pen.
VARIABLES = (
    *("SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("REQUESTS_CA_BUNDLE", "HTTPLIB2_CA_CERTS", "NODE_EXTRA_CA_CERTS", "npm_config_cafile"),
    *("CARGO_HTTP_CAINFO", "DENO_CERT", "AWS_CA_BUNDLE", "GOOSE_CA_CERT_PATH"),
)
_SYSTEM = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Arch, Alpine, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora
    "/etc/ssl/ca-bundle.pem",  # openSUSE
    "/etc/ssl/cert.pem",
)


def trusted(policy: Policy) -> tuple[str, ...]:
    """Each certificate, for a session that cannot do without them."""
    found = []
    for path, variable in _files(policy).items():
        if can_be_changed(path, policy):
            raise Refused(
                f"{variable or 'a file of authorities'} leads to {follow(path, policy.folder)[0]}, "
                "where a pen could add an authority of its own; move the file out of the project"
            )
        try:
            found += pem.certificates(read_bounded(path, pem.MAX_FILE_BYTES))
        except OSError as error:
            if variable == "SSL_CERT_FILE":
                raise Refused(f"cannot read {variable}: {reason(error)}") from None
    return tuple(dict.fromkeys(found))


def every_file(policy: Policy) -> tuple[str, ...]:
    """For the pen's own programs, which may trust a file that the pen can write."""
    return tuple(map(os.path.realpath, _files(policy)))


def safe_files(policy: Policy) -> tuple[str, ...]:
    """For any other session, whose gate reads them itself."""
    safe = (path for path in _files(policy) if not can_be_changed(path, policy))
    return tuple(filter(os.path.isfile, (follow(path, policy.folder)[0] for path in safe)))


def _files(policy: Policy) -> dict[str, str]:
    """With the variable that names each. As in OpenSSL, SSL_CERT_FILE replaces the system's."""
    given = policy.given
    files = dict.fromkeys(in_registry_settings(policy), "")
    files |= {given[name]: name for name in reversed(VARIABLES) if given.get(name)}
    if not given.get("SSL_CERT_FILE"):
        files.update(dict.fromkeys([path for path in _SYSTEM if os.path.isfile(path)][:1], ""))
    for folder in filter(None, given.get("SSL_CERT_DIR", "").split(":")):
        hashed = [entry.path for entry in entries(folder) if entry.name[8:9] == "."]
        files.update({path: "" for path in hashed if path[-1].isdigit()})
    return files


def can_be_changed(path: str, policy: Policy) -> bool:
    real, links = follow(path, policy.folder)
    return any(is_writable(place, policy.rules) for place in (real, *links))


def in_registry_settings(policy: Policy) -> Iterator[str]:
    """npm's `cafile` and pip's `cert`, which the variables outrank."""
    for rule in policy.of_kind(COPY):
        if rule.path.endswith(("/.npmrc", "/pip.conf")):
            for line in os.fsdecode(rule.content).splitlines():
                key, _, path = line.partition("=")
                if key in ("cafile", "cert") and path.startswith("/"):
                    yield path
