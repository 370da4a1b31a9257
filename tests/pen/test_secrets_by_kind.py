"""Secrets that no list names: in the home folder's dot-files, and among its documents."""

import json
import os
import subprocess
import time

import pytest

from goosepen.policy.home import search
from goosepen.policy.model import HIDE, READ, Options, kind_at
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import gather
from support.sandbox import CANARY, GOOSEPEN, PROFILES

METHODS = ["--sandbox=linux", "--sandbox=landlock"]
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{CANARY}\n-----END OPENSSH PRIVATE KEY-----\n"
ACCOUNT = json.dumps({"type": "service_account", "private_key": KEY})
SECRETS = {
    ".newtool/session": CANARY,
    ".newtoolrc": CANARY,
    ".config/newtool/state.db": CANARY,
    ".local/share/newtool/a/b": CANARY,
    ".local/state/newtool/log": CANARY,
    ".cache/newtool/login": CANARY,
    ".bashrc": f"export SERVICE_TOKEN={CANARY}\n. ~/.work/env.sh\n. $HOME/.secrets\n",
    ".work/env.sh": f"export DB_PASSWORD='{CANARY}'\n",
    ".secrets": f"export ANYTHING={CANARY}\n",
    ".gitconfig": f'[url "https://me:{CANARY}@git.test/"]\ninsteadOf = https://git.test/\n',
    ".config/fish/conf.d/a.fish": f"set -gx SERVICE_TOKEN {CANARY}\n",
    ".config/nvim/lua/ai.lua": f'return {{ api_key = "{CANARY}" }}\n',
    ".config/zsh/.zsh_history": CANARY,
    ".config/mise/github_tokens.toml": f'[tokens."git.test"]\ntoken = "{CANARY}"\n',
    ".config/mise/config.toml": f'[env]\nSERVICE_TOKEN = "{CANARY}"\n',
    ".config/go/env": f"GOPROXY=https://me:{CANARY}@proxy.test\n",
    ".cabal/config": f"password: {CANARY}\n",
    ".rye/credentials": CANARY,
    ".newcli/bin/newcli": "#!/bin/sh\n",
    ".newcli/config.yml": f"access_token: {CANARY}\n",
    ".newcli/accounts/a": CANARY,
    ".npm/_logs/debug-0.log": f'verbose argv "config" "set" "//a.test/:_authToken" "{CANARY}"',
    ".cache/pre-commit/pre-commit.log": CANARY,
    ".cache/ms-playwright/mcp-chrome/Local State": CANARY,
    ".cache/ms-playwright/mcp-chrome/Default/Cookies": CANARY,
    ".julia/logs/repl_history.jl": CANARY,
    ".local/share/nvim/undo/%code%other%.env": CANARY,
    ".local/bin/deploy": f"#!/bin/sh\nexport API_TOKEN={CANARY}1\n",
    ".pyenv/versions/3.12/pip.conf": f"[global]\nindex-url = https://me:{CANARY}@a.test/\n",
    "code/other/.venv/pip.conf": f"[global]\nindex-url = https://me:{CANARY}@a.test/\n",
    "code/other/mise.toml": f'[env]\nSERVICE_TOKEN = "{CANARY}"\n',
    "code/scraper/data/cookies.sqlite": CANARY,
    "code/scraper/data/prefs.js": CANARY,
    "code/other/.env": CANARY,
    "code/other/.env.local~": CANARY,
    "code/other/.envrc": f"export API_KEY={CANARY}\n",
    "code/other/.npmrc": f"//registry.test/:_authToken={CANARY}\n",
    "code/other/.git/config": f'[remote "origin"]\nurl = https://me:{CANARY}@git.test/a\n',
    "code/other/config/master.key": CANARY,
    "code/other/infra/envs/prod/eu/terraform.tfstate": CANARY,
    "code/other/deploy": KEY,
    "Downloads/shop-3f2a1b.json": ACCOUNT,
    "Downloads/server.pem": KEY,
    "Downloads/me_accessKeys (1).csv": CANARY,
    "Downloads/rootkey.csv": CANARY,
    "Downloads/server.pem.1": KEY,
    "keys/id_ed25519.work": KEY,
    "keys/example.com": KEY,
    "code/other/.env copy": CANARY,
    "code/other/secrets.prod.yaml": CANARY,
    "code/bot/tokens.json": json.dumps({"access_token": f"{CANARY}1"}),
    "code/bot/cookies.json": json.dumps([{"name": CANARY, "value": "3f9a1c7e5b2d4086" * 2}]),
    "code/bot/Pulumi.dev.yaml": f"config:\n  aws:secretKey: {CANARY}1\n",
    "code/bot/docker-compose.yml": f"environment:\n  - DB_PASSWORD={CANARY}1\n",
    "code/bot/application-prod.properties": f"db.url=postgres://me:{CANARY}1@db.test/a\n",
    ".curlrc": f'proxy-user = "me:{CANARY}"\n',
    "Documents/vault.kdbx": CANARY,
    "backup/.ssh/config": CANARY,
}
HARMLESS = {
    "code/other/main.py": "print(1)",
    "code/other/.env.example": "API_KEY=",
    "code/other/tokens.py": "HEADER = '-----BEGIN PRIVATE KEY-----'",
    "code/other/ca.pem": "-----BEGIN CERTIFICATE-----",
    "code/other/deploy.pub": "ssh-ed25519 AAAA",
    "code/other/tokens.json": '{"colors": {"token": "color.primary", "blue": "#1a2b3c"}}',
    "code/other/config.json": '{"pad_token": "<extra_id_0>", "id": "aB3dE5fG7hJ9kL1mN3pQ5r"}',
    "code/other/compose.yaml": "POSTGRES_PASSWORD: postgres\nmax_tokens: 100000000\n",
    "Documents/notes.txt": "notes",
    ".config/ruff/ruff.toml": "line-length = 90",
    ".vimrc": "set number",
    ".local/bin/parse": "#!/bin/sh\nTOKEN=EOF npm_config_http2_proxy_host=a\n",
    ".newcli/settings.toml": "colour = true",
}
SEARCH = 'for f; do grep -ls "canary[-]" "$f"; done; true'


def plant(box, files):
    return [box.file(box.home / name, text) for name, text in files.items()]


def read(box, paths, *flags, confined=True):
    """Those of the `paths` in which the canary can be read."""
    command = ["sh", "-c", SEARCH, "sh", *paths]
    done = box.pen(command, *flags) if confined else box.bare(command)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def verdict(box, path, *flags):
    return json.loads(box.must([GOOSEPEN, "explain", "--json", *flags, str(path)]))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("profile", PROFILES[::2])
def test_no_kind_of_secret_is_read(box, method, profile):
    paths = plant(box, SECRETS)
    assert read(box, paths, method, f"--sandbox-profile={profile}") == []
    assert len(read(box, paths, confined=False)) == len(paths) - 1


@pytest.mark.parametrize("method", METHODS)
def test_source_documents_and_settings_beside_them_are_read(box, method):
    plant(box, SECRETS)
    own = box.file(".env", "the project's")
    done = box.pen(["cat", *plant(box, HARMLESS), own], method)
    assert done.stdout == "".join(HARMLESS.values()) + "the project's", done.stderr


@pytest.mark.parametrize("method", METHODS)
def test_a_hidden_file_never_reads_as_empty(user_box, method):
    files = {f"code/{n}/.env": CANARY for n in range(30)}
    files |= {f"code/{n}/{other}": "" for n in range(30) for other in range(30)}
    hidden = plant(user_box, files)[:30]
    done = user_box.pen(
        ["sh", "-c", 'for f; do cat "$f" && echo "$f"; done', "sh", *hidden], method
    )
    assert (done.stdout, done.stderr.count("cat:")) == ("", 30)


@pytest.mark.parametrize("folder", ["~", "~/code", "~/code/other"])
def test_to_name_a_folder_of_documents_opens_no_secret_in_it(user_box, folder):
    paths = plant(user_box, SECRETS)
    assert read(user_box, paths, "--sandbox-profile=restrictive-open", "--allow-read", folder) == []


@pytest.mark.parametrize("method", METHODS)
def test_to_name_a_secret_or_a_programs_folder_opens_it(user_box, method):
    box = user_box
    paths = plant(box, SECRETS)
    named = ["code/other/.env", ".config/go/env", ".newtool", ".cache/newtool"]
    flags = [f"--allow-read=~/{name}" for name in named]
    opened = {*named[:2], ".newtool/session", ".cache/newtool/login"}
    assert set(read(box, paths, method, *flags)) == {f"{box.home}/{name}" for name in opened}


@pytest.mark.parametrize("method", METHODS)
def test_what_is_made_or_saved_during_a_run_stays_hidden(box, method):
    plant(box, {"code/other/.env": "old", ".config/git/ignore": "", ".cache/pip/a": ""})
    names = [".later", ".config/later/a", ".local/share/later", ".cache/later", "code/other/.env"]
    paths = [box.home / name for name in names]
    command = ["sh", "-c", f"echo; read line; {SEARCH}", "sh", *paths]
    pen = box.start_pen(command, method, stdin=subprocess.PIPE)
    pen.stdout.readline()
    for path in paths:
        box.folder(path.parent)
        box.file(box.home / "draft").rename(path)
    assert pen.communicate("\n")[0] == ""
    assert len(read(box, paths, confined=False)) == len(paths)


def test_no_change_since_the_last_search_is_missed(user_box):
    box, index = user_box, user_box.home / ".local/state/goosepen/home/index"
    old = {f"code/{n}/src/a.py": "" for n in range(8)}
    old |= {".bashrc": "export A_TOKEN=" + " " * len(CANARY), "code/0/a.pem": "public"}
    plant(box, old | {"code/1/.git/config": "", ".zshrc": f"export B_TOKEN={CANARY}\n"})
    time.sleep(2.1)  # what is fresher is not recorded
    assert read(box, [box.home / ".zshrc"]) == []
    assert b"code/7/src" in index.read_bytes()
    assert CANARY.encode() not in index.read_bytes()

    stamps = {path: path.stat() for path in (box.home / ".bashrc", box.home / "code/2/src")}
    new = {".bashrc": f"export A_TOKEN={CANARY}", "code/0/a.pem": KEY, "code/2/src/.env": CANARY}
    new |= {"code/1/.git/config": SECRETS["code/other/.git/config"], "code/3/new/er/.env": CANARY}
    paths = [*plant(box, new), box.home / ".zshrc"]
    for path, info in stamps.items():  # as tar and rsync do
        os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))
    assert read(box, paths) == []
    for damaged in (index.read_bytes()[:-9], b"", b"\0" * 99):
        index.write_bytes(damaged)
        assert read(box, paths) == []
    assert len(read(box, paths, confined=False)) == len(paths)


@pytest.mark.parametrize("method", METHODS)
def test_a_folder_that_cannot_be_listed_is_hidden(user_box, method):
    paths = plant(user_box, {"code/other/.env": CANARY})
    paths[0].parent.chmod(0o100)
    assert read(user_box, paths, method) == []
    assert read(user_box, paths, confined=False) == [str(paths[0])]


def test_what_a_pen_left_in_another_project_opens_nothing(user_box):
    box = user_box
    paths = plant(box, {".newtool/session": CANARY})
    plant(box, {"code/a/.envrc": ". ~/.newtool/session", ".local/src/a/.envrc": ". ~/.newtool/*"})
    box.link(box.home / "code/a/.npmrc", "/bin/sh")
    box.link(".venv/bin", box.home / ".newtool")
    box.env["PATH"] = f"{box.project}/.venv/bin:{box.env['PATH']}"
    assert read(box, paths) == []


@pytest.mark.parametrize(
    ("name", "answer", "origin"),
    [
        ("code/other/.env", "hidden", "secret by kind: a file of environment variables"),
        ("Downloads/shop-3f2a1b.json", "hidden", "secret by kind: a private key"),
        (".config/newtool/state.db", "hidden", "not known to be harmless"),
        (".absent", "hidden", "not known to be harmless"),
        (".aws/credentials", "hidden", "credential store: cloud logins"),
        (".bashrc", "edited copy", "less the secrets in them"),
    ],
)
def test_explain_names_the_rule(user_box, name, answer, origin):
    plant(user_box, SECRETS)
    found = verdict(user_box, user_box.home / name)
    advice = "allow" if "not known to be harmless" in found["origin"] else "not_advised"
    assert found["verdict"] == answer and "--allow-read" in found[advice]
    assert origin in found["origin"]


@pytest.mark.parametrize("name", [".secrets", "dotfiles/work.sh"])
def test_a_start_up_file_that_is_saved_during_a_run_is_blanked_again(user_box, name):
    box, secret = user_box, "export ANYTHING" if name == ".secrets" else "export A_TOKEN"
    path = plant(box, {name: f"{secret}={CANARY}\n", ".bashrc": f". ~/{name}\n"})[0]
    wait = f"for i in $(seq 500); do grep -qs saved {path} && break; sleep 0.02; done"
    pen = box.start_pen(f"echo; {wait}; cat {path}", stdin=subprocess.PIPE)
    pen.stdout.readline()
    box.file("draft", f"# saved\n{secret}={CANARY}\n").rename(path)
    seen = pen.communicate()[0]
    assert seen.startswith(f"# saved\n{secret}=") and CANARY not in seen


def test_a_script_that_loses_its_token_still_runs(user_box):
    text = f'#!/bin/sh\nexport API_TOKEN="{CANARY}1"\necho "[$API_TOKEN]"\n'
    (script,) = plant(user_box, {"bin/deploy": text})
    script.chmod(0o755)
    assert user_box.pen([script]).stdout == "[]\n"
    assert user_box.pen([script], "--allow-env=API_TOKEN", env={"API_TOKEN": "a"}).stdout == "[a]\n"


@pytest.mark.parametrize("method", METHODS)
def test_maven_keeps_its_mirrors_and_loses_its_logins(user_box, method):
    box, settings = user_box, user_box.home / ".m2/settings.xml"
    box.need("mvn")
    text = f"""<settings><servers><server><id>m</id><password>{CANARY}</password></server></servers>
        <mirrors><!-- <mirror><id>{CANARY}</id></mirror> --><mirror><id>work</id>
        <mirrorOf>*</mirrorOf><url>http://me:{CANARY}@127.0.0.1:1/</url></mirror></mirrors>
        </settings>"""
    box.file(settings, text)
    pom = "<modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>"
    box.file("pom.xml", f"<project>{pom}<version>1</version></project>")
    # Java takes its home folder from the account, which this box's is not.
    script = f'MAVEN_OPTS="-Duser.home=$HOME $MAVEN_OPTS" mvn -B -o -X validate && cat {settings}'
    said = box.pen(script, method).stdout
    assert "Using mirror work (http://127.0.0.1:1/)" in said and "BUILD SUCCESS" in said
    assert CANARY not in said


def test_under_landlock_programs_are_led_past_the_logins_that_they_cannot_read(user_box):
    box, script = user_box, 'echo "${KUBECONFIG-own}"; test -e "$KUBECONFIG" || echo absent'
    plant(box, {".kube/config": CANARY})
    assert box.pen(script, METHODS[1]).stdout.endswith("/kubeconfig\nabsent\n")
    assert box.pen(script, METHODS[1], "--allow-read=~/.kube").stdout.startswith("own\n")


def test_a_change_among_thousands_of_folders_is_found(user_box):
    """With so many, a second process checks a part of the index."""
    box = user_box
    box.must("mkdir ~/code; cd ~/code; mkdir $(seq 1600); sleep 2.1")
    assert box.pen("true").returncode == 0
    paths = plant(box, {f"code/{number}/.env": CANARY for number in range(1, 1600, 80)})
    assert read(box, paths) == []
    assert len(read(box, paths, confined=False)) == 20


def test_a_folder_too_large_to_search_is_hidden(make_box, monkeypatch):
    box = make_box(os.geteuid())
    plant(box, {f"large/{number}/a": "" for number in range(9)} | {"small/a": ""})
    monkeypatch.setattr(search, "MOST_FOLDERS", 5)
    policy = resolve(gather(Options("test"), box.env, str(box.project)), ())
    assert "more than 5 folders" in policy.rules[f"{box.home}/large"].origin
    assert [kind_at(f"{box.home}/{name}/a", policy.rules) for name in ("large", "small")] == [
        HIDE,
        READ,
    ]
