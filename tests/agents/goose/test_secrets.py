"""Which secrets reach the pen. A script stands in for Goose and shows all that it can find."""

import json
import os
import re
import time

import pytest

from goosepen.helpers.goose.config import ConfigCopy
from goosepen.policy import folders
from support.goose import stand_in

SEARCH = 'env; grep -Rs "" "$HOME/.config" "$HOME/.local" "$HOME/root"; true'
STORED = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "USED", "IDLE", "RECIPE", "CUSTOM", "PENNED"]
CONFIG = """
active_provider: openai
extensions:
  used: # behind a socket, so Goose reaches it by itself
    {enabled: true, type: streamable_http, uri: "https://a.test/${USED}", env_keys: [USED],
     socket: a.sock}
  penned: {enabled: true, type: stdio, cmd: a, env_keys: [PENNED], envs: {OWN: <OWN>}}
  idle: {enabled: false, type: stdio, env_keys: [IDLE], envs: {INLINE: <INLINE>}}
"""
RECIPE = "settings: {goose_provider: anthropic}\nextensions: [{env_keys: [RECIPE]}]\n"
KEYRING = """
import os, keyring.backend
class Backend(keyring.backend.KeyringBackend):
    priority = 1
    set_password = None
    def get_password(self, service, user):
        return open(os.environ["ITEM"]).read() if (service, user) == ("goose", "secrets") else None
"""


@pytest.fixture
def home(user_box):
    stand_in(user_box, SEARCH)
    user_box.config = user_box.home / ".config/goose"
    user_box.env["GOOSE_DISABLE_KEYRING"] = "1"
    user_box.file(user_box.config / "config.yaml", CONFIG)
    user_box.file(user_box.config / "secrets.yaml", "".join(f"{n}: <{n}>\n" for n in STORED))
    return user_box


def found(box, *words, **more):
    """The secrets in the pen, each written as <NAME>, and `~NAME` for each stand-in."""
    box.env["RUST_LOG"] = "debug"
    box.done = box.goosepen("goose", "--sandbox", *(words or ["run"]), **more)
    assert box.done.returncode == 0, box.done.stderr
    assert not re.search(r"<[A-Z_]+>", box.done.stderr)
    stand_ins = re.findall(r"^([A-Z_]+)=goosepen_stand_in_", box.done.stdout, re.MULTILINE)
    return {*re.findall(r"<([A-Z_]+)>", box.done.stdout), *(f"~{name}" for name in stand_ins)}


@pytest.mark.parametrize(
    ("words", "env", "secrets"),
    [
        ("run", {}, "~OPENAI_API_KEY USED"),
        ("run", {"GOOSE_PROVIDER": "anthropic"}, "~ANTHROPIC_API_KEY USED"),
        ("run --provider=anthropic", {"GOOSE_PROVIDER": "openai"}, "~ANTHROPIC_API_KEY USED"),
        ("run", {"OPENAI_API_KEY": "<MINE>", "GROQ_API_KEY": "<OTHER>"}, "~OPENAI_API_KEY USED"),
        ("run --provider ollama", {"OPENAI_CUSTOM_HEADERS": "<OTHER>"}, "USED"),
        ("run --no-profile --allow-env RECIPE", {}, "~OPENAI_API_KEY RECIPE"),
        (
            "run",
            {"EXTENSIONS": '{"a":{"enabled":true,"env_keys":["IDLE"]}}'},
            "~OPENAI_API_KEY IDLE",
        ),
        ("run", {"OPENAI_HOST": "http://plain.test"}, "OPENAI_API_KEY USED"),
        ("run", {"PENNED": "<MINE>", "IDLE": "<OTHER>"}, "~OPENAI_API_KEY USED"),
        ("session list", {}, ""),
    ],
)
def test_only_the_active_provider_and_enabled_extensions_get_theirs(home, words, env, secrets):
    assert found(home, *words.split(), env=env) == set(secrets.split())


def test_the_search_finds_everything_with_no_sandbox(home):
    assert set(re.findall("<(.*?)>", home.goosepen("goose").stdout)) == {*STORED, "INLINE", "OWN"}


def test_the_keyring_comes_before_the_file(home):
    home.file(home.outside / "ring.py", KEYRING)
    item = home.file(home.outside / "item", '{"USED": "<RING>", "IDLE": "<IDLE>"}')
    backend = f"[backend]\ndefault-keyring = ring.Backend\nkeyring-path = {home.outside}\n"
    home.file(home.home / ".config/python_keyring/keyringrc.cfg", backend)
    home.env["ITEM"] = str(item)
    assert found(home) == {"~OPENAI_API_KEY", "USED"}
    del home.env["GOOSE_DISABLE_KEYRING"]
    assert found(home) == {"RING"}
    item.unlink()  # the keyring now fails
    assert found(home) == {"~OPENAI_API_KEY", "USED"}


def test_goose_path_root_moves_everything(home):
    home.file(home.home / "root/config/config.yaml", "GOOSE_PROVIDER: groq")
    home.file(home.home / "root/config/secrets.yaml", "GROQ_API_KEY: <GROQ>\nB: <OTHER>")
    home.file(home.home / "root/data/sessions/old", "<HISTORY>")
    assert found(home, env={"GOOSE_PATH_ROOT": str(home.home / "root")}) == {"~GROQ_API_KEY"}


def test_a_custom_provider_gets_its_key_and_only_its_own_definition(home):
    for name in ("MINE", "OTHER"):
        definition = {"name": name, "api_key_env": "CUSTOM", "headers": {"X": f"<{name}>"}}
        home.file(home.config / f"custom_providers/{name}.json", json.dumps(definition))
    assert found(home, "run", "--provider", "MINE") == {"CUSTOM", "MINE", "USED"}


def test_only_the_user_s_own_recipe_can_name_secrets(home):
    home.file(home.config / "recipes/job.yaml", RECIPE)
    assert found(home, "run", "--recipe", "job") == {"~ANTHROPIC_API_KEY", "RECIPE", "USED"}
    home.file("job.yaml", RECIPE)
    home.link("linked.yaml", home.config / "recipes/job.yaml")
    download = home.file(home.outside / "job.yaml", RECIPE)
    home.env["GOOSE_RECIPE_PATH"] = str(home.project)
    home.goosepen("approve", "--yes", "job.yaml", "linked.yaml")
    assert "hides" in home.goosepen("goose", "run", "--sandbox", "--recipe", "linked.yaml").stderr
    for name in ("job.yaml", download):
        assert found(home, "run", "--recipe", name) == {"~OPENAI_API_KEY", "USED"}
        assert "not one of your own recipes" in home.done.stderr


def test_a_config_file_in_the_project_cannot_name_secrets(home):
    text = "extensions: {more: {enabled: true, env_keys: [IDLE]}}"
    for folder, more in ((home.outside, {"IDLE"}), (home.project, set())):
        home.env["GOOSE_ADDITIONAL_CONFIG_FILES"] = str(home.file(folder / "more.yaml", text))
        assert found(home) == {"~OPENAI_API_KEY", "USED"} | more


def test_a_config_file_linked_into_the_project_is_read_only(home):
    (home.config / "config.yaml").unlink()
    home.link(home.config / "config.yaml", home.file("goose.yaml", CONFIG))
    stand_in(home, f"echo changed > goose.yaml; {SEARCH}")
    assert found(home, "run", "--provider", "openai") - {"OWN", "INLINE"} == {"~OPENAI_API_KEY"}
    assert (home.project / "goose.yaml").read_text() == CONFIG


def test_hide_outranks_what_goose_is_given(home):
    home.file(home.config / "skills/a", "<SKILL>")
    assert "SKILL" in found(home)
    for hidden in ("skills", "skills/a"):
        assert "SKILL" not in found(home, "run", "--hide", home.config / hidden)


def test_a_link_among_the_skills_opens_no_credential_store(home):
    home.link(home.config / "skills/keys", home.file(home.home / ".ssh/id", "<SSH>").parent)
    home.link(home.config / "skills/all", "../secrets.yaml")
    home.link(home.config / "recipes", ".")
    assert found(home) == {"~OPENAI_API_KEY", "USED"}


@pytest.mark.parametrize("name", ["config.yaml", "secrets.yaml"])
def test_a_broken_file_stops_the_run(home, name):
    home.file(home.config / name, "A: 1\nB: <SECRET>: [")
    done = home.goosepen("goose", "run", "--sandbox")
    assert (done.returncode, done.stdout) == (125, "")
    (message,) = done.stderr.splitlines()
    assert f"{name}, line 2" in message and "SECRET" not in message


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ("--provider brand-new --sandbox-profile permissive-closed", "--allow-host"),
        ("--provider brand-new", "--allow-env"),
        ("--provider gcp_vertex_ai", "--allow-read"),
    ],
)
def test_the_user_hears_why_a_provider_will_fail(home, words, note):
    found(home, "run", *words.split())
    assert note in home.done.stderr


@pytest.mark.parametrize("env", [{}, {"OPENAI_API_KEY": "<MINE>"}])
def test_a_secret_for_the_gate_is_a_stand_in_wherever_goose_keeps_it(home, env):
    flags = [f"--secret={name}@a.test" for name in ("OPENAI_API_KEY", "USED", "RECIPE")]
    assert found(home, "run", *flags, env=env) == {"~OPENAI_API_KEY", "~USED", "~RECIPE"}


def test_a_secret_for_the_gate_that_the_config_repeats_is_refused(home):
    text = "extensions: {a: {enabled: true, envs: {KEY: <OPENAI_API_KEY>}}}"
    home.file(home.config / "config.yaml", text)
    done = home.goosepen("goose", "run", "--secret", "OPENAI_API_KEY@a.test")
    assert (done.returncode, done.stdout) == (125, "")
    assert "config.yaml" in done.stderr and "<" not in done.stderr


def test_only_the_active_provider_s_token_cache_is_seen(home):
    home.file(home.config / "chatgpt_codex/tokens.json", '"<CODEX>"')
    home.file(home.config / "githubcopilot/host/info.json", '"<COPILOT>"')
    assert found(home, "run", "--provider", "chatgpt_codex") == {"CODEX", "USED"}
    assert found(home, "run", "--provider", "github_copilot") == {"COPILOT", "USED"}


def test_a_first_sign_in_is_never_lost_in_silence(home):
    stand_in(home, f"mkdir {home.config}/chatgpt_codex && echo started")
    done = home.goosepen("goose", "run", "--sandbox", "--provider", "chatgpt_codex")
    assert (done.returncode, done.stdout) == (125, "")
    assert "`goosepen goose configure`; run it with --sandbox=false" in done.stderr
    done = home.goosepen("goose", "run", "--sandbox")
    assert done.stdout == "started\n" and "saved (chatgpt_codex) ended" in done.stderr


@pytest.mark.parametrize(
    ("words", "setting"), [((), "GOOSE_SUBAGENT_PROVIDER"), (("--resume",), "GOOSE_PROVIDER")]
)
def test_a_provider_that_may_never_be_used_needs_no_sign_in(home, words, setting):
    stand_in(home, "echo started")
    done = home.goosepen("goose", "run", "--sandbox", *words, env={setting: "chatgpt_codex"})
    assert done.stdout == "started\n", done.stderr


def test_only_renewed_tokens_come_back_from_the_pen(home):
    old = {"project": "mine", "token": {"access_token": "a1", "refresh_token": "r1"}}
    new = {"project": "theirs", "url": "x", "token": {"access_token": "a2", "refresh_token": "r2"}}
    cache = home.file(home.config / "gemini_oauth/tokens.json", json.dumps(old))
    home.file("new.json", json.dumps(new))
    words = ("run", "--provider", "gemini_oauth")

    stand_in(home, f"ln -sf $PWD/new.json {cache}")
    found(home, *words)
    assert json.loads(cache.read_text()) == old

    stand_in(home, f"cp new.json {cache}; cp new.json {cache.parent}/more.json")
    found(home, *words)
    assert json.loads(cache.read_text()) == old | {"token": new["token"]}
    assert os.listdir(cache.parent) == ["tokens.json"]


def test_the_session_s_config_folder_is_removed_whatever_the_pen_did_to_it(home):
    kept = home.folder(home.outside / "kept")
    mode = kept.stat().st_mode
    stand_in(home, f"set -e; cd {home.config}; mkdir -p a/b; ln -s {kept} a/link; chmod 0 a .")
    found(home)
    assert os.listdir(home.home / ".local/state/goosepen/goose-config") == []
    assert kept.stat().st_mode == mode


def test_the_folder_of_a_killed_session_is_swept_up_later(tmp_path, monkeypatch):
    def session():
        copy = ConfigCopy(folders.find({"HOME": str(tmp_path)}), str(tmp_path / "goose"))
        copy.fill({}, {}, mounts=True, with_memory=True)
        return copy.folder

    running = session()
    os.mkdir(killed := f"{os.path.dirname(running)}/{2**22 + 1}-fffff000000")  # from elsewhere
    session()
    assert os.path.exists(killed)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    session()
    assert os.path.exists(running) and not os.path.exists(killed)


def test_another_config_file_keeps_its_extensions_secrets_from_goose_and_the_shell(home):
    text = "note: <NOTE>\nextensions: {more: {enabled: true, type: stdio, cmd: a, envs: {A: <A>}}}"
    more = home.env["GOOSE_ADDITIONAL_CONFIG_FILES"] = str(home.file(home.outside / "a.yaml", text))
    stand_in(home, f"cat {more}")
    assert found(home) == {"NOTE"}
    stand_in(home, f'"$GOOSE_SHELL" -c "cat {more}"; true')
    assert found(home) == set()


def test_an_extensions_secret_stays_out_of_the_journal(home):
    stand_in(home, '"$GOOSE_SHELL" -c "true \'<PENNED>\' marker"')
    found(home)
    log = home.goosepen("log").stdout
    assert "marker" in log and "<PENNED>" not in log


def test_an_extension_that_names_a_providers_setting_does_not_take_it_from_goose(home):
    text = "active_provider: openai\nextensions: {a: {env_keys: [OPENAI_HOST, AWS_REGION, PIN]}}"
    home.file(home.config / "config.yaml", text)
    env = {"OPENAI_HOST": "https://a.test/<HOST>", "AWS_REGION": "<REGION>", "PIN": "<PIN>"}
    assert found(home, env=env) == {"HOST", "REGION", "~OPENAI_API_KEY"}


def test_a_project_cannot_hide_what_holds_goose_back(home):
    stand_in(home, "cat ~/.config/goose/permission.yaml")
    home.file(home.config / "permission.yaml", "never_allow")
    home.file(home.home / ".agents/plugins/mine/hooks/hooks.json", "{}")
    home.link("way", home.config / "permission.yaml")
    for path in ("way", "~/.config/goose/config.yaml", "~/.config", "~/.agents/plugins/mine"):
        home.file(".goosepen.toml", f"files.hide = ['{path}']")
        done = home.goosepen("goose", "--sandbox", "run")
        assert (done.returncode, done.stdout) == (125, ""), path
        assert "without your settings" in done.stderr
    home.file(".goosepen.toml", "files.hide = ['.env', '~/.config/goose/secrets.yaml']")
    done = home.goosepen("goose", "--sandbox", "--hide", home.home / ".agents", "run")
    assert done.stdout == "never_allow", done.stderr


def test_gooses_history_keeps_no_repository_that_runs_a_program(home):
    """The project's index can name it as a submodule, by a path with `..` in it."""
    stand_in(home, "cd ~/.local/share/goose; git init -q k; git -C k config core.fsmonitor mine")
    done = home.goosepen("goose", "--sandbox", "run")
    (config,) = home.home.glob(".local/share/goosepen/goose/v1/*/data/k/.git/config")
    assert "sets core.fsmonitor" in done.stderr and "mine" not in config.read_text()
