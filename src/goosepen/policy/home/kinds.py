"""Which files are secrets, by their names and their content.

A listing sorts a folder's files into three. Some are secrets by name. Some are named like a file
that may hold one, and are examined again whenever they change. Any other small file that could be
a key under an arbitrary name is looked into when its folder changes.
"""

from __future__ import annotations

import os
import stat

from goosepen.base.files import read_if_possible
from goosepen.policy.home import blanking, scripts, ways

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.home.blanking import Edits

ENV = "a file of environment variables"
PRIVATE_KEY = "a private key"
STATE = "a state or variables file of infrastructure"
PASSWORDS = "a password database or export"
LOGIN = "a login"
HISTORY = "a history, log or backup of what was typed"
BROWSER = "a browser's profile"
UNREAD = "settings that could not be examined"
DOUBTFUL = "settings of an unlisted program that may hold a login"

MOST_LOOKED_INTO = 1000  # a folder with more small files than this holds data
_MOST_TRIED = 100  # folders of a cache; one with more is a table of hashes
_KEY_BYTES = 32 * 1024


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BY_ENDING = {
    ENV: ".env .dev.vars .flaskenv .renviron env.local",
    PRIVATE_KEY: ".p12 .pfx .jks .keystore .ppk .keytab .agekey age.txt secring.gpg",
    STATE: ".tfstate .tfvars .tfvars.json .tfplan kubeconfig kubeconfig.yaml kubeconfig.yml",
    PASSWORDS: """
        .kdbx .kdb .psafe3 .1pux .1pif .keychain .keychain-db .kwl .keyring wallet.dat key4.db
        logins.json passwords.csv passwords.txt recovery-codes.txt recovery_codes.txt
        backup-codes.txt backup_codes.txt""",
    LOGIN: """
        .netrc .git-credentials .pgpass .my.cnf .htpasswd .s3cfg .vault-token .vault_pass
        .vault_pass.txt .vault-password .secret .secrets .token accesskeys.csv credentials.csv
        rclone.conf cookies.txt cookies.sqlite .har _netrc .terraformrc .dockercfg .boto
        rootkey.csv api_key.txt api_keys.txt api-key.txt api-keys.json api_keys.json""",
}
_ENDINGS = {kind: tuple(endings.split()) for kind, endings in _BY_ENDING.items()}
_ANY_ENDING = tuple(" ".join(_BY_ENDING.values()).split())
_BY_START = {
    ".env.": ENV,
    ".env-": ENV,
    ".env_": ENV,
    ".dev.vars.": ENV,
    "terraform.tfstate.": STATE,
    "bitwarden_export": PASSWORDS,
    "lastpass_export": PASSWORDS,
}
_ANY_START = tuple(_BY_START)
_FOLDERS = {
    **dict.fromkeys((".ssh", ".gnupg"), PRIVATE_KEY),
    **dict.fromkeys((".aws", ".azure", ".kube", ".secrets"), LOGIN),
    ".password-store": PASSWORDS,
}
_PASSWORD_FOLDERS = (".opvault", ".agilekeychain")
# A file of data whose name ends in one of these words is a login.
_LOGIN_WORDS = ("credentials", "creds", "secret", "secrets", "token", "apikey", "password")
_LOGIN_STARTS = ("secrets.", "credentials.")  # as in secrets.prod.yaml
# Among settings these say as much. In source they are as often a colour scheme or a route.
_LOGIN_WORDS_IN_SETTINGS = ("auth", "tokens", "credential", "session", "cookies", "oauth", "key")
# So a document with one of those words or these in its name is judged by its values.
_WORDS_OF_SETTINGS = _names("""
    config conf settings appsettings application env environment vars values parameters database
    compose pulumi serverless wrangler account accounts login logins keys passwords local prod
    production staging dev development""").union(_LOGIN_WORDS, _LOGIN_WORDS_IN_SETTINGS)
_DATA = ("json", "yml", "yaml", "toml", "ini", "txt", "conf", "cfg", "properties", "xml", "")
_SETTINGS_TYPES = (*_DATA, "config", "sh", "bash", "zsh", "fish", "exs", "clj", "sbt", "gradle")
_EXAMPLES = ("example", "sample", "template", "tmpl", "tpl", "dist", "schema", "defaults")
_BACKUPS = (".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo", "~")
_KEY_TYPES = ("pem", "key", "asc", "p8", "pk8", "priv", "ovpn")
# A key is often named after its kind, or after the host that it is for.
_PLAIN_TYPES = _names("json txt conf yaml yml crt ssh rsa ed25519 private gpg com org net io")
# Projects' own settings, which are source but often hold a login.
_SETTINGS_OF_PROJECTS = _names("""
    .npmrc .yarnrc .yarnrc.yml .pypirc pip.conf bunfig.toml auth.json nuget.config .sentryclirc
    gradle.properties local.properties key.properties keystore.properties sentry.properties
    .mcp.json mcp.json settings.local.json local.settings.json .gitconfig mise.toml .mise.toml
    mise.local.toml .mise.local.toml wp-config.php local_settings.py""")
_SHELL_OF_PROJECTS = (".envrc", ".envrc.local", ".envrc.private", ".bashrc", ".zshrc", ".profile")

# What package managers and builds fill. These hold most folders, and many keys made for tests.
_PACKAGE_FOLDERS = _names("""
    node_modules bower_components site-packages dist-packages __pycache__ .tox .nox .hg
    .svn .jj .mypy_cache .pytest_cache .ruff_cache .gradle .next .nuxt .svelte-kit .turbo .yarn
    .pnpm-store .dart_tool .stack-work .zig-cache .direnv Pods DerivedData""")
_MARKS_OF_PACKAGES = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", "os.py")
_PACKAGES_IN_SETTINGS = _names("""
    .git pack plugged bundle plugins elpa straight eln-cache autoload doc spell colors syntax
    themes completions generated_completions""")
_TYPED = ("history", "undo", "swap", "backup", "auto-save", "sessions", "viminfo", "shada")
# Among programs and caches only these whole names count, since a package may be called anything.
_RECORDS = _names("log logs history undo swap backup backups shada sessions location_data")
_MARKS_OF_BROWSERS = (("Local State", "Default"), ("cookies.sqlite", "prefs.js"))
_COMPILED = (".zwc", ".db", ".sqlite", ".sqlite3")


def listing(folder: str, how: str) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    """The subfolders to search, and each suspect with its kind, or with how to examine it."""
    folders, files, links = [], [], []
    with os.scandir(folder) as found:
        for entry in found:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.is_file(follow_symlinks=False):
                files.append(entry.name)
            elif entry.is_symlink():
                links.append(entry.name)
    if how == ways.DOCUMENTS:
        return _of_documents(folder, folders, files, links)
    if how == ways.CACHE:
        return (), tuple(_records(folder, folders, files).items())
    return _of_settings(folder, folders, files, links, how)


def _records(folder: str, folders: list[str], files: list[str]) -> dict[str, str]:
    """What a tool noted as it ran. npm's logs, for one, hold each `npm config set` whole."""
    found = {name: HISTORY for name in folders if name.lstrip("._") in _RECORDS}
    found |= {name: HISTORY for name in files if name.endswith((".log", "history.txt"))}
    if len(folders) <= _MOST_TRIED:
        for name in folders:
            for marks in _MARKS_OF_BROWSERS:
                if all(os.access(f"{folder}/{name}/{mark}", os.F_OK) for mark in marks):
                    found[name] = BROWSER
    return found


def _of_documents(
    folder: str, folders: list[str], files: list[str], links: list[str]
) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    if "HEAD" in files and "objects" in folders and "refs" in folders:  # git's own folder
        return tuple({"modules"}.intersection(folders)), (("config", ways.SETTINGS),)
    suspects = {name: kind for name in files + links if (kind := _by_name(name))}
    if any(first in files and other in files + folders for first, other in _MARKS_OF_BROWSERS):
        return (), ((".", BROWSER),)
    data = [name for name in files if name not in suspects and _could_hold_a_login(name)]
    if len(data) <= MOST_LOOKED_INTO:
        suspects |= dict.fromkeys(data, ways.DATA)
    small = [name for name in files if name not in suspects and _could_be_a_key(name)]
    if len(small) <= MOST_LOOKED_INTO:
        for name in small:
            if _by_content(read_if_possible(f"{folder}/{name}", _KEY_BYTES) or b""):
                suspects[name] = ways.KEY
    for name in folders:
        if name in _FOLDERS or name.endswith(_PASSWORD_FOLDERS):
            suspects[name] = _FOLDERS.get(name, PASSWORDS)
    if ".git" in folders:  # which changes all day, and so is better not listed
        suspects[".git/config"] = ways.SETTINGS
    below = [n for n in folders if n not in _PACKAGE_FOLDERS and n not in suspects and n != ".git"]
    if ".gitmodules" in files and ".git" in folders:
        below.append(".git/modules")
    if any(mark in files or mark in folders for mark in _MARKS_OF_PACKAGES):
        below = []
    return tuple(below), tuple(suspects.items())


def _of_settings(
    folder: str, folders: list[str], files: list[str], links: list[str], how: str
) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    suspects = {}
    for name in files + links:
        if how == ways.PROGRAMS and os.access(f"{folder}/{name}", os.X_OK):
            continue
        if kind := of_setting(name):
            suspects[name] = kind
        elif how != ways.PROGRAMS:
            suspects[name] = ways.LINK if name in links else how
        elif _type(name) in _SETTINGS_TYPES and _is_named_like_settings(name):
            suspects[name] = ways.SETTINGS
    if ".git" in folders:
        suspects[".git/config"] = ways.SETTINGS
    if how == ways.PROGRAMS:
        return (), tuple((suspects | _records(folder, folders, files)).items())
    suspects |= {name: HISTORY for name in folders if _was_typed(name)}
    skipped = _PACKAGE_FOLDERS | _PACKAGES_IN_SETTINGS | suspects.keys()
    return tuple(name for name in folders if name not in skipped), tuple(suspects.items())


def of_setting(name: str) -> str:
    """The kind of secret that a file of this name is among a program's settings, or ""."""
    if _type(name) in _DATA and _last_word(name) in _LOGIN_WORDS_IN_SETTINGS:
        return LOGIN
    if _type(name) in _DATA and _was_typed(name):
        return HISTORY
    if name.endswith(_COMPILED):
        return UNREAD
    kind = _by_name(name)
    return "" if kind in (ways.SETTINGS, ways.SHELL) else kind


def has_secret_name(path: str) -> bool:
    name = os.path.basename(path)
    return bool(
        _by_name(name) or path.endswith("/.git/config") or ("/." in path and of_setting(name))
    )


def may_be_secret(path: str, *, in_settings: bool) -> bool:
    """For one who cannot read it: by its name, its folders' names and its mode."""
    try:
        info = os.stat(path)
    except OSError:
        return False
    *folders, name = path.split("/")
    if any(part in _FOLDERS or part.endswith(_PASSWORD_FOLDERS) for part in (*folders, name)):
        return True
    if stat.S_ISDIR(info.st_mode):
        return False
    if _by_name(name) or path.endswith("/.git/config"):
        return True
    if in_settings and of_setting(name) == LOGIN:
        return True
    # ssh takes a key under any name, but only if nobody else can read it.
    is_private = not info.st_mode & 0o177 and 0 < info.st_size <= _KEY_BYTES
    return is_private and not _type(name)


def examine(path: str, data: bytes | None, how: str) -> tuple[str, Edits, tuple[str, ...]]:
    """The kind of secret that a file is, the edits that blank those in it, and what it names."""
    name = os.path.basename(path)
    if how == ways.SCRIPT:
        if not data or not data.startswith(b"#!") or b"\0" in data:
            return "", (), ()
        return "", blanking.edits_of_script(data), scripts.mentioned(data)
    if how == ways.UNKNOWN and os.access(path, os.X_OK):
        return "", (), ()  # the program itself
    if how == ways.DATA:
        return _of_data(name, data) if data else "", (), ()
    if data is None:
        readable = os.path.isfile(path) and os.access(path, os.R_OK)
        too_large_for_a_key = how == ways.KEY and os.path.getsize(path) > ways.MAX_FILE_BYTES
        return UNREAD if readable and not too_large_for_a_key else "", (), ()
    if kind := _by_content(data):
        return kind, (), ()
    if how == ways.KEY:  # Rails and WireGuard keep a bare key; Keynote has the ending too
        bare = name.endswith(".key") and b"-----" not in data and 0 < len(data) < 1024
        return PRIVATE_KEY if bare else "", (), ()
    if b"\0" in data:
        return UNREAD if how in (ways.UNKNOWN, ways.VALUES) else "", (), ()
    if how == ways.UNKNOWN:
        doubtful = of_setting(name) or blanking.edits(data, blanking.WARY)
        return DOUBTFUL if doubtful or _type(name) not in _SETTINGS_TYPES else "", (), ()
    if how == ways.SETTINGS and _type(name) not in ("sh", "bash", "zsh"):
        style = blanking.CODE if _type(name) in _CODE_TYPES else blanking.SETTINGS
        return "", blanking.edits(data, style), ()
    for_secrets = how == ways.VALUES or (
        _last_word(name) in _FOR_SECRETS and b"function" not in data
    )
    style = blanking.ALL_VALUES if for_secrets else blanking.SHELL
    return "", blanking.edits(data, style), scripts.sourced(data)


def _of_data(name: str, data: bytes) -> str:
    """It is hidden whole, since a program that took an edited copy for data would go wrong."""
    if len(data) > _KEY_BYTES or b"\0" in data:
        return _by_content(data)
    # A program saves its login in these, where even a value with no name counts.
    is_named = _type(name) in ("json", "txt") and _last_word(name) in _LOGIN_WORDS_IN_SETTINGS
    return _by_content(data) or (LOGIN if blanking.has_login(data, wary=is_named) else "")


_CODE_TYPES = _names("lua vim vimrc el py rb js cjs mjs php exs clj gradle kts")
_FOR_SECRETS = ("secret", "secrets", "tokens", "credentials", "passwords", "apikeys")


def _by_name(name: str) -> str:
    """A kind, or how to examine the file, or ""."""
    name = name.lower()
    if name.endswith(_BACKUPS):
        original = name[:-1] if name.endswith("~") else name.rpartition(".")[0]
        return _by_name(original) or _by_name(original.removeprefix("."))
    if (original := _original(name)) != name:
        return _by_name(original)
    if name in _SETTINGS_OF_PROJECTS:
        return ways.SETTINGS
    if name in _SHELL_OF_PROJECTS:
        return ways.SHELL
    kind, type_ = "", _type(name)
    if name.endswith(_ANY_ENDING):
        kind = next(kind for kind, endings in _ENDINGS.items() if name.endswith(endings))
    elif name.startswith(_ANY_START):
        kind = next(kind for start, kind in _BY_START.items() if name.startswith(start))
    elif type_ in _KEY_TYPES or (name.startswith("id_") and not type_):
        return ways.KEY
    elif type_ in _DATA and (_last_word(name) in _LOGIN_WORDS or name.startswith(_LOGIN_STARTS)):
        kind = LOGIN
    if kind and any(word in _EXAMPLES for word in _words(name)):
        return ""
    return kind


def _original(name: str) -> str:
    """The name that a browser, a file manager or wget gave a second copy, less what it added."""
    before, mark, rest = name.rpartition(" (")
    number, _, after = rest.partition(")")
    if mark and number.isdigit():
        return before + after
    before, mark, after = name.rpartition(" copy")
    if mark and after[:1] in ("", "."):
        return before + after
    return name.rpartition(".")[0] if _type(name).isdigit() else name


def _by_content(data: bytes) -> str:
    """Only what begins as a key does, so that source which mentions one is none."""
    if len(data) > _KEY_BYTES:
        return PRIVATE_KEY if _has_pem_key(data) else ""
    if _has_pem_key(data) or b"\nAGE-SECRET-KEY-1" in b"\n" + data or b"\nPrivateKey = " in data:
        return PRIVATE_KEY
    if blanking.is_token(data.strip().decode("latin-1")):
        return LOGIN
    if data.lstrip().startswith(b"{"):
        if b'"private_key"' in data and b"PRIVATE KEY-----" in data:
            return PRIVATE_KEY
        if b'"ciphertext"' in data and b'"kdf"' in data:  # a wallet
            return PRIVATE_KEY
        if b'"terraform_version"' in data and b'"lineage"' in data:
            return STATE
        fields = (b'"client_secret"', b'"refresh_token"', b'"SecretAccessKey"', b'"auths"')
        if any(field in data for field in fields) and blanking.edits(data, blanking.SETTINGS):
            return LOGIN
    if b"\nkind: Config" in data and (b"client-key-data:" in data or b" token:" in data):
        return LOGIN
    if data.startswith(b"[") and b"\naws_secret_access_key" in data:
        return LOGIN
    return PASSWORDS if data.startswith(b"\x03\xd9\xa2\x9a") else ""  # KeePass


def _has_pem_key(data: bytes) -> bool:
    if b"PRIVATE KEY" not in data:
        return False
    return any(
        line.startswith(b"-----BEGIN") and b"PRIVATE KEY" in line for line in data.splitlines()
    )


def _could_be_a_key(name: str) -> bool:
    return not _type(name) or _type(name) in _PLAIN_TYPES or name.startswith("id_")


def _could_hold_a_login(name: str) -> bool:
    if not _type(name) or _type(name) not in _DATA:
        return False
    words = set(_words(name.lower())[:-1])
    return words.isdisjoint(_EXAMPLES) and not words.isdisjoint(_WORDS_OF_SETTINGS)


def _is_named_like_settings(name: str) -> bool:
    if _type(name) in ("sh", "bash", "zsh", "fish", "txt", ""):  # most are code, or about it
        return name.removesuffix(".sh").endswith(("config", "rc", "env", "settings"))
    return True


def _was_typed(name: str) -> bool:
    return any(word in name.lower() for word in _TYPED)


def _type(name: str) -> str:
    return name[1:].rpartition(".")[2].lower() if "." in name[1:] else ""


def _last_word(name: str) -> str:
    stem = name.rpartition(".")[0] if _type(name) else name
    return _words(stem.lower())[-1]


def _words(name: str) -> list[str]:
    return name.replace("_", ".").replace("-", ".").replace(" ", ".").split(".")
