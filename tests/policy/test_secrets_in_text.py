"""Secrets in variables and in package managers' settings."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from goosepen.policy import mirror_formats, mirrors, variables

SECRET = """
    OPENAI_API_KEY AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN GITHUB_PAT PGPASSWORD
    MYSQL_PWD DB_PASS npm_config__auth SENTRY_DSN SSH_AUTH_SOCK BW_SESSION API_KEY2
    SLACK_WEBHOOK_URL GOOGLE_APPLICATION_CREDENTIALS OTEL_EXPORTER_OTLP_HEADERS apikey"""
HARMLESS = """
    PATH PWD OLDPWD HOME GIT_AUTHOR_NAME XAUTHORITY GOPRIVATE KEYBOARD_LAYOUT GOOSE_MAX_TOKENS
    TOKENIZERS_PARALLELISM GOOSE_DISABLE_KEYRING XDG_SESSION_TYPE GIT_CONFIG_KEY_0 SSL_CERT_FILE"""


def test_names():
    names = dict.fromkeys((SECRET + HARMLESS).split(), "x")
    assert variables.withheld(names, ()) == sorted(SECRET.split())


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("redis://:pw@db", True),
        ("https://a https://me:pw@b/", True),
        ("https://" + "t" * 30 + "@host/", True),
        ("ghp_" + "a" * 36, True),
        ("-----BEGIN RSA PRIVATE KEY-----", True),
        ("Server=db;Password=pw", True),
        ("ssh://git@host:22/a", False),
        ("http://proxy:3128/a@b", False),
        ("sk-SK", False),
    ],
)
def test_values(value, secret):
    assert variables.looks_secret("PLAIN", value) == secret


@pytest.mark.parametrize("name", ["http_proxy", "FTP_PROXY", "npm_config_proxy"])
def test_a_proxys_login_needs_no_scheme(name):
    for value in ("me:pw@proxy.test:3128", "me:p/w@proxy.test", "http://me:p/w@proxy.test"):
        assert variables.looks_secret(name, value)
    for value in ("proxy.test:3128", "http://proxy.test:3128", "http://me@proxy.test", ""):
        assert not variables.looks_secret(name, value)
    assert not variables.looks_secret("IMAGE", "python:3@sha256:00")


def test_gits_numbered_settings_go_together():
    names = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraheader"}
    assert variables.withheld(names | {"GIT_CONFIG_VALUE_0": "x"}, ()) == []
    assert len(variables.withheld(names | {"GIT_CONFIG_VALUE_0": "Authorization: x"}, ())) == 3


def test_a_copy_keeps_mirrors():
    text = "[global]\r\nindex_url: https://me:pw@a/simple # pw\r\nfind-links =\n  https://pw@b/?pw\npw=1"
    expected = "[global]\nindex_url=https://a/simple\nfind-links=\n    https://b/\n"
    assert mirrors.without_logins(text, ["index-url", "find-links"]) == expected


LINES = ["registry=http://u:SECRET@h/", "//h/:_authToken=SECRET", "_auth = SECRET", "# SECRET"]
LINES += ["  SECRET", "[a]", "@s:registry=http://SECRET@h", "registry=u:SECRET@h ;SECRET", "SECRET"]
LINES += [" http://h/?token=SECRET", "password: SECRET", "registry=http://u:a@SECRET@h"]


@given(st.lists(st.sampled_from(LINES)), st.sampled_from(["\n", "\r\n"]))
def test_no_arrangement_of_lines_lets_a_login_through(lines, ending):
    assert "SECRET" not in mirrors.without_logins(ending.join(lines), ["registry"])


def test_a_toml_copy_keeps_its_settings():
    text = (
        '[registries.a]\nindex = "sparse+https://me:SECRET@a/i/"\ntoken = "SECRET"\n# SECRET\n'
        'b = { index = "x", token = "SECRET" }\n[build]\njobs = 2\n'
    )
    expected = '[registries.a]\nindex = "sparse+https://a/i/"\n[build]\njobs = 2\n'
    assert mirrors.toml_without_logins(text) == expected


MAVEN = """<settings xmlns="x"><servers><server><password>SECRET</password></server></servers>
<profiles><profile><id>w</id><properties><url>SECRET</url></properties><repositories><repository>
<url><![CDATA[https://me:SECRET@m.test/a&b?k=SECRET]]></url></repository></repositories></profile>
</profiles></settings>"""
YARN = """npmAuthToken: SECRET
npmRegistryServer: "https://me:SECRET@m.test/a" # SECRET
unsafeHttpWhitelist:
- m.test
npmScopes:
  co:
    npmAuthIdent: me:SECRET
    npmRegistryServer: https://m.test/b
  flow: {npmAuthToken: SECRET}
npmRegistries:
  //m.test:
    npmRegistryServer: SECRET
"""


def test_maven_keeps_the_repositories_of_its_profiles():
    root = ElementTree.fromstring(kept := mirror_formats.maven(MAVEN))
    assert root.findtext("profiles/profile/repositories/repository/url") == "https://m.test/a&b"
    assert "SECRET" not in kept and mirror_formats.maven(MAVEN[:-3]) == "<settings/>\n"


def test_yarn_keeps_its_registries():
    assert YAML(typ="safe").load(mirror_formats.yaml(YARN)) == {
        "npmRegistryServer": "https://m.test/a",
        "unsafeHttpWhitelist": ["m.test"],
        "npmScopes": {"co": {"npmRegistryServer": "https://m.test/b"}},
    }
    old = 'registry "https://me:SECRET@m.test/"\r\n"//m.test/:_authToken" SECRET\nstrict-ssl false'
    assert mirror_formats.yarn_1(old) == '"registry" "https://m.test/"\n"strict-ssl" false\n'


def test_gradle_keeps_its_mirrors_and_the_names_of_the_rest():
    text = "repoUrl = https\\://me:SECRET@m.test/\npw=a\\\n SECRET=x\nhook=https://c.test/SECRET\n"
    text += "# a=SECRET\nsystemProp.http.proxyPassword=SECRET\norg.gradle.jvmargs=-Dp=SECRET\n"
    assert mirror_formats.gradle(text) == "repoUrl=https://m.test/\npw=\nhook=\n"


@pytest.mark.parametrize("form", ["maven", "yaml", "yarn_1", "gradle"])
@given(text=st.text(" \n\t\"':=-#[]{}<>/\\@a") | st.text(), cut=st.integers(0, 300))
def test_no_text_breaks_a_reader_of_mirrors(form, text, cut):
    sample = MAVEN if form == "maven" else YARN
    assert isinstance(getattr(mirror_formats, form)(sample[:cut] + text + sample[cut:]), str)
