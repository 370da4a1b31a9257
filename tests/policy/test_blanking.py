"""Secrets in files of settings: each goes, and what is left is still valid."""

import json
import random
import subprocess
import tomllib

import pytest

from goosepen.policy.home import blanking, kinds, scripts, ways

WORD = "hunter-two"
RANDOM = "Zq8hY4Lm2Xv9Rt5Kp1Wd7bN3"


def blanked(name, text, how=ways.SETTINGS):
    data = text.encode()
    kind, edits, _ = kinds.examine(name, data, how)
    assert not kind
    for start, end, new in reversed(edits):
        data = data[:start] + new + data[end:]
    return data.decode()


@pytest.mark.parametrize(
    "line",
    [
        f"export A_TOKEN={WORD} # mine",
        f"declare -x DB_PASSWORD='{WORD} \"and\" more'; true",
        f'if true; then export API_KEY="{WORD}"; fi',
        f'export A_SECRET="one\n{WORD}"',
        f'export A_TOKEN="${{A_TOKEN:-{WORD}}}"',
        f'export A_PASSWORD="!{WORD}"',
        f"export STRIPE={RANDOM}",
        f"export DATABASE_URL=postgres://me:{WORD}@db/x",
        f"alias up='A_TOKEN={WORD} deploy --password {WORD}'",
        f"alias db='mysql -uroot -p{WORD}'",
        f"alias get=\"curl -u me:{WORD} -H 'Authorization: Bearer {WORD}'\"",
        f"# export OLD_TOKEN={WORD}",
        f"# the old one was ghp_{RANDOM}",
    ],
)
def test_a_shells_file_loses_its_secret_and_still_runs(line):
    script = blanked(".bashrc", f"{line}\necho end\n", ways.SHELL)
    assert WORD not in script and RANDOM not in script
    done = subprocess.run(["bash", "-euc", script], capture_output=True, text=True, check=True)
    assert done.stdout == "end\n"


@pytest.mark.parametrize(
    ("name", "text", "check"),
    [
        ("a.json", f'{{"apiKey": "{WORD}", "a": {{"password":"x\\"{WORD}"}}}}', json.loads),
        ("a.toml", f"token = \"{WORD}\"\nb = {{ secret = '{WORD}' }}\n", tomllib.loads),
        (".gitconfig", f"[sendemail]\r\n\tsmtpPass = two {WORD}\r\n", str),
        ("a.xml", f"<server><password>{WORD}</password></server>", str),
        ("init.gradle", f"credentials {{ password '{WORD}' }}", str),
        (".tmux.conf", f"set-environment -g OPENAI_KEY {WORD}", str),
        (".emacs", f'(setq model-api-key\n  "{RANDOM}")', str),
        (".condarc", f"channels:\n  - https://repo.test/t/{RANDOM}/main\n", str),
    ],
)
def test_settings_lose_their_secret(name, text, check):
    left = blanked(name, text)
    assert WORD not in left and RANDOM not in left
    assert check(left)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".bashrc", 'export A_TOKEN="$(pass show a)" B_TOKEN=$A_TOKEN\nexport KEYTIMEOUT=1\n'),
        (".bashrc", "export SSH_AUTH_SOCK=~/.agent/sock\nexport PASSWORD_STORE_DIR=/data/pass\n"),
        (".bashrc", "export PATH=/nix/store/0c7f3k9a2m5x8q1w4e6r7t9y2u4i6o8p-go-1.22/bin:$PATH\n"),
        (".bashrc", "export CC=x86_64-conda-linux-gnu-cc\nexport TOKENIZERS_PARALLELISM=false\n"),
        (".gitconfig", "[user]\nsigningkey = 3AA5C34371567BD23AA5C34371567BD2AA5C3437\n"),
        (".gitconfig", '[credential]\nhelper = store\n[url "ssh://git@a.test/"]\ninsteadOf = a:\n'),
        ("lazy-lock.json", '{"a": {"commit": "3aa5c34371567bd23aa5c34371567bd2aa5c3437"}}'),
        ("init.lua", 'local token = next_token()\nmap { key = "<C-a>", semanticTokens = true }\n'),
    ],
)
def test_what_only_resembles_a_secret_stays(name, text):
    assert blanked(name, text, ways.SHELL if name == ".bashrc" else ways.SETTINGS) == text


def test_any_text_gives_edits_in_order_and_within_it():
    parts = [*"\"'=:>< \n\t\\${}(),/@*;\xa0\x85\xff", "set", "export", "setenv", "SETUVAR", "-x"]
    parts += ["A_TOKEN", "token", "://", RANDOM, "PRIVATE KEY-----", "-----END", "curl", " -u "]
    parts += ["source ", "for f in ", "~/", "mysql ", " -p", "${A:-"]
    chance = random.Random(0)
    for _ in range(2000):
        data = "".join(chance.choices(parts, k=chance.randrange(25))).encode("latin-1")
        for style in (blanking.SETTINGS, blanking.CODE, blanking.SHELL, blanking.ALL_VALUES):
            offsets = [at for edit in blanking.edits(data, style) for at in edit[:2]]
            assert offsets == sorted(offsets) and all(0 <= at <= len(data) for at in offsets), data
        offsets = [at for edit in blanking.edits_of_script(b"#!sh\n" + data) for at in edit[:2]]
        assert offsets == sorted(offsets), data
        assert all(path[0] in "/~$" for path in scripts.sourced(data)), data


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ('[ -s "$NVM_DIR/nvm.sh" ] && \\. "$NVM_DIR/nvm.sh"', "$NVM_DIR/nvm.sh"),
        ("export DOT=~/.dot\nsource ${DOT}/a.zsh", "~/.dot/a.zsh"),
        ("for f in ~/.{path,extra}; do . $f; done", "~/.extra"),
        ("source ${ZDOTDIR:-$HOME}/.mine", "$HOME/.mine"),
        ("for f in $HOME/.dot/*.zsh(N); source $f", "$HOME/.dot/*.zsh"),
    ],
)
def test_the_files_that_a_script_reads(script, path):
    assert path in scripts.sourced(script.encode())
