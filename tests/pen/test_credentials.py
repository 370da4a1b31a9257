"""Credential stores, secret variables and --hide."""

import subprocess

import pytest

from support.sandbox import CANARY, GOOSEPEN, PROFILES, need

STORES = """
    .ssh/id_ed25519 .gnupg/private-keys-v1.d/a.key .aws/credentials .azure/msal_token_cache.json
    .config/gcloud/credentials.db .kube/config .docker/config.json .netrc .git-credentials
    .config/gh/hosts.yml .config/git/credentials .npmrc .pypirc .cargo/credentials.toml
    .m2/settings.xml .gradle/gradle.properties .cache/huggingface/token .config/pip/pip.conf
    .mozilla/firefox/a/logins.json .config/google-chrome/Default/Cookies .cache/chromium/a
    .local/share/keyrings/login.keyring .password-store/a.gpg .config/goose/secrets.yaml
    .config/goose/githubcopilot/info.json .local/share/goose/sessions/sessions.db .claude.json
    .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .bash_history .zsh_history
    .local/share/fish/fish_history .config/goosepen/extensions/a.toml .local/state/goosepen/a
    .local/share/goosepen/a"""
PATTERN = CANARY.replace("-", "[-]")  # the journal holds each command, and must not match
SEARCH = f'grep -Rls {PATTERN} "$@"; true'


def found(box, *flags, where=None, confined=True, **more):
    command = ["sh", "-c", SEARCH, "sh", where or box.home]
    done = box.pen(command, *flags, **more) if confined else box.bare(command, **more)
    assert done.returncode == 0, done.stderr
    return sorted(done.stdout.split())


@pytest.mark.parametrize("profile", PROFILES)
def test_stores_are_hidden_in_every_profile(box, profile):
    for name in STORES.split():
        box.file(box.home / name)
    plain = box.file("plain")
    assert len(found(box, confined=False)) == len(STORES.split()) + 1
    assert found(box, "--sandbox-profile", profile) == [str(plain)]


@pytest.mark.parametrize("flag", ["--allow-read", "--allow-write", "--project"])
def test_granting_the_home_folder_opens_no_store(box, flag):
    for name in STORES.split():
        box.file(box.home / name)
    plain = box.file(box.home / "plain")
    assert found(box, "--sandbox-profile=restrictive-open", flag, box.home) == [str(plain)]
    box.pen("echo x > ~/.ssh/authorized_keys; mv ~/.config ~/moved; rm -f ~/.netrc", flag, box.home)
    kept = [path for path in found(box, confined=False) if "/checkpoints/" not in path]
    assert len(kept) == len(STORES.split()) + 1
    assert not {"moved", "authorized_keys"} & {path.name for path in box.home.rglob("*")}


def test_stores_that_are_links_are_hidden_where_they_lead(box):
    for link, real in {".aws": "aws/credentials", ".netrc": "netrc", ".ssh/id": "key"}.items():
        box.file(box.outside / real)
        box.link(box.home / link, box.outside / real.partition("/")[0])
    box.file(box.outside / "config/gh/hosts.yml")
    box.link(box.home / ".config", "../outside/config")
    box.link(box.home / ".bash_history", "/dev/null")
    plain = box.file(box.outside / "plain")
    assert found(box, where=box.root) == [str(plain)]
    assert len(found(box, where=box.root, confined=False)) == 9


def test_a_store_linked_into_the_project_is_hidden_there(box):
    box.link(box.home / ".ssh", box.file("dotfiles/ssh/id").parent)
    assert found(box, where=".") == []
    assert box.pen("mv dotfiles moved").returncode != 0


def test_stores_moved_by_variables_are_hidden(box):
    env = {
        "XDG_CONFIG_HOME": str(box.file(box.outside / "c/gh/hosts.yml").parents[1]),
        "XDG_STATE_HOME": str(box.file(box.outside / "s/goosepen/a").parents[1]),
        "GNUPGHOME": str(box.file(box.outside / "g/key").parent),
        "KUBECONFIG": f"{box.file(box.outside / 'k1')}:{box.file(box.outside / 'k2')}",
        "CARGO_HOME": str(box.file(box.outside / "cargo/credentials.toml").parent),
        "XDG_RUNTIME_DIR": str(box.file(box.outside / "run/auth.json").parent),
    }
    assert found(box, where=box.outside, env=env) == []
    assert len(found(box, where=box.outside)) == 7


def test_a_second_mount_of_the_home_folder_hides_the_same(user_box):
    box = user_box
    box.file(box.home / ".ssh/id")
    box.file(box.home / "plain")
    search = f"grep -rl {PATTERN} {box.outside}"
    script = f"mount --bind ~ {box.outside} && {search} | wc -l && {GOOSEPEN} run -- {search}"
    done = box.bare([box.need("unshare"), "-rm", "sh", "-c", script])
    assert done.stdout.split() == ["2", f"{box.outside}/plain"], done.stderr


def test_stores_made_or_replaced_during_a_run_stay_hidden(box):
    box.file(box.home / ".netrc", "old")
    box.folder(box.home / ".config")
    box.folder(box.home / ".cargo")
    script = f"echo ready; read line; grep -rls {PATTERN} ~; cat ~/.netrc ~/.aws/credentials"
    pen = box.start_pen(script, stdin=subprocess.PIPE)
    assert pen.stdout.readline() == "ready\n"
    box.file(box.home / "draft").rename(box.home / ".netrc")
    for name in (".aws/credentials", ".config/gh/hosts.yml", ".cargo/credentials.toml"):
        box.file(box.home / name)
    assert pen.communicate("\n")[0] == ""
    assert len(found(box, confined=False)) == 4


def test_naming_something_in_a_store_opens_only_that(box):
    known = box.file(box.home / ".ssh/known_hosts")
    box.file(box.home / ".ssh/id")
    assert found(box, "--allow-read", known) == [str(known)]


@pytest.mark.parametrize("flag", ["--allow-read", "--allow-write", "--project"])
def test_no_flag_opens_goosepens_own_folders(user_box, flag):
    done = user_box.pen("true", flag, user_box.folder(user_box.home / ".config/goosepen"))
    assert done.returncode == 125
    assert "goosepen's own folder" in done.stderr


def test_a_pen_cannot_plant_settings_for_the_next_run(box):
    plant = (
        "mkdir -p ~/.config/goosepen && echo \"files.write=['/']\" > ~/.config/goosepen/config.toml"
    )
    box.pen(plant, "--project", box.home)
    assert not (box.home / ".config/goosepen/config.toml").exists()
    box.must(plant)


def test_registry_settings_keep_their_mirror_and_lose_their_logins(user_box):
    npmrc = f"registry=http://me:{CANARY}@127.0.0.1:1/\n//127.0.0.1:1/:_authToken={CANARY}\n"
    user_box.file(user_box.home / ".npmrc", npmrc)
    assert user_box.pen("cat ~/.npmrc").stdout == "registry=http://127.0.0.1:1/\n"


def test_root_cannot_read_the_systems_password_hashes(make_box, uid):
    box = make_box(uid)
    assert box.pen("test -s /etc/shadow && test -r /etc/shadow").returncode == 1
    if uid == 0:
        need(box.bare("test -s /etc/shadow").returncode == 0, "/etc/shadow")


def test_secret_variables_are_nowhere_in_the_pen(box):
    env = dict.fromkeys(["OPENAI_API_KEY", "GH_TOKEN", "db_password"], CANARY)
    env |= {"DATABASE_URL": f"postgres://me:{CANARY}@db/x", "EDITOR": "vi"}
    script = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/1/mem | tr '\\0' '\\n'"
    done = box.pen(script, env=env | {"RUST_LOG": "debug"})
    assert "EDITOR=vi" in done.stdout
    assert CANARY not in done.stdout + done.stderr
    kept = box.pen("echo $GH_TOKEN$OPENAI_API_KEY", "--allow-env", "GH_TOKEN", env=env)
    assert kept.stdout == f"{CANARY}\n"


def test_hidden_project_files_cannot_be_read_changed_or_moved(box):
    files = [box.file(name) for name in (".env", "deep/er/key", "secrets/a", "real.env")]
    box.link("linked.env", "real.env")
    hide = [f"--hide={name}" for name in (".env", "deep/er/key", "secrets", "linked.env")]
    attempts = "ln .env a; mv .env b; mv deep c; mv secrets d; rm linked.env; echo x > .env"
    done = box.pen(f"{attempts}; echo y > secrets/a; grep -r {CANARY} .", *hide)
    assert done.stdout.split() == []
    assert [file.read_text() for file in files] == [CANARY] * 4
    assert (box.project / "linked.env").is_symlink()


def test_hide_beats_a_grant(box):
    key = box.file(box.outside / "private/key")
    assert found(box, "--allow-read", key, "--hide", key.parent, where=box.outside) == []


def test_git_does_not_record_a_hidden_file_as_empty(box):
    box.file(".env")
    box.file("code", "1")
    box.must("git init -q")
    assert box.pen("git add -A && git commit -qm 1", "--hide", ".env").returncode == 0
    assert box.must("git ls-files") == "code\n"
    box.must("git add .env && git commit -qm 2")
    done = box.pen("git add -A; git commit -qm 3", "--hide", ".env")
    assert "git tracks it" in done.stderr
    assert box.must("git show HEAD:.env") == CANARY


def test_a_hidden_file_that_an_editor_saves_is_hidden_again(box):
    box.file(".env", "old")
    box.file(box.home / ".config/goosepen/config.toml", 'files.hide = [".env", "later.env"]')
    covered = "for i in $(seq 500); do test -s .env -o -s later.env && sleep 0.02; done"
    pen = box.start_pen(f"echo; read line; {covered}; cat .env later.env", stdin=subprocess.PIPE)
    pen.stdout.readline()
    box.file("draft").rename(box.project / ".env")
    box.file("later.env")
    out, errors = pen.communicate("\n")
    assert out == ""
    assert ".env was written anew" in errors
    assert (box.project / ".env").read_text() == CANARY


def test_a_hidden_file_in_a_protected_folder_is_hidden_again(user_box):
    user_box.file(".claude/hooks/a", "old")
    covered = "for i in $(seq 500); do test -s .claude/hooks/a && sleep 0.02; done"
    script = f"echo; read line; {covered}; cat .claude/hooks/a"
    pen = user_box.start_pen(script, "--hide=.claude/hooks/a", stdin=subprocess.PIPE)
    pen.stdout.readline()
    user_box.file("draft").rename(user_box.project / ".claude/hooks/a")
    assert pen.communicate("\n")[0] == ""


def test_a_repository_made_below_does_not_shed_the_users_hide(user_box):
    user_box.file(".env")
    user_box.file(user_box.home / ".config/goosepen/config.toml", 'files.hide = [".env"]')
    user_box.must("git init -q; git init -q src")
    assert user_box.pen("cat ../.env", cwd=user_box.project / "src").stdout == ""


def test_a_named_folder_says_what_stays_hidden_in_it(user_box):
    box = user_box
    for name in (".cargo/credentials.toml", "other/.env", "other/a.txt", "notes/a.txt"):
        box.file(box.home / name)
    flags = ["--allow-write=~/.cargo", "--allow-read=~/other", "--allow-read=~/notes"]
    done = box.pen("cat ~/.cargo/* ~/other/.env 2>/dev/null", *flags)
    assert done.stdout == "" and [line.split(": ")[2] for line in done.stderr.splitlines()] == [
        ".env (see `goosepen explain`)",
        "credentials.toml (see `goosepen explain`)",
    ]


def test_gradles_init_scripts_lose_their_logins_and_no_more(user_box):
    script = "credentials {{ password '{}' }}\ncredentials {{ password = fromProperties }}\n"
    path = user_box.file(user_box.home / ".gradle/init.d/a.gradle", script.format(CANARY))
    assert user_box.pen(["cat", path]).stdout == script.format("")


def test_a_failed_run_names_the_variable_that_it_may_have_needed(user_box):
    user_box.env["OTHER_TOKEN"] = CANARY
    assert user_box.pen("false").stderr == ""
    user_box.env["DATABASE_URL"] = f"postgres://me:{CANARY}@db/x"
    needs = user_box.file("needs", 'test -n "$DATABASE_URL"')
    said = user_box.pen(["sh", needs]).stderr
    assert said.count("\n") == 1 and CANARY not in said and "OTHER_TOKEN" not in said
    done = user_box.pen(["sh", needs], *said.partition(" pass ")[2].split())
    assert (done.returncode, done.stderr) == (0, "")
