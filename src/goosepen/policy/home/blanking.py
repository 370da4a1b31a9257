"""Where the secrets are in a file of settings, as edits that leave the file valid.

No format is parsed. Each line is searched for a name that is given a value, and the value goes if
either looks like a secret. Then what is left is searched for tokens of a known shape and for logins
in addresses, in comments too. An edit never takes a quote away, so the syntax around it stands.

Where a shell's variable loses its value, it is set to what it already was. An empty value would
undo `--allow-env` and `--secret` in every shell that reads the file.
"""

from __future__ import annotations

from itertools import pairwise

from goosepen.policy.variables import STARTS_OF_VALUE, named_like_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Edits = tuple[tuple[int, int, bytes], ...]  # each with its start, its end and its new bytes
    Edit = tuple[int, int, str]

SETTINGS = "settings"  # a value is what follows its name
CODE = "code"  # only a quoted one is
SHELL = "shell"  # a random-looking value goes whatever its name and case
WARY = "wary"  # so does any random-looking word
NAMED = "named"  # as SETTINGS, but no word goes just for looking random
ALL_VALUES = "all values"  # a shell's file in which only paths and expansions are kept

_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_OF_NAME = _LETTERS + "0123456789_-"
_OF_TOKEN = _OF_NAME + ".+/="
_ONLY_TOKENS = {code: " " for code in range(256) if chr(code) not in _OF_NAME + ".+"}
_QUOTES = "\"'"
_SHORTEST_TOKEN, _SHORTEST_IN_SCRIPT, _SHORTEST_SECRET = 20, 8, 3
_SECRET_ENDINGS = (
    *("token", "secret", "password", "passwd", "passphrase", "apikey", "accesskey", "secretkey"),
    *("privatekey", "licensekey", "authorization", "credentials", "cookie", "webhook", "tokens"),
)
_SECRET_WORDS = ("auth", "pass", "smtppass", "dsn")
# Their values look random, and are public.
_PUBLIC_ENDINGS = ("signingkey", "commit", "rev", "sha", "sha256", "hash", "checksum", "version")
_NO_SECRETS = ("true", "false", "yes", "no", "on", "off", "none", "null", "nil", "auto")
_DECLARING = ("export", "declare", "typeset", "readonly", "local")
_SETTERS = ("setq", "setenv", "set-environment", "-g", "-gx", "-x")
_SCHEMES = ("bearer ", "basic ", "authorization: token ")
_WEBHOOKS = ("hooks.slack.com/services/", "discord.com/api/webhooks/", "anaconda.org/t/")
_MARKS_OF_DIGESTS = ("signingkey", "ssh-", "sha256", "sha512", "sha1-", "integrity", "pubkey")
_PASSWORD_FLAGS = (("sshpass", " -p "), ("mysql ", " -p"), ("redis-cli ", " -a "))
_USER_FLAGS = (" -u ", " --user ", "user = ", "user=", "proxy-user = ", "proxy-user=")


def edits(data: bytes, style: str) -> Edits:
    """In order, and none overlaps another."""
    text = data.decode("latin-1")  # so that an offset is the same in both
    found: list[Edit] = []
    start = 0
    for line in text.split("\n"):
        if style in (SHELL, ALL_VALUES):
            found += _of_variable(text, start, line, style)
        for begin, end, new in (*_of_names(line, style), *_of_shapes(line, style)):
            found.append((start + begin, start + end, new))
        start += len(line) + 1
    return _merged(found + list(_of_key_blocks(text)))


def has_login(data: bytes, *, wary: bool) -> bool:
    """Whether some value is secret beyond doubt, unlike `"pad_token": "<pad>"` or a label."""
    for begin, end, _ in edits(data, WARY if wary else NAMED):
        value = data[begin:end].decode("latin-1").partition(" #")[0].strip()
        is_mixed = any(map(str.isdigit, value)) and sum(map(str.isalpha, value)) > 1
        if is_token(value) or "\n" in value:
            return True
        if is_mixed and len(value) >= _SHORTEST_IN_SCRIPT and set(value).isdisjoint(" <[{"):
            return True
    return False


def edits_of_script(data: bytes) -> Edits:
    """A wrong edit would break a program, so only tokens and exported secrets go."""
    text = data.decode("latin-1")
    found: list[Edit] = []
    start = 0
    for line in text.split("\n"):
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        value = value.partition(" ")[0].strip(_QUOTES)
        if equals and name.isupper() and named_like_secret(name) and _has_digit(value):
            if len(value) >= _SHORTEST_IN_SCRIPT and text.partition("\n")[0].endswith("sh"):
                found += _of_variable(text, start, line, SHELL)
        for word in filter(is_token, line.translate(_ONLY_TOKENS).split()):
            at = start + line.index(word)
            found.append((at, at + len(word), ""))
        start += len(line) + 1
    return _merged(found)


def _merged(found: list[Edit]) -> Edits:
    kept: list[tuple[int, int, bytes]] = []
    for begin, end, new in sorted(found, key=lambda edit: (edit[0], -edit[1])):
        if kept and begin < kept[-1][1]:
            kept[-1] = (kept[-1][0], max(end, kept[-1][1]), kept[-1][2])
        elif begin < end:
            kept.append((begin, end, new.encode()))
    return tuple(kept)


def is_token(word: str) -> bool:
    """Whether it has the shape that some service gives its tokens."""
    shaped = len(word) >= _SHORTEST_TOKEN and not word.strip(_OF_TOKEN) and " " not in word
    is_a_name = word.islower() and word.count("_") > 2  # npm_config_http2_proxy
    return shaped and not is_a_name and word.startswith(STARTS_OF_VALUE) and _has_digit(word)


def _could_be_a_token(word: str, style: str) -> bool:
    """A word of one case is as often a commit or a digest."""
    is_mixed = style != NAMED and not (word.islower() or word.isupper())
    return (style == WARY or is_mixed) and _looks_random(word)


def _of_variable(text: str, start: int, line: str, style: str) -> Iterator[Edit]:
    """A line that begins by setting a variable, in sh, fish or csh. Its value may span lines."""
    words = line.split()
    if not words:
        return
    skipped = 0
    if words[0] in (*_DECLARING, "set", "setenv", "SETUVAR"):
        skipped = next((n for n, word in enumerate(words) if n and word[0] != "-"), 0)
    at = 0
    for word in words[:skipped]:
        at = line.index(word, at) + len(word)
    at = line.index(words[skipped], at)
    name = line[at : _end_of_run(line, at, _OF_NAME[:-1])]
    after = at + len(name)
    if line[after : after + 1] == "=":
        begin, new = after + 1, f'"${{{name}-}}"'
    elif skipped and words[0] == "SETUVAR":  # fish's own file of variables
        begin, new = after + 1, ""
    elif skipped and words[0] in ("set", "setenv") and len(words) > skipped + 1:
        begin, new = line.index(words[skipped + 1], after), f'"${name}"'
        new = new if words[0] == "set" else '""'  # csh stops at a variable that is not set
    else:
        return
    end = _end_of_word(text, start + begin)
    word = text[start + begin : end]
    value = word.strip(_QUOTES)
    if name and _is_literal(value.lstrip("!"), expands=not word.startswith("'")):
        if style == ALL_VALUES or _is_secret(name, value, style):
            yield start + begin, end, new


def _of_names(line: str, style: str) -> Iterator[Edit]:
    """Each value on the line that follows a name and `=` or `:`, or a flag, or stands in a tag."""
    for name, after, by_space in _named_places(line):
        at = _end_of_run(line, after, " \t")
        quote = line[at : at + 1]
        if quote in ('"', "'") and line.count(quote, 0, at) % 2 == 0:
            begin, end = at + 1, _closing(line, at)
            if end == len(line):
                continue
        elif style == CODE or quote in ("", "{", "[", "(", "<", "|"):
            continue
        else:
            # In a file of settings, a line's first value runs to its end.
            whole = (
                style in (SETTINGS, NAMED, WARY) and not by_space and line.lstrip().startswith(name)
            )
            stops = "\r" if whole else " \t\r\"'`;&|(),<>}]\\"
            begin = at
            end = next((n for n in range(at, len(line)) if line[n] in stops), len(line))
        value = line[begin:end]
        if _is_literal(value, expands=quote != "'") and _is_secret(name, value, style):
            yield begin, end, ""


def _named_places(line: str) -> Iterator[tuple[str, int, bool]]:
    """Each name, where its value would start, and whether only a space lies between them."""
    for mark in "=:>":
        at = line.find(mark)
        while at >= 0:
            before = line[max(at - 100, 0) : at].rstrip(" \t\"']")
            name = before[len(before.rstrip(_OF_NAME)) :]
            follows = line[at + 1 : at + 2]
            in_tag = before.endswith(f"<{name}")
            if name and follows not in ("=", ":", "/", "~") and (mark != ">" or in_tag):
                yield name, at + 2 if follows == ">" else at + 1, False
            at = line.find(mark, at + 1)
    at = 0
    words = line.split()
    for number, word in enumerate(words[:-1]):
        at = line.index(word, at) + len(word)
        name = word.strip("(),\"'")
        after_setter = number and words[number - 1].endswith(_SETTERS)
        before_text = words[number + 1][0] in _QUOTES
        if (word.startswith("--") or after_setter or before_text) and not name.strip(_OF_NAME):
            if not words[number + 1].startswith("-"):
                yield name, at, True


def _of_shapes(line: str, style: str) -> Iterator[Edit]:
    if len(line) < _SHORTEST_TOKEN:
        return
    lowered = line.translate(_LOWER)
    public = any(mark in lowered for mark in _MARKS_OF_DIGESTS)
    at = 0
    for word in line.translate(_ONLY_TOKENS).split():
        at = line.index(word, at) + len(word)
        if len(word) >= _SHORTEST_TOKEN:
            if is_token(word) or (not public and _could_be_a_token(word, style)):
                yield at - len(word), at, ""
    for program, flag in _PASSWORD_FLAGS:
        if program in line and (at := line.find(flag, line.index(program))) >= 0:
            begin = _end_of_run(line, at + len(flag), _QUOTES)
            yield begin, _end_of_run(line, begin, _OF_TOKEN + "!@%^*"), ""
    for start in (*_SCHEMES, *_WEBHOOKS):
        if (at := lowered.find(start)) >= 0:
            begin = at + len(start)
            end = _end_of_run(line, begin, _OF_TOKEN)
            if start in _WEBHOOKS or "authorization" in lowered or _has_digit(line[begin:end]):
                yield begin, end, ""
    for flag in _USER_FLAGS:  # curl's
        if (at := line.find(flag)) >= 0 and ("curl" in line or line.startswith(flag)):
            word = line[at + len(flag) :].lstrip(_QUOTES).partition(" ")[0].rstrip("\"'\r")
            if _is_literal(password := word.partition(":")[2], expands=True):
                end = line.index(word, at) + len(word)
                yield end - len(password), end, ""
    at = line.find("://")
    while at >= 0:
        begin = at + 3
        end = next((n for n in range(begin, len(line)) if line[n] in "/ \t\"'"), len(line))
        login = line[begin:end].rpartition("@")[0]
        secret = login.partition(":")[2] if ":" in login else login
        if _is_literal(secret, expands=True) and (":" in login or len(login) >= _SHORTEST_TOKEN):
            yield begin, begin + len(login) + 1, ""
        at = line.find("://", begin)


_LOWER = {ord(letter): letter.lower() for letter in _LETTERS}


def _of_key_blocks(text: str) -> Iterator[Edit]:
    mark = "PRIVATE KEY-----"
    at = text.find(mark)
    while at >= 0 and (end := text.find("-----END", at)) >= 0:
        if not any(quote in text[at:end] for quote in _QUOTES):
            yield at + len(mark), end, ""
        at = text.find(mark, text.find("\n", end) % (len(text) + 1))


def _is_secret(name: str, value: str, style: str) -> bool:
    if value.lower() in _NO_SECRETS or (value.isdigit() and len(value) < 6):
        return False
    if len(value) < _SHORTEST_SECRET:
        return False
    words = name.lower().replace("-", "_").split("_")
    joined = "".join(words)
    if joined.endswith(_PUBLIC_ENDINGS):
        return False
    if joined.endswith(_SECRET_ENDINGS) or words[-1] in _SECRET_WORDS or name.endswith("Pass"):
        return True
    if name.isupper() and named_like_secret(name):
        return len(value) >= 6  # shorter ones are key bindings
    by_look = style in (SHELL, ALL_VALUES, WARY) or name.isupper() or joined.endswith("key")
    return by_look and _looks_random(value)


def _is_literal(value: str, *, expands: bool) -> bool:
    """Not a path, nor something that fetches the secret when it is run."""
    if expands and (value.startswith(("$", "!", "(")) or "$(" in value or "`" in value):
        default = value.partition(":-")[2] if value.startswith("${") else ""
        return len(default) > 1 and _is_literal(default, expands=True)
    is_path = value.startswith(("~", "./")) or (value.startswith("/") and not _looks_random(value))
    return bool(value.strip()) and not is_path


def _looks_random(value: str) -> bool:
    """Whether some long run of it changes between digits, small and large letters as keys do."""
    if len(value) < _SHORTEST_TOKEN or value.strip(_OF_TOKEN + ":") or " " in value:
        return False
    if value.startswith("/") and ("." in value or "-" in value or value == value.lower()):
        return False
    for run in value.replace("-", "").replace(":", ".").split("."):
        classes = [char.isdigit() + 2 * char.isupper() for char in run]
        changes = sum(a != b for a, b in pairwise(classes))
        digits = classes.count(1)
        if len(run) >= _SHORTEST_TOKEN and digits >= 2 and changes >= len(run) / 4:
            return True
    return False


def _has_digit(word: str) -> bool:
    return any(char.isdigit() for char in word) or not (word.islower() or word.istitle())


def _end_of_run(line: str, at: int, characters: str) -> int:
    return len(line) - len(line[at:].lstrip(characters))


def _closing(text: str, at: int) -> int:
    """Where the quote at `at` is closed; the end of the text if it is not."""
    quote = text[at]
    at += 1
    while at < len(text) and text[at] != quote:
        at += 2 if text[at] == "\\" and quote == '"' else 1
    return min(at, len(text))


def _end_of_word(text: str, at: int) -> int:
    """Where a shell's word ends. A quote that is never closed is not taken for one."""
    while at < len(text) and text[at] not in " \t\r\n;&|()<>":
        if text[at] in _QUOTES:
            if (closed := _closing(text, at)) == len(text):
                break
            at = closed
        elif text[at] == "\\":
            at += 1
        at += 1
    return min(at, len(text))
