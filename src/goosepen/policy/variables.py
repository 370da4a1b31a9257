"""Which environment variables look like secrets."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

_ANYWHERE_IN_NAME = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY")
_WORDS_OF_NAME = frozenset(
    {"AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "COOKIES", "CREDS", "DSN", "HEADERS", "JWT"}
    | {"KEYS", "MNEMONIC", "OAUTH", "OTP", "PAT", "PRIVATE", "PW", "PWD", "WEBHOOK"}
)
_ENDS_OF_WORD = ("KEY", "PASS")
_STARTS_OF_NAME = ("BW_SESSION", "OP_SESSION", "DBUS_SESSION_BUS_ADDRESS", "GPG_AGENT_INFO")
_HARMLESS = frozenset(
    {"PWD", "TOKENIZERS_PARALLELISM", "TIKTOKEN_CACHE_DIR", "COREPACK_INTEGRITY_KEYS"}
    | {"GIT_ASKPASS", "SSH_ASKPASS", "SUDO_ASKPASS"}
)
_HARMLESS_ENDINGS = ("MAX_TOKENS", "_TOKEN_LIMIT")

STARTS_OF_VALUE = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "hf_"),
    *("sk-", "sk_live_", "rk_live_", "gsk_", "xai-", "xoxb-", "xoxp-", "xapp-", "AKIA", "ASIA"),
    *("AIza", "ya29.", "dop_v1_", "hvs.", "SG.", "eyJ", "AGE-SECRET-KEY-"),
)
_SHORTEST_TOKEN = 20
_ANYWHERE_IN_VALUE = (
    *("private key-----", "authorization:", "bearer ", "password=", "token=", "secret="),
    *("api_key=", "apikey=", "api-key=", "accountkey=", '"password"', '_token"', '_key"'),
    "hooks.slack.com/",
)


def looks_secret(name: str, value: str) -> bool:
    return (
        named_like_secret(name.upper())
        or _shaped_like_secret(value)
        or (names_proxy(name) and proxy_login(value) is not None)
    )


def names_proxy(name: str) -> bool:
    return name.lower().endswith("proxy")


def proxy_login(address: str) -> tuple[int, int] | None:
    """Where the login is in a proxy's address, which needs no scheme."""
    before = address.rpartition("@")[0]
    login = before.split("://", 1)[-1]
    if ":" in login or len(login) >= _SHORTEST_TOKEN:
        return len(before) - len(login), len(before)
    return None


def withheld(environment: Mapping[str, str], allowed: Collection[str]) -> list[str]:
    """The names that a pen does not get."""
    names = {n for n, value in environment.items() if n not in allowed and looks_secret(n, value)}
    # git stops if one of its numbered settings is missing, so they go together.
    numbered = {n for n in environment if n.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"))}
    if names & numbered:
        names |= numbered | ({"GIT_CONFIG_COUNT"} & environment.keys())
    return sorted(names)


def named_like_secret(name: str) -> bool:
    if name in _HARMLESS or name.endswith(_HARMLESS_ENDINGS) or name.startswith("GIT_CONFIG_KEY_"):
        return False
    words = [word.rstrip("0123456789") for word in name.replace("-", "_").split("_")]
    return (
        any(part in name for part in _ANYWHERE_IN_NAME)
        or any(word in _WORDS_OF_NAME or word.endswith(_ENDS_OF_WORD) for word in words)
        or name.startswith(_STARTS_OF_NAME)
    )


def _shaped_like_secret(value: str) -> bool:
    if value.startswith(STARTS_OF_VALUE) and len(value) >= _SHORTEST_TOKEN and " " not in value:
        return True
    lowered = value.lower()
    if any(part in lowered for part in _ANYWHERE_IN_VALUE):
        return True
    for rest in value.split("://")[1:]:
        login = rest.partition("/")[0].rpartition("@")[0]
        if ":" in login or len(login) >= _SHORTEST_TOKEN:
            return True
    return False
