"""`--allow-socket @ssh` and `@signing`, with the real programs, by following goosepen's advice."""

import re
import shlex
import shutil

import pytest

from support import services
from support.hosts import Network
from support.sandbox import CANARY, wait_for, wait_until_asleep

HOST = "git.test"
COMMIT = "git commit -q --allow-empty -m signed && git verify-commit HEAD"
CLOSED = ("--sandbox-profile", "restrictive-closed")
LANDLOCK = "--sandbox=landlock"


@pytest.fixture
def net(user_box):
    with Network(user_box) as network:
        yield network


def advised(text):
    """The flags in all of goosepen's advice."""
    found = re.findall(r"(?:to allow|agent instead): (.*)|pass (--.*)", text)
    return [word for pair in dict.fromkeys(found) for word in shlex.split("".join(pair))]


def passes(box, script, *flags):
    done = box.pen(script, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ssh_agent(box, key):
    """As under tmux, the variable names a link to the socket."""
    server = box.start([box.need("ssh-agent"), "-D", "-a", agent := box.outside / "agent"])
    wait_for(agent.exists), wait_until_asleep(server.pid)  # it binds, and only then listens
    box.env["SSH_AUTH_SOCK"] = str(box.link(box.home / ".ssh" / "current", agent))
    box.must(["ssh-add", key])


def test_git_over_ssh(net):
    ssh_agent(net, key := services.sshd(net, HOST))
    net.file(net.home / ".ssh/config", f"Include more/*\nHost *\n  SetEnv A={CANARY}\n")
    alias = f"Host work\n  HostName={HOST}\n  IdentityFile {key}\n  IdentitiesOnly yes\n"
    net.file(net.home / ".ssh/more/work", f"{alias}  ControlMaster auto\n  ControlPath ~/.ssh/%C\n")
    fetch = f"git ls-remote work:{services.repository(net)}"
    assert advised(net.pen(fetch).stderr) == ["--allow-socket", "@ssh"]
    flags = advised(net.pen(fetch, "--trace").stderr)
    assert set(flags) == {"--allow-socket", "@ssh"}
    gated = [*CLOSED, f"--allow-host={HOST}:22"]
    for more in ([], [LANDLOCK], gated, [*gated, LANDLOCK]):
        said = passes(net, f"{fetch} && ! cat {key} && (cat ~/.ssh/*; true)", *flags[:2], *more)
        assert "HEAD" in said and "PRIVATE KEY" not in said and CANARY not in said
    learned = net.goosepen("learn", *flags[:2], f"--allow-host={HOST}:22", "--", "sh", "-c", fetch)
    assert "--allow-socket @ssh" in learned.stdout and ".ssh" not in learned.stdout


@pytest.mark.parametrize("named", ["{key}", "{key}.pub", "key::{public}"])
def test_signing_with_ssh(net, named):
    key = net.folder(net.home / ".ssh") / "signing"
    net.must(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
    ssh_agent(net, key)
    public = key.with_suffix(".pub").read_text().strip()
    signers = net.file(net.home / ".ssh/signers", f"test@localhost {public}\n")
    net.must(f"""git init -q && git config --global commit.gpgsign true
        git config --global gpg.format ssh && git config gpg.ssh.allowedSignersFile {signers}
        git config --global user.signingkey '{named.format(key=key, public=public)}'""")
    flags = advised(net.pen(COMMIT).stderr)
    assert flags == ["--allow-socket", "@signing"]
    passes(net, f"{COMMIT} && ! cat {key}", *flags)
    passes(net, f"{COMMIT} && ! cat {key}", *flags, *CLOSED, LANDLOCK)


@pytest.mark.parametrize("layout", ["at home", "in /run", "in /run, from elsewhere"])
def test_signing_with_gpg(net, layout):
    net.need("gpg-agent")
    script = "mount -t tmpfs none /run"  # in this network's own mounts
    if "/run" in layout:
        net.env["XDG_RUNTIME_DIR"] = runtime = f"/run/user/{net.uid}"
        script += f"; mkdir /run/user; install -d -m 700 -o {net.uid} {runtime}"
    net.configure("near", script)
    if "elsewhere" in layout:
        (keys := net.folder(net.outside / "keys")).chmod(0o700)
        net.env["GNUPGHOME"] = str(keys)
    try:
        net.must("""git init -q && git config --global commit.gpgsign true
            gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@localhost>' ed25519
            gpg -qk; gpgconf --kill gpg-agent""")
        assert net.must("gpg --export-secret-keys | wc -c; gpgconf --kill gpg-agent") != "0\n"
        wait_for(lambda: net.bare("test -S $(gpgconf --list-dirs agent-extra-socket)").returncode)
        said = net.pen(COMMIT, "--trace").stderr
        assert set(flags := advised(said)) == {"--allow-socket", "@signing"}, said
        net.must(re.search("first run: (.*)", said)[1])
        export = f"{COMMIT} && gpg --export-secret-keys | wc -c"
        assert passes(net, export, *flags) == "0\n"
        assert passes(net, export, *flags, *CLOSED, LANDLOCK) == "0\n"
        net.must("git verify-commit HEAD")
    finally:
        net.bare("gpgconf --kill all")


def test_a_preset_says_what_it_lacks(user_box):
    for word, advice in ("@ssh", "ssh-add"), ("@signing", "gpgconf --launch"), ("@x", "@ssh and"):
        done = user_box.pen("true", "--allow-socket", word)
        assert done.returncode == 125 and advice in done.stderr


@pytest.mark.parametrize("word", ["@ssh", "$SSH_AUTH_SOCK"])
def test_settings_and_manifests_take_the_same_words(net, word):
    box, key = net, net.folder(net.home / ".ssh") / "id"
    box.must(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", CANARY, "-f", key])
    ssh_agent(box, key)
    box.env["SSH_AUTH_SOCK"] = str(box.outside / "agent")
    settings = box.file(box.home / ".config/goosepen/config.toml", f"network.sockets = ['{word}']")
    assert CANARY in passes(box, "ssh-add -l")
    settings.unlink()
    command = ["sh", "-c", f"exec {shutil.which('ssh-add')} -l >&2"]
    added = box.goosepen("ext", "add", "keys", "--yes", "--allow-socket", word, "--", *command)
    assert added.returncode == 0, added.stderr
    assert CANARY in box.goosepen("ext", "run", "keys").stderr
