"""MCP clients' configs: unpinned versions, plain-text tokens and approval given in advance."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from goosepen.base.errors import Refused
from goosepen.plan import supply
from goosepen.policy.variables import looks_secret
from goosepen.tools import clients
from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.checks.reading import Text, strings_at, table_at
from goosepen.tools.audit.checks.text.secrets import is_placeholder
from goosepen.tools.audit.findings import File, Finding, NotExamined, Progress, Result
from goosepen.tools.clients import Config, Server

# How a file in a target is known for a client's config: its ending, and a key that it holds.
_SIGNS = (
    ("goose", (".yaml", ".yml"), re.compile(rb"(?m)^(?:extensions|GOOSE_MODE):")),
    ("codex", (".toml",), re.compile(rb"mcp_servers|approval_policy")),
    ("vscode", ("mcp.json", "settings.json"), re.compile(rb'"(?:servers"|chat\.tools\.)')),
    ("claude-code", (".json", ".jsonc"), re.compile(rb'"mcpServers"\s{0,8}:\s{0,8}\{')),
    ("claude-code", ("settings.json", "settings.local.json"), re.compile(rb'"permissions"|Mcp')),
)
_GOOSES_TABLE = re.compile(rb"(?m)^extensions:(?:\s|#.*+)*+(?:\{|(?<= )[\"'\w])")
# Settings that do away with asking, for every server: the way to each, and its value.
_NEVER_ASKS: dict[tuple[str, ...], object] = {
    ("GOOSE_MODE",): "auto",
    ("approval_policy",): "never",
    ("permissions", "defaultMode"): "bypassPermissions",
    ("enableAllProjectMcpServers",): True,
    ("chat.tools.autoApprove",): True,
    ("chat.tools.global.autoApprove",): True,
}
_APPROVES = ("autoApprove", "alwaysAllow", "trust")
_OTHER_RUNNERS = {("bunx",): "npx", ("bun", "x"): "npx", ("npm", "exec"): "npx"}
_OTHER_RUNNERS |= {("pnpm", "dlx"): "npx", ("yarn", "dlx"): "npx", ("pnpx",): "npx"}
_RUNNERS = ("npx", "uvx", "uv", "pipx")
_CONTAINER_SWITCHES = re.compile(r"-[itdqP]+|--(?:rm|init|interactive|tty|privileged|read-only)")
_COMMIT = re.compile(r"[@#][0-9a-f]{40}\b")
_REFERENCE = re.compile(r"\$\{[^}]{0,200}\}|\$[A-Z_][A-Z0-9_]*|%[A-Z_]+%|op://\S+")
_NOT_A_VALUE = re.compile(r"(?i)(?:bearer|basic|token)?\s*|true|false|[\d.]{1,7}|[~./].*|\w{1,5}")
_NAMES_NO_SECRET = re.compile(
    r"(?i)[_-](?:url|uri|file|path|dir|type|mode|method|id|name|scopes?)$"
)
_LOOPBACK = re.compile(r"http://(?:localhost|127\.[\d.]+|\[::1\]|0\.0\.0\.0)(?:[:/]|$)")


def check(files: Sequence[File], deadline: float, progress: Progress) -> Iterator[Result]:
    by_path = {file.path: file for file in files}

    def is_wanted(file: File) -> bool:
        return _signs(file) != [] and (len(files) == 1 or not reading.is_test(file.path))

    def of_text(text: Text) -> Iterator[Result]:
        if config := recognise(by_path[text.path]):
            yield from examine(config, text.data)

    return reading.each(files, deadline, progress, is_wanted, of_text)


def recognise(file: File) -> Config | None:
    """Whose config it is, if it is one."""
    try:
        data = Text(file.path, file.read(reading.MAX_BYTES)).data if _signs(file) else b""
    except OSError:
        return None  # each check that reads it says so
    client = next((client for client, sign in _signs(file) if sign.search(data)), None)
    if client == "goose" and b"GOOSE_" not in data and not _GOOSES_TABLE.search(data):
        return None  # recipes and other tools have `extensions` too, as a list
    return Config(client, file.path) if client else None


def _signs(file: File) -> list[tuple[str, re.Pattern[bytes]]]:
    return [(client, sign) for client, ends, sign in _SIGNS if reading.name_of(file).endswith(ends)]


def examine(config: Config, data: bytes) -> Iterator[Result]:
    """Raises Refused for a file that cannot be understood."""
    text = Text(config.path, data)
    for server in clients.parse(config, text.data):
        if server.problem:
            yield NotExamined(config.path, f"{server.name}: {server.problem}")
        yield from _tokens(server, text)
        if server.enabled:
            yield from _risks(server, text)
    table = text.table(config.syntax)
    for keys, value in _NEVER_ASKS.items():
        if table_at(table, *keys[:-1]).get(keys[-1]) == value:
            yield _approval(f"With {'.'.join(keys)}, the client does not ask first.", text, keys)
    for rule in strings_at(table_at(table, "permissions"), "allow"):
        if re.fullmatch(r"mcp__(?:(?!__).)+(?:__\*)?", rule):
            yield _approval(f"{rule} approves all of a server's tools.", text, ("allow", rule))


def _risks(server: Server, text: Text) -> Iterator[Finding]:
    if what := _unpinned(server.command):
        yield Finding(
            "unpinned-version",
            "medium",
            829,
            f"{server.name} runs whichever version of {what} is newest when it starts.",
            text.place_of(*server.keys),
            "Name an exact version or digest; `goosepen ext add` does that for a package.",
        )
    for key in _APPROVES:
        if server.entry.get(key) not in (None, False, [], "false"):
            message = f"Tools of {server.name} run without asking."
            yield _approval(message, text, (*server.keys, key))
    url = (server.url or "").lower()
    if url.startswith("http://") and not _LOOPBACK.match(url):
        message = f"{server.name} is reached without TLS."
        place = text.place_of(*server.keys)
        yield Finding("plain-http", "medium", 319, message, place, "Use its https:// address.")


def _approval(message: str, text: Text, keys: Sequence[str]) -> Finding:
    fix = "Take the setting out, or approve only the tools that change nothing."
    return Finding("auto-approval", "medium", 862, message, text.place_of(*keys), fix)


def _unpinned(command: Sequence[str]) -> str | None:
    if tuple(command[1:3]) == ("ext", "run"):
        return None  # its manifest decides what runs
    words = list(command[2:] if [w.lower() for w in command[:2]] == ["cmd", "/c"] else command)
    if not words:
        return None
    words[0] = posixpath.basename(words[0]).removesuffix(".cmd").removesuffix(".exe")
    for start, runner in _OTHER_RUNNERS.items():
        if tuple(words[: len(start)]) == start:
            words[: len(start)] = [runner]
    if words[0] in ("docker", "podman") and words[1:2] == ["run"]:
        return _unpinned_image(words[2:])
    try:
        wanted = supply.recognise(words) if words[0] in _RUNNERS else None
    except Refused:  # a URL, a folder, or an option that is not understood
        fixed = (_COMMIT.search(w) or re.search(r"(?:@|==)\d+\.\d+\.\d|^[./~]", w) for w in words)
        return None if any(fixed) else "its package"
    loose = [each.name for each in wanted.packages if not each.version] if wanted else []
    return ", ".join(loose) or None


def _unpinned_image(words: Sequence[str]) -> str | None:
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("-"):
            tag = word.rpartition("/")[2].partition(":")[2]
            return None if "@sha256:" in word or any(map(str.isdigit, tag)) else "its image"
        if "=" not in word and not _CONTAINER_SWITCHES.fullmatch(word):
            next(remaining, None)
    return None


def _tokens(server: Server, text: Text) -> Iterator[Finding]:
    named = {**server.variables, **server.headers}
    found = {name: (name,) for name, value in named.items() if _is_secret(name, value)}
    for previous, word in pairwise(server.command):
        name, equals, value = word.partition("=")
        flag = previous if previous.startswith("--") and not word.startswith("-") else ""
        if flag != "--secret" and (_is_secret(flag, word) or (equals and _is_secret(name, value))):
            found["an argument"] = ("args",)
    query = re.findall(r"[?&]([\w-]{1,64})=([^&]*)", server.url or "")
    if any(_is_secret(name, value) for name, value in [("", server.url or ""), *query]):
        found["its URL"] = ("",)
    for what, keys in found.items():
        yield Finding(
            "plain-text-token",
            "high",
            312,
            f"{server.name} has a secret in plain text, in {what}.",
            text.place_of(*server.keys, *filter(None, keys)),
            "Store it with `goosepen secret set`, and name it under [secrets] in the manifest.",
        )


def _is_secret(name: str, value: str) -> bool:
    if _REFERENCE.search(value) or _NOT_A_VALUE.fullmatch(value):
        return False
    # In a URL only the login and the query can be a placeholder: the host may be any.
    own = re.sub(r"(?:(?<=@)|(?<=://))[^@/?]*(?=[/?]|$)", "", value[:4096])
    name = "" if _NAMES_NO_SECRET.search(name) else name
    return looks_secret(name, value) and not is_placeholder(own)
