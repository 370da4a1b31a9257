"""What each preset grants. Nothing here connects to anything."""

import json
import os

import pytest

from goosepen.base.errors import Refused
from goosepen.policy import folders, presets
from goosepen.policy.presets import public, user
from support.sandbox import CANARY

PIP, UV, CARGO = ".config/pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml"
MAVEN, PUBLIC = ".m2/settings.xml", "(public)"
PYPI, GO, GEMS = (public.HOSTS[name][0] for name in ("pypi", "go", "rubygems"))
(SUMS,) = public.HOSTS["go checksums"]
BUNDLER_KEY = f"BUNDLE_MIRROR__HTTPS://{GEMS.upper().replace('.', '__')}/"


def index(host, key="index-url", section="global"):
    return f"[{section}]\n{key} = https://{host}/simple\n"


def mirror(of, more=""):
    entry = f"<mirror><mirrorOf>{of}</mirrorOf><url> https://a.test/m2 </url>{more}</mirror>"
    return f'<settings xmlns="urn:settings"><mirrors>{entry}</mirrors></settings>'


def profile(name, more=""):
    entry = f"<repository><id>r</id><url>https://{name}.test/</url></repository>"
    return f"<profile><id>{name}</id>{more}<repositories>{entry}</repositories></profile>"


@pytest.fixture
def expand(tmp_path, monkeypatch):
    """`settings` are variables, or files if they have a dot. The machine's own are not read."""
    read = user.User.text

    def own_files_only(self, path):
        return read(self, path) if path.startswith((str(tmp_path), "~")) else ""

    monkeypatch.setattr(user.User, "text", own_files_only)

    def expand(name, settings, writable=()):
        environment = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": f"{tmp_path}/system", "PATH": ""}
        for key, value in settings.items():
            if "." in key:
                (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / key).write_bytes(value.encode() if isinstance(value, str) else value)
            else:
                environment[key] = value.replace("~", str(tmp_path))
        return presets.expand(name, "flag", folders.find(environment), environment, writable)

    return expand


@pytest.mark.parametrize("name", presets.PRESETS)
def test_with_no_settings_a_preset_is_the_public_registry(expand, name):
    more = {SUMS} if name == "go" else set()
    assert {rule.host for rule in expand(f"@{name.upper()}", {})} == {*public.HOSTS[name], *more}


def test_a_preset_is_for_installing_unless_it_is_named_for_publishing(expand):
    assert {rule.scope for rule in expand("@npm", {})} == {":read,audit"}
    assert {rule.scope for rule in expand("@pypi", {})} == {":read"}
    whole = {*public.HOSTS["pypi"], *public.UPLOADS["pypi"]}
    assert set(map(str, expand("@pypi:publish", {}))) == whole
    by_ssh = {CARGO: 'registries.a.index = "ssh://git@a.test/i"'}
    assert "a.test:22" in map(str, expand("@cargo:publish", by_ssh))
    with pytest.raises(Refused, match="@npm:publish"):
        expand("@npm:read", {})


CASES = [
    ("pypi", {"PIP_INDEX_URL": "HTTPS://A.test:8443/x", PIP: index("b.test")}, "a.test:8443"),
    ("pypi", {"PIP_INDEX_URL": "http://localhost/x"}, "localhost:80"),
    ("pypi", {"PIP_INDEX_URL": "file:///srv/wheels"}, ""),
    ("pypi", {"PIP_INDEX_URL": "", PIP: index("a.test", "Index_URL")}, "a.test"),
    ("pypi", {"PIP_INDEX_URL": f"https://{PYPI}/simple"}, PUBLIC),
    ("pypi", {"PIP_FIND_LINKS": "./wheels http://[::1]:81/"}, f"[::1]:81 {PUBLIC}"),
    ("pypi", {PIP: "[install]\nextra-index-url:\n http://a.test\n http://b.test"},
     f"a.test b.test {PUBLIC}"),
    ("pypi", {PIP: index("a.test"), ".pip/pip.conf": index("b.test")}, "a.test"),
    ("pypi", {"system/pip/pip.conf": index("a.test")}, "a.test"),
    ("pypi", {"PIP_CONFIG_FILE": "~/a.ini", "a.ini": index("a.test"), PIP: index("b.test")},
     "a.test"),
    ("pypi", {"PIP_CONFIG_FILE": os.devnull, PIP: index("a.test")}, PUBLIC),
    ("pypi", {PIP: index("a.test").replace("\n", "\r\n").encode("utf-8-sig")}, "a.test"),
    ("pypi", {"UV_INDEX": "own=https://a.test/ https://b.test/?k=v"}, f"a.test b.test {PUBLIC}"),
    ("pypi", {UV: '[[index]]\nurl = "https://a.test"\ndefault = true'}, "a.test"),
    ("pypi", {UV: '[[index]]\nurl = "https://a.test"'}, f"a.test {PUBLIC}"),
    ("pypi", {"UV_DEFAULT_INDEX": "https://a.test", UV: 'index-url = "https://b.test"'}, "a.test"),
    ("pypi", {"system/uv/uv.toml": 'pip.index-url = "https://a.test"'}, "a.test"),
    ("pypi", {"UV_NO_CONFIG": "1", UV: 'index-url = "https://a.test"'}, PUBLIC),
    ("npm", {".npmrc": '\ufeff; old\r\nregistry = "https://a.test/" ; new\r\n'}, "a.test"),
    ("npm", {".npmrc": "@us:registry=https://a.test/@us/\n#registry=https://b.test"},
     f"a.test {PUBLIC}"),
    ("npm", {".npmrc": "registry=https://b.test", "NPM_CONFIG_REGISTRY": "http://a.test"},
     "a.test"),
    ("npm", {".npmrc": "registry=https://${WHERE}/", "WHERE": "a.test"}, "a.test"),
    ("npm", {"npm_config_userconfig": "~/a.rc", "a.rc": "registry=https://a.test"}, "a.test"),
    ("npm", {".npmrc": "prefix=~/.p", ".p/etc/npmrc": "registry=https://a.test"}, "a.test"),
    ("npm", {".config/pnpm/rc": "registry=https://a.test"}, "a.test"),
    ("npm", {".yarnrc": '"@us:registry" "https://a.test"'}, f"a.test {PUBLIC}"),
    ("npm", {".yarnrc.yml": "npmRegistryServer: https://a.test\n"
             "npmScopes: {us: {npmRegistryServer: '${U:-https://b.test}'}}"}, "a.test b.test"),
    ("cargo", {CARGO: '[source]\ncrates-io.replace-with = "a"\nb.registry = "https://b.test"\n'
               'a.registry = "sparse+https://a.test/"'}, "a.test"),
    ("cargo", {CARGO: '[source]\ncrates-io.replace-with = "v"\nv.directory = "vendor"'}, ""),
    ("cargo", {"CARGO_HOME": "~/.c", ".c/config": 'registries.a.index = "ssh://git@a.test/i"'},
     PUBLIC),
    ("cargo", {CARGO: 'source.crates-io.replace-with = "x-y"\nregistries.x-y.index = "http://b.test"',
               "CARGO_REGISTRIES_X_Y_INDEX": "sparse+https://a.test/"}, "a.test"),
    ("go", {"GOPROXY": "a.test|https://b.test,direct,c.test"}, f"a.test b.test {SUMS}"),
    ("go", {"GOPROXY": f"a.test,https://{GO}", "GOSUMDB": "off"}, f"a.test {PUBLIC}"),
    ("go", {".config/go/env": "GOPROXY=off\nGOSUMDB=b.test+key https://a.test"}, "a.test"),
    ("maven", {MAVEN: mirror("*")}, "a.test"),
    ("maven", {MAVEN: mirror("*,!central")}, f"a.test {PUBLIC}"),
    ("maven", {MAVEN: mirror("*", "<blocked>true</blocked>")}, PUBLIC),
    ("maven", {MAVEN: f"<settings><profiles>{profile('a')}{profile('c')}"
               + profile("b", "<activation><activeByDefault>true</activeByDefault></activation>")
               + "</profiles><activeProfiles><activeProfile>a</activeProfile></activeProfiles>"
               "</settings>"}, f"a.test b.test {PUBLIC}"),
    ("rubygems", {".gemrc": "---\n:sources:\n- https://a.test/\n"}, "a.test"),
    ("rubygems", {".bundle/config": f'---\n{BUNDLER_KEY}: "https://a.test"\n'}, "a.test"),
    ("rubygems", {"BUNDLE_MIRROR__B__TEST": "https://a.test"}, f"a.test {PUBLIC}"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "settings", "hosts"), CASES, ids=range(len(CASES)))
def test_a_preset_follows_the_users_settings(expand, name, settings, hosts):
    wanted = hosts.replace(PUBLIC, " ".join(public.HOSTS[name])).split()
    found = (str(rule).removesuffix(rule.scope) for rule in expand(f"@{name}", settings))
    assert sorted(found) == sorted(wanted)


def test_each_rule_says_where_it_is_from_and_holds_no_login(expand, tmp_path):
    settings = {PIP: index(f"me:{CANARY}@a.test"), "UV_INDEX": f"https://b.test/{CANARY}?{CANARY}"}
    assert {rule.host: rule.origin for rule in expand("@pypi", settings)} == {
        "a.test": f"flag @pypi, from {tmp_path}/{PIP}",
        "b.test": "flag @pypi, from UV_INDEX",
    }


@pytest.mark.parametrize(
    ("name", "place", "content"),
    [
        ("pypi", "PIP_INDEX_URL", f"https://{CANARY}/rest@a.test/"),
        ("pypi", "PIP_INDEX_URL", f"https://me:{CANARY}#x@a.test/"),
        ("pypi", "PIP_INDEX_URL", f"https://b.test\\{CANARY}@a.test/"),
        ("pypi", "PIP_INDEX_URL", f"https://*.test/{CANARY}"),
        ("pypi", PIP, f"password = {CANARY}"),
        ("pypi", UV, f"index-url = {CANARY}"),
        ("npm", ".npmrc", f"{CANARY}\xff".encode("latin-1")),
        ("npm", ".npmrc", CANARY * user.MAX_BYTES),
        ("maven", MAVEN, f"<{CANARY}>"),
        ("rubygems", ".gemrc", f"a: [{CANARY}"),
    ],
    ids=range(10),
)
def test_a_bad_setting_is_refused_by_its_place_and_never_quoted(expand, name, place, content):
    with pytest.raises(Refused) as refusal:
        expand(f"@{name}", {place: content})
    assert place in str(refusal.value) and CANARY not in str(refusal.value)


def test_an_unknown_preset_is_refused_with_the_list(user_box):
    done = user_box.pen(["true"], "--allow-host", "@pip")
    assert done.returncode == 125 and "no preset @pip;" in done.stderr
    assert all(f"@{name}" in done.stderr for name in presets.PRESETS)


def test_a_link_that_a_pen_could_bend_is_not_followed(expand, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/link").symlink_to(tmp_path / "own.rc")
    (tmp_path / ".npmrc").symlink_to("project/link")
    settings = {"own.rc": "registry=https://a.test"}
    assert [rule.host for rule in expand("@npm", settings)] == ["a.test"]
    rules = expand("@npm", settings, [f"{tmp_path}/project"])
    assert tuple(rule.host for rule in rules) == public.HOSTS["npm"]
    assert f"{tmp_path}/.npmrc, so it is ignored" in rules[0].origin


@pytest.mark.parametrize("how", ["by its name", "by a variable", "by a link"])
def test_the_projects_settings_grant_nothing(user_box, how):
    box = user_box

    def granted(folder):
        settings = box.file(folder / ".npmrc", "registry=https://a.test\n")
        (box.home / ".npmrc").unlink(missing_ok=True)
        if how == "by a variable":
            box.env["npm_config_userconfig"] = str(settings)
        elif how == "by a link" or folder == box.outside:
            box.link(box.home / ".npmrc", settings)
        said = box.goosepen("explain", "--json", "--allow-host", "@npm", "a.test").stdout
        return json.loads(said)["allowed"]

    assert granted(box.outside)
    assert not granted(box.project)
