"""Which grants may be suggested, and which removed variables are named."""

import os
import socket
import tempfile

import pytest

from goosepen.helpers.denials.offers import (
    agents_worth_naming,
    removed_worth_naming,
    why_not_offered,
)
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather
from goosepen.policy.values import PROFILES
from support.sandbox import TOOLS, Box

FILES = """
    .ssh/id_ed25519 .ssh/config .gnupg/pubring.kbx .aws/credentials .npmrc .config/goosepen/notes
    .config/tool/auth.json .config/tool/colours.toml .config/nvim/init.lua .bashrc other/.env
    other/a.txt keys/site.p12 private/diary.txt tools/bin/x tools/lib/y.py notes/a.txt
    .config/plain/a.toml repo/.git/hooks/pre-push repo/.vscode/tasks.json
    .local/share/applications/a.desktop"""
SOCKETS = "docker.sock s/bus .X11-unix/X0 tmux-1/default engine .gnupg/S.gpg-agent .s.PGSQL.5432"
VARIABLES = {"DATABASE_URL": "postgres://me:pw@db/x", "BW_SESSION": "x", "SSH_AUTH_SOCK": "/x"}
VARIABLES |= {f"SERVICE{n}_TOKEN": "x" for n in range(30)}


@pytest.fixture(scope="module")
def home():
    box = Box(tempfile.mkdtemp(dir=TOOLS / "scratch"), os.geteuid())
    for name in FILES.split():
        box.file(box.home / name)
    box.file(box.home / "keys/deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\n", 0o600)
    box.link(box.home / "innocent", ".ssh/id_ed25519")
    for name in SOCKETS.split():
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(box.folder((box.home / name).parent) / os.path.basename(name)))
    box.env |= VARIABLES | {"DOCKER_HOST": f"unix://{box.home}/engine"}
    box.env["PATH"] += f":{box.home}/tools/bin"
    yield box
    box.close()


@pytest.fixture(scope="module", params=["permissive-open", "restrictive-closed"])
def policy(home, request):
    asked = Options(FLAGS, profile=PROFILES[request.param], hide=("~/private",))
    return resolve(gather(asked, home.env, str(home.project)), ())


NEVER = """
    .ssh .ssh/id_ed25519 .ssh/config innocent .gnupg .aws/credentials .npmrc .kube/config . .. /
    .config .config/goosepen/notes .local/state/goosepen/x .config/tool/auth.json other/.env
    .config/tool keys/site.p12 keys/deploy
    private/diary.txt /etc /tmp /dev/sda /proc/1 .s.PGSQL.5432"""
NOT_WRITTEN = """
    .bashrc .zshrc .gitconfig .config/nvim .config/autostart tools tools/bin/new tools/lib other
    repo/.git/hooks repo/.vscode/tasks.json .local/share/applications /etc/cron.d /usr/local/bin
    work/project/.mcp.json"""


@pytest.mark.parametrize(
    ("flag", "offered", "names"),
    [
        ("--allow-read", False, NEVER),
        ("--allow-write", False, NEVER + NOT_WRITTEN),
        ("--allow-socket", False, SOCKETS.removesuffix(".s.PGSQL.5432") + "notes/a.txt"),
        ("--allow-read", True, "notes notes/a.txt other/a.txt .config/tool/colours.toml tools"),
        ("--allow-write", True, "notes notes/new.md other/a.txt reports .config/plain /dev/kvm"),
        ("--allow-socket", True, ".s.PGSQL.5432"),
    ],
)
def test_paths(policy, home, flag, offered, names):
    paths = [os.path.normpath(home.home / name) for name in names.split()]
    assert [p for p in paths if bool(why_not_offered(flag, p, policy)) == offered] == []


def test_presets_and_variables(policy):
    assert not why_not_offered("--allow-socket", "@ssh", policy)
    assert not why_not_offered("--allow-env", "DATABASE_URL", policy)
    assert why_not_offered("--allow-socket", "@docker", policy)
    for name in ("BW_SESSION", "SSH_AUTH_SOCK", "NOT_SET"):
        assert why_not_offered("--allow-env", name, policy)


def test_only_a_few_removed_variables_are_named(policy):
    assert removed_worth_naming(policy, "make", "Error 1") == ["DATABASE_URL"]
    assert removed_worth_naming(policy, "echo $SERVICE1_TOKEN", "") == ["SERVICE1_TOKEN"]
    assert removed_worth_naming(policy, "", "KeyError: 'SERVICE12_TOKEN'") == ["SERVICE12_TOKEN"]
    assert len(removed_worth_naming(policy, "", " ".join(VARIABLES))) == 5


@pytest.mark.parametrize(
    ("output", "presets"),
    [
        ("git@host: Permission denied (publickey,password).", ["@ssh"]),
        ("error: gpg failed to sign the data", ["@signing"]),
        ("cat: x: Permission denied", []),
    ],
)
def test_an_agent_is_named_by_what_git_says(policy, output, presets):
    assert [grant.value for grant in agents_worth_naming(policy, "make", output)] == presets
