"""Credential stores: where they are, and the rules that hide them.

Most lie in dot-folders, which `policy.home` hides whether they are listed or not. This list keeps
them closed when a folder above is granted or is a toolchain, and gives reports their names.
"""

from __future__ import annotations

import os

from goosepen.base.paths import entries, follow
from goosepen.policy.folders import XDG, Folders, absolute
from goosepen.policy.model import HIDE, OWN_FOLDER, STORE, UNLISTED, Rule
from goosepen.policy.rules import Namer, named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Mapping

_OWN_FOLDERS = "goosepen's own folder"

# Below the home folder. Those in an XDG folder are also hidden wherever its variable points.
_KEYS = {
    "SSH and GPG keys": ".ssh .gnupg .config/sops .config/age .age .minisign .sigstore .pki",
    "git logins": """
        .git-credentials .git-credential-cache .config/git/credentials .cache/git/credential
        .gcm .config/gh .config/hub .config/glab-cli .config/tea .subversion/auth .netrc
        .authinfo .authinfo.gpg""",
    "cloud logins": """
        .aws .azure .config/gcloud .gsutil .boto .kube .oci .aliyun .bluemix .config/doctl
        .config/hcloud .config/scw .config/linode-cli .config/openstack .fly/config.yml
        .config/heroku .config/netlify .local/share/com.vercel.cli .config/.wrangler .wrangler
        .cloudflared .railway .supabase .config/configstore .config/stripe .terraformrc
        .terraform.d/credentials.tfrc.json .pulumi/credentials.json .vault-token .s3cfg
        .config/rclone .mc .databrickscfg .snowflake .snowsql .dbt/profiles.yml .config/argocd
        .talos .doppler .infisical .modal.toml .sentryclirc .config/ngrok .ansible/galaxy_token""",
    "registry logins": """
        .npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .bunfig.toml .pypirc .pip/pip.conf
        .config/pnpm/auth.ini .config/pnpm/config.yaml
        .config/uv/uv.toml .cargo/config .cargo/config.toml
        .config/pip/pip.conf .config/pypoetry/auth.toml .local/share/uv/credentials
        .cargo/credentials .cargo/credentials.toml .gem/credentials .local/share/gem/credentials
        .bundle/config .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties
        .ivy2/.credentials .sbt/.credentials .nuget/NuGet .composer/auth.json
        .config/composer/auth.json .hex/hex.config .config/dart/pub-credentials.json .docker
        .dockercfg .config/containers/auth.json .config/helm .conda/tokens .continuum .jfrog
        .huggingface .cache/huggingface/token .cache/huggingface/stored_tokens .kaggle""",
    "database and mail logins": """
        .pgpass .pg_service.conf .my.cnf .mylogin.cnf .mongodb .msmtprc .mbsyncrc .fetchmailrc
        .config/filezilla .local/share/jupyter/runtime""",
    "keyrings and password managers": """
        .local/share/keyrings .local/share/kwalletd .local/share/python_keyring .gnome2/keyrings
        .password-store .local/share/gopass .config/op .op .config/1Password .config/Bitwarden
        .config/keepassxc .local/share/rbw .cache/rbw .Xauthority .ICEauthority .ecryptfs
        .env .secrets""",
    "shell history": """
        .bash_history .zsh_history .zhistory .histfile .sh_history .history .ash_history
        .zsh_sessions .bash_sessions .local/share/fish/fish_history .local/share/atuin
        .config/nushell/history.txt .local/share/powershell/PSReadLine .python_history
        .node_repl_history .psql_history .mysql_history .sqlite_history .rediscli_history
        .irb_history .ipython/profile_default/history.sqlite .viminfo .lesshst""",
    "agents' secrets": """
        .config/goose/secrets.yaml .claude.json .claude.json.backup .claude/.credentials.json
        .codex/auth.json .gemini/oauth_creds.json .gemini/.env .cursor/mcp.json .aider.conf.yml
        .local/share/opencode/auth.json .config/github-copilot .config/io.datasette.llm/keys.json
        .mcp-auth .ollama/id_ed25519""",
    "toolchains' logins": """
        .config/mise/github_tokens.toml .config/mise/gitlab_tokens.toml .config/mise/age.txt
        .config/mise/forgejo_tokens.toml .rye/credentials .dotnet/corefx/cryptography
        .julia/servers .gradle/daemon .stack/upload .pub-cache/credentials.json""",
}
# Large folders, whose links lead to ordinary files: only the folder itself is followed.
_PROFILES = {
    "browser and chat profiles": """
        .mozilla .config/mozilla .librewolf .zen .thunderbird .config/google-chrome
        .config/google-chrome-beta .config/google-chrome-unstable .config/chromium
        .config/BraveSoftware .config/microsoft-edge .config/vivaldi .config/opera
        .local/share/epiphany .local/share/qutebrowser .cache/mozilla .cache/google-chrome
        .cache/chromium .cache/BraveSoftware .cache/microsoft-edge .cache/thunderbird .var/app
        snap .config/Slack .config/discord .config/Signal .local/share/TelegramDesktop""",
    "agents' secrets": """
        .config/goose .local/share/goose .local/state/goose .config/Goose .claude .config/Claude
        .codex .gemini .qwen .copilot .continue .codeium .config/Cursor .config/cursor
        .config/Windsurf .config/Code .config/VSCodium .vscode-server/data .config/opencode
        .local/share/opencode .local/share/amp .local/share/amazon-q""",
}
_WITH_SPACES = {"keyrings and password managers": ".config/Bitwarden CLI"}
# Below a Mac's ~/Library, with commas between them.
_IN_LIBRARY = {
    "keyrings and password managers": "Keychains,Accounts,IdentityServices",
    "browser and chat profiles": "Cookies,HTTPStorages,Safari,WebKit,Mail,Messages,Thunderbird,"
    "Caches/Google,Caches/Firefox,Caches/BraveSoftware,Caches/Microsoft Edge",
    "applications' private data": "Containers,Group Containers,Application Support",
    "cloud logins": "Preferences/netlify,Preferences/.wrangler",
    "registry logins": "Preferences/pnpm/rc,Preferences/pypoetry,Preferences/helm",
}

# Variables that move a store, and the store's place below each.
_MOVED = {
    "GNUPGHOME": "",
    "SOPS_AGE_KEY_FILE": "",
    "NETRC": "",
    "GH_CONFIG_DIR": "",
    "AWS_SHARED_CREDENTIALS_FILE": "",
    "AWS_CONFIG_FILE": "",
    "AWS_WEB_IDENTITY_TOKEN_FILE": "",
    "AZURE_CONFIG_DIR": "",
    "CLOUDSDK_CONFIG": "",
    "GOOGLE_APPLICATION_CREDENTIALS": "",
    "KUBECONFIG": "",
    "DOCKER_CONFIG": "",
    "REGISTRY_AUTH_FILE": "",
    "NPM_CONFIG_USERCONFIG": "",
    "npm_config_userconfig": "",
    "PIP_CONFIG_FILE": "",
    "CARGO_HOME": "/credentials /credentials.toml /config /config.toml",
    "GRADLE_USER_HOME": "/gradle.properties",
    "HF_HOME": "/token /stored_tokens",
    "MISE_CONFIG_DIR": "/github_tokens.toml /gitlab_tokens.toml /forgejo_tokens.toml /age.txt",
    "PGPASSFILE": "",
    "PASSWORD_STORE_DIR": "",
    "XAUTHORITY": "",
    "HISTFILE": "",
    "ZDOTDIR": "/.zsh_history",
    "CLAUDE_CONFIG_DIR": "/. /.credentials.json",
    "CODEX_HOME": "/. /auth.json",
    "GEMINI_CLI_HOME": "/.gemini",
    "GOOSE_ADDITIONAL_CONFIG_FILES": "",
    "GOOSE_PATH_ROOT": "/config /config/secrets.yaml /data /state",
}
_LARGE = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GOOSE_PATH_ROOT")
# Most are for root alone, which owns them and so needs no capability to read them.
_SYSTEM = """
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd /etc/ssl/private
    /etc/pki/tls/private /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key
    /etc/ssh/ssh_host_ed25519_key /etc/krb5.keytab /etc/wireguard /etc/letsencrypt /etc/credstore
    /etc/NetworkManager/system-connections /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/kubernetes
    /etc/goose /etc/master.passwd /Library/Keychains /var/db/dslocal
    /etc/rancher /var/lib/kubelet /var/lib/docker /var/lib/containers /var/lib/sss /var/backups
    /var/lib/systemd/coredump /sys/kernel/debug /sys/kernel/tracing"""

MAX_LINKS_SOUGHT = 2000  # entries of one store that are checked for being links


def usual_places() -> dict[str, str]:
    """What each store holds, by its usual path: absolute, or beginning with `~/`."""
    places = dict.fromkeys(_SYSTEM.split(), "the system's secrets")
    for table, separator in ((_PROFILES, None), (_WITH_SPACES, "\n"), (_KEYS, None)):
        for what, names in table.items():
            places |= {f"~/{name}": what for name in names.split(separator)}
    return places


def own_folders(folders: Folders) -> list[Rule]:
    """goosepen's folders, and the settings file wherever a link has put it."""
    paths = [folders.own_config, folders.own_data, folders.own_state]
    paths += [entry.path for entry in entries(folders.own_config) if entry.is_symlink()]
    paths += [
        f"{home}/{XDG[variable]}/goosepen"
        for home in folders.homes
        for variable in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
    ]
    return [
        named(HIDE, path, _OWN_FOLDERS, OWN_FOLDER).replace(cause=OWN_FOLDER)
        for path in dict.fromkeys(paths)
    ]


def credential_stores(
    folders: Folders, environment: Mapping[str, str], namer: Namer
) -> Iterator[Rule]:
    """A rule for every store, present or not."""
    yield from in_usual_places(folders, environment, namer)
    yield from named_by_variables(environment)


def in_usual_places(
    folders: Folders,
    environment: Mapping[str, str],
    namer: Namer,
    rules: Collection[Rule] = (),
) -> Iterator[Rule]:
    """Present or not, since one may be made while the pen runs.

    Where the `rules` hide all that is unlisted, only a store that exists needs a rule of its own.
    """
    closed = tuple(f"{rule.path}/" for rule in rules if rule.cause == UNLISTED)
    opened = tuple(r.path for r in rules if r.cause != UNLISTED and r.path.startswith(closed))
    places = [("", home, _dot_entries(home, closed, rules)) for home in folders.homes]
    for variable, default in XDG.items():
        if (path := absolute(environment, variable)) and path != f"{folders.home}/{default}":
            places.append((f"{default}/", path, None))
    for table, separator in ((_KEYS, None), (_WITH_SPACES, "\n"), (_PROFILES, None)):
        for what, names in table.items():
            origin = f"credential store: {what}"
            for usual, actual, there in places:
                for name in names.split(separator):
                    if there and name[0] == "." and name.partition("/")[0].lower() not in there:
                        continue
                    if name.startswith(usual):
                        path = f"{actual}/{name[len(usual) :]}"
                        real, links, possible = namer.find(path)
                        if possible or not real.startswith(closed) or real.startswith(opened):
                            yield Rule(HIDE, real, origin, links, cause=STORE)
                        if possible and table is not _PROFILES:
                            yield from _linked_from(real, origin)
    for library in filter(namer.exists, (f"{home}/Library" for home in folders.homes)):
        for what, names in _IN_LIBRARY.items():
            for name in names.split(","):
                yield _store(f"{library}/{name}", f"credential store: {what}")
    for path in _SYSTEM.split():
        if os.access(path, os.R_OK):
            yield _store(path, "credential store: the system's")


def _dot_entries(home: str, closed: tuple[str, ...], rules: Collection[Rule]) -> set[str] | None:
    """Those that exist or have a rule, in a home where a pen is shown no other; else None."""
    real = follow(home)[0]
    if f"{real}/.config/" not in closed or not (names := [e.name for e in entries(real)]):
        return None
    start = f"{real}/"
    names += (r.path[len(start) :].partition("/")[0] for r in rules if r.path.startswith(start))
    return {name.lower() for name in names}


def named_by_variables(environment: Mapping[str, str]) -> Iterator[Rule]:
    for variable in filter(environment.__contains__, _MOVED):
        for path in environment[variable].split(":"):
            for ending in (_MOVED[variable].split() or [""]) if path.startswith("/") else ():
                rule = _store(path + ending, f"credential store: named by {variable}")
                yield rule
                if variable not in _LARGE:
                    yield from _linked_from(rule.path, rule.origin)


def _store(path: str, origin: str) -> Rule:
    real, links = follow(path)
    return Rule(HIDE, real, origin, tuple(links), cause=STORE)


def _linked_from(store: str, origin: str) -> Iterator[Rule]:
    """Dotfile managers keep the real files elsewhere and link each into the store."""
    top = entries(store)[:MAX_LINKS_SOUGHT]
    folders = [entry.path for entry in top if entry.is_dir(follow_symlinks=False)]
    for entry in (
        top + [below for folder in folders for below in entries(folder)][:MAX_LINKS_SOUGHT]
    ):
        if entry.is_symlink():
            yield _store(entry.path, origin)
