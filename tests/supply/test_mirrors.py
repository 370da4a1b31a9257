"""The user's own mirrors and certificate authority."""

import base64
import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.registry import Registry
from support.sandbox import CANARY

PEM = serialization.Encoding.PEM


def certificate(name, key, authority_key, extension):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    public, serial = key.public_key(), x509.random_serial_number()
    made = x509.CertificateBuilder(named("test"), named(name), public, serial, now - day, now + day)
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    made = made.add_extension(extension, True).add_extension(issuer, False)
    made = made.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
    if key is authority_key:
        made = made.add_extension(x509.KeyUsage(*[False] * 5, True, *[False] * 3), True)
    return made.sign(authority_key, hashes.SHA256()).public_bytes(PEM)


@pytest.fixture
def mirror(supply):
    """Over TLS, and vouched for by ~/authority.pem alone."""
    box, (signer, key) = supply.box, (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = certificate("test", signer, signer, x509.BasicConstraints(True, None))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    chain = certificate("mirror", key, signer, address) + key.private_bytes(PEM, *plain)
    box.file(box.home / "authority.pem", authority)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(box.file(box.outside / "server.pem", chain))
    with Registry(context) as mirror:
        yield mirror


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_pips_settings_file_is_followed_by_either_tool(supply, mirror, tool):
    box = supply.box
    if tool == "pip":
        supply.without_uv()
    mirror.python("greet", "1.0")
    del box.env["PIP_INDEX_URL"]
    settings = f"[global]\nindex-url = {mirror.url}/simple\ncert = {box.home}/authority.pem\n"
    settings += "extra-index-url =\nfind-links =\n"
    box.env["PIP_CONFIG_FILE"] = str(box.file(box.home / "pip.conf", settings))
    assert supply.install("uvx greet")["version"] == "1.0"


def test_a_scopes_registry_is_followed_and_verified(supply, mirror):
    box = supply.box
    box.need("npm")
    mirror.node("@ours/greet", "1.0.0")
    settings = f"@ours:registry={mirror.url}/npm/\n//127.0.0.1:{mirror.port}/:_authToken={CANARY}\n"
    box.file(box.home / ".npmrc", settings)
    refusal = supply.refusal("npx @ours/greet")
    assert "certificate" in refusal
    box.file(box.home / ".npmrc", f"{settings}cafile={box.home}/authority.pem\n")
    assert supply.install("npx @ours/greet")["version"] == "1.0.0"
    assert set(mirror.logins) == {f"Bearer {CANARY}"}


@pytest.mark.parametrize("start", ["uvx --index-url {}/simple", "npx --registry={}/npm/"])
def test_a_commands_own_registry_is_kept_apart(supply, start):
    supply.box.need("npm")
    with Registry() as other:
        other.python("greet", "1.0")
        other.node("greet", "1.0.0")
        installed = supply.install(f"{start.format(other.url)} greet")
    assert other.url in installed["pinned"][-2]
    assert supply.found(f"{installed['ecosystem']}:greet") is None


def test_a_command_cannot_take_a_login_by_the_name_of_its_index(supply):
    login = {"UV_INDEX_OURS_USERNAME": "me", "UV_INDEX_OURS_PASSWORD": CANARY}
    with Registry() as other:
        other.python("greet", "1.0")
        other.login = "Basic " + base64.b64encode(f"me:{CANARY}".encode()).decode()
        index = f"ours={other.url}/simple"
        supply.refusal(f"uvx --default-index {index} greet", env=login)
        assert other.login not in other.logins
        supply.install("uvx greet", env=login | {"UV_DEFAULT_INDEX": index})


def test_a_folder_of_wheels_is_followed(supply, registry):
    registry.python("greet", "1.0")
    name, wheel = registry.files.popitem()
    folder = supply.box.file(supply.box.home / "wheels" / name, wheel).parent
    assert supply.install("uvx greet", env={"PIP_FIND_LINKS": str(folder)})["version"] == "1.0"


def test_npms_ignore_scripts_is_followed(supply, registry):
    supply.box.need("npm")
    registry.node("greet", "1.0.0", scripts={"postinstall": "exit 1"})
    supply.install("npx greet", env={"NPM_CONFIG_IGNORE_SCRIPTS": "true"})


def test_only_a_local_index_may_name_a_local_file():
    from goosepen.plan.supply.inside.fetch import followed

    assert followed("file:///index/a/", "../a.whl") == "file:///index/a.whl"
    assert followed("http://127.0.0.1/simple/a/", "/a.whl") == "http://127.0.0.1/a.whl"
    with pytest.raises(SystemExit, match="a file on this machine"):
        followed("http://127.0.0.1/simple/a/", "FILE:///index/a.whl")
