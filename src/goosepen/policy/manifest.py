"""An extension's manifest: what it runs, and the little that it may do. The rest is denied."""

from collections.abc import Mapping

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.policy import settings, sockets, tool_rules, values
from goosepen.policy.model import Options
from goosepen.policy.tool_rules import CLIENT_FEATURES, ArgumentRule, Tools
from goosepen.policy.variables import looks_secret

MAX_BYTES = 64 * 1024
ANCHORS = ("~", "$HOME", "${HOME}", "$PROJECT", "${PROJECT}")
MCP, NATIVE_MESSAGING = "mcp", "native-messaging"
KEYS = (
    *("version", "command", "url", "headers", "protocol", "origins", "folder", "variables"),
    *settings.RIGHTS,
    *("process.spawn", "process.browser", "tools.allow", "tools.deny", "tools.ask", "arguments"),
    *("tools.reads", "tools.effects", "tools.trusted"),
    *(f"client.{feature}" for feature in CLIENT_FEATURES),
)
_IN_HEADER_NAME = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-_.")
_LOGIN_HEADERS = ("authorization", "proxy-authorization")


class Manifest(Record):
    """Paths are as the file has them."""

    options: Options  # its origin is the file; `env` is only process.env
    command: tuple[str, ...] = ()
    url: str | None = None
    folder: str | None = None  # where it starts
    variables: Mapping[str, str] = {}
    revealed: tuple[str, ...] = ()  # the secrets whose real value it sees
    spawn: bool = False
    tools: Tools = Tools()
    places: Mapping[str, str] = {}  # by key: the file and line
    arguments: tuple[ArgumentRule, ...] = ()
    client: tuple[str, ...] = ()  # which of CLIENT_FEATURES it may ask its client for
    headers: Mapping[str, str] = {}  # for `url`; ${NAME} stands for one of its secrets
    protocol: str = MCP
    origins: tuple[str, ...] = ()  # the browser extensions that may call a native host
    browser: bool = False  # it may start one, which takes `spawn` too

    @property
    def path(self) -> str:
        return self.options.origin

    @property
    def secret_names(self) -> list[str]:
        swapped = (text.partition("@")[0] for text in self.options.secrets)
        return list(dict.fromkeys((*swapped, *self.revealed)))

    def origin(self, key: str) -> str:
        return f"{self.places.get(key, self.path)}: {key}"


def parse(data: bytes, path: str) -> Manifest:
    document = settings.Document(data, path, KEYS)
    found, origin = document.found, document.origin
    places = {key: document.place(key) for key in found}
    secrets = found.get("secrets")
    tables = secrets if isinstance(secrets, dict) else {}
    places |= {f"secrets.{name}": document.place(f"secrets.{name}") for name in tables}

    def patterns(key: str) -> tuple[str, ...]:
        return settings.strings(found.pop(key, []), origin(key), tool_rules.name_pattern)

    def switch(key: str) -> bool:
        return true_or_false(found.pop(key, False), origin(key))

    allow = patterns("tools.allow") if "tools.allow" in found else None
    lists = ("deny", "ask", "reads", "effects", "trusted")
    tools = Tools(allow, *(patterns(f"tools.{name}") for name in lists))
    command = command_words(found.pop("command"), origin("command")) if "command" in found else ()
    url = _url(found.pop("url"), origin("url")) if "url" in found else None
    folder = _folder(found.pop("folder"), origin("folder")) if "folder" in found else None
    variables = variables_in(found.pop("variables", {}), document)
    browser = switch("process.browser")
    spawn = switch("process.spawn") or browser
    messages = {
        "browser": browser,
        "arguments": tool_rules.argument_rules(
            found.pop("arguments", []), document.place("arguments")
        ),
        "client": tuple(feature for feature in CLIENT_FEATURES if switch(f"client.{feature}")),
        "headers": _headers(found.pop("headers", {}), document),
        "protocol": _protocol(found.pop("protocol", MCP), origin("protocol")),
        "origins": settings.strings(found.pop("origins", []), origin("origins"), _caller),
    }
    options = document.options()

    revealed = tuple(name for name, table in tables.items() if not table)
    options = options.replace(env=options.env[: len(options.env) - len(revealed)])  # they end it
    manifest = Manifest(options, command, url, folder, variables, revealed, spawn, tools, places)
    manifest = manifest.replace(**messages)
    _check(manifest, list(tables))
    _check_headers(manifest)
    _check_protocol(manifest)
    return manifest


def _check(manifest: Manifest, secrets: list[str]) -> None:
    if manifest.command and manifest.url:
        raise Refused(f"{manifest.origin('url')}: a manifest has a command or a url, not both")
    if not (manifest.command or manifest.url):
        raise Refused(
            f"{manifest.path}:1: command is missing. Rights are for one command, so write it "
            'above the first table: command = ["program", "argument"]'
        )
    options = manifest.options
    lists = {"files.read": options.read, "files.write": options.write}
    lists["arguments"] = tuple(path for rule in manifest.arguments for path in rule.paths or ())
    lists["network.sockets"] = tuple(text for text in options.sockets if not sockets.is_word(text))
    for key, paths in lists.items():
        for text in paths:
            anchored(text, manifest.origin(key))
    for name in secrets:
        origin = manifest.origin(f"secrets.{name}")
        if not _is_name(name):  # it may be the value, so it is not repeated
            place = manifest.places[f"secrets.{name}"]
            raise Refused(f"{place}: secrets: a key is the name of a variable, such as API_TOKEN")
        if name not in manifest.secret_names:
            raise Refused(f"{origin}: name a host, or write {{}} to let it see the value")
        if name in manifest.variables or name in options.env:
            raise Refused(f"{origin}: is also in variables or process.env; keep only one")


def _check_headers(manifest: Manifest) -> None:
    origin = manifest.origin("headers")
    if manifest.headers and not manifest.url:
        raise Refused(f"{origin}: these are sent to a url, and this manifest has a command")
    for header, value in manifest.headers.items():
        if not set(secrets_in(value)) <= set(manifest.secret_names):
            raise Refused(f"{origin}.{header}: each ${{NAME}} must be named under [secrets]")


def _check_protocol(manifest: Manifest) -> None:
    if manifest.protocol == MCP:
        if manifest.origins:
            origin = manifest.origin("origins")
            raise Refused(f'{origin}: is only for protocol = "{NATIVE_MESSAGING}"')
        return
    origin = manifest.origin("protocol")
    if not manifest.origins:
        raise Refused(f'{origin}: name who may call it: origins = ["chrome-extension://ID/"]')
    for_tools = manifest.tools != Tools() or any(rule.tools for rule in manifest.arguments)
    if manifest.url or manifest.client or for_tools:
        raise Refused(f"{origin}: {NATIVE_MESSAGING} has no url, tools or [client]; remove them")


def anchored(text: str, origin: str) -> str:
    """A path that means the same wherever a client happens to start the extension."""
    if not (text.startswith("/") or text.partition("/")[0] in ANCHORS):
        raise Refused(f"{origin}: {text!r} must begin with /, ~, $HOME or $PROJECT")
    return text


def command_words(value: object, origin: str) -> tuple[str, ...]:
    words = value if isinstance(value, list) else []
    if not (words and words[0] and all(isinstance(w, str) and "\0" not in w for w in words)):
        raise Refused(f'{origin}: must be a list of words, such as ["node", "/srv/server.js"]')
    return tuple(words)


def _url(value: object, origin: str) -> str:
    if not (isinstance(value, str) and value.lower().startswith(("https://", "http://"))):
        raise Refused(f"{origin}: must be a string that begins with https:// or http://")
    return value


def _folder(value: object, origin: str) -> str:
    return anchored(values.path(settings.word(value, origin), origin), origin)


def true_or_false(value: object, origin: str) -> bool:
    if not isinstance(value, bool):
        raise Refused(f"{origin}: must be true or false, with no quotes")
    return value


def _protocol(value: object, origin: str) -> str:
    if not (isinstance(value, str) and value.lower() in (MCP, NATIVE_MESSAGING)):
        raise Refused(f'{origin}: must be "{MCP}" or "{NATIVE_MESSAGING}"')
    return value.lower()


def _caller(text: str, origin: str) -> str:
    """As the browser passes it: Chromium an origin that ends in a slash, Firefox an add-on's id."""
    if not text or "*" in text or " " in text or not (text.isascii() and text.isprintable()):
        raise Refused(f'{origin}: name each browser extension in full: "chrome-extension://ID/"')
    chromium = text.lower().startswith("chrome-extension://")
    return text.lower().removesuffix("/") + "/" if chromium else text


def _headers(table: object, document: settings.Document) -> dict[str, str]:
    if not isinstance(table, dict):
        origin = document.origin("headers")
        raise Refused(f"{origin}: must be a table: write [headers] on a line of its own")
    for name, value in table.items():
        place = document.place(f"headers.{name}")
        if not (name and _IN_HEADER_NAME.issuperset(name.lower())) or looks_secret("", name):
            raise Refused(f"{place}: headers: a key is the name of a header, such as X-Api-Key")
        if [other.lower() for other in table].count(name.lower()) > 1:
            raise Refused(f"{place}: headers.{name} is set twice")
        if not (isinstance(value, str) and value.isascii() and value.isprintable()):
            raise Refused(f"{place}: headers.{name}: must be one line of ASCII, in quotes")
        if name.lower() in _LOGIN_HEADERS and not value.strip():
            raise Refused(
                f'{place}: headers.{name}: is empty; remove it, or write "Bearer ${{NAME}}"'
            )
        written_out = name.lower() in _LOGIN_HEADERS and not secrets_in(value)
        if written_out or any(looks_secret("", word) for word in value.split()):
            raise Refused(
                f"{place}: headers.{name}: its value looks like a secret. Write ${{NAME}} in its "
                "place, name it under [secrets], and store it with `goosepen secret set NAME`"
            )
    return table


def secrets_in(header: str) -> list[str]:
    """The NAME of each ${NAME} in a header's value. One that is not closed is an empty name."""
    parts = (part.partition("}") for part in header.split("${")[1:])
    return [name if closed else "" for name, closed, _ in parts]


def variables_in(table: object, document: settings.Document) -> dict[str, str]:
    if not isinstance(table, dict):
        origin = document.origin("variables")
        raise Refused(f"{origin}: must be a table: write [variables] on a line of its own")
    for name, value in table.items():
        place = document.place(f"variables.{name}")
        if not _is_name(name):
            raise Refused(f"{place}: variables: a key is the name of a variable, such as LOG_LEVEL")
        if not isinstance(value, str) or "\0" in value:
            raise Refused(f"{place}: variables.{name}: must be a string, in quotes")
        if looks_secret("", value):
            raise Refused(
                f"{place}: variables.{name}: its value looks like a secret. Name it under "
                f"[secrets], and store it with `goosepen secret set {name}`"
            )
    return table


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not looks_secret("", name)
