"""Taking secrets out of text: the values that the session knows, and whatever has the shape of one.

Each rule marks stretches of the original text, so no rule can hide a secret from another, and
cutting a long text cannot leave the first half of one.
"""

from __future__ import annotations

from goosepen.policy.variables import looks_secret, names_proxy, proxy_login

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

    Stretch = tuple[int, int, str]  # its start, its end, and the variable that it is the value of

_SWITCHES = frozenset({"0", "1", "true", "false", "yes", "no", "on", "off"})  # as in USE_AUTH=1
_SHORTEST_PART = 6  # a shorter value is masked only as a whole word, or "db" would be everywhere
_SHORTEST_TOKEN = 20
_SHORTEST_RANDOM = 24
_LONGEST_USER = 128
_LOOK_AHEAD = 4096  # characters past a cut: a URL's login is known by the @ that follows it
_LONGEST_MASKED = 128 << 10  # characters of a command; Linux takes no longer argument
_TAKE_DASH_P = ("mysql", "mariadb", "mongosh", "sshpass", "login")
_TAKE_LOGIN = ("-u", "-U", "--user", "--proxy-user")
_QUOTES = "\"'"
_BLANKS = " \t\r\n\0"
_OF_WORD = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_NOT_OF_WORD = bytes(range(256)).translate(None, _OF_WORD)
_ONLY_WORDS = bytes.maketrans(_NOT_OF_WORD, b" " * len(_NOT_OF_WORD))


class Mask:
    def __init__(self, variables: Mapping[str, str], secrets: Collection[str]) -> None:
        """`secrets` names the variables that are secret whatever they look like."""
        self._variables, self._secrets = variables, secrets
        self._owners: dict[str, list[str]] = {}
        self._verdicts: dict[str, bool] = {}
        for name, value in variables.items():
            for part in parts(name, value):
                self._owners.setdefault(_fold(part), []).append(name)
        self._owners.pop("", None)

    def text(self, text: str, limit: int) -> str:
        """The first `limit` characters, without secrets."""
        return self._apply(text, limit, _shaped(text[: limit + _LOOK_AHEAD], self._variables))

    def message(self, text: str, limit: int) -> str:
        """One of goosepen's own, in which `secrets: NAME` or `extension auth: ...` is no header."""
        shaped = _shaped(text[: limit + _LOOK_AHEAD], self._variables, headers=False)
        return self._apply(text, limit, shaped)

    def ends(self, text: str, limit: int) -> str:
        """For a command, whose last words can matter as much as its first."""
        return _both_ends(text, limit, self.text)

    def words(self, words: Sequence[str], limit: int) -> list[str]:
        """The same for a command in words, of which one can make the next a secret."""

        def mask(text: str, limit: int) -> str:
            return self._apply(text, limit, _shaped(text, self._variables, is_command=True))

        return _both_ends("\0".join(words), limit, mask).split("\0") if words else []

    def values(self, text: str) -> str:
        """All of `text`, without the secrets that are known. Shapes would garble code."""
        return self._apply(text, len(text) + _LOOK_AHEAD, ())

    def source(self, text: str, limit: int, is_value: Callable[[int, int], bool]) -> str:
        """A line of code, where a secret's name may be followed by an expression."""
        shaped = _shaped(text[: limit + _LOOK_AHEAD], self._variables)
        return self._apply(text, limit, (each for each in shaped if is_value(*each)))

    def host(self, text: str, limit: int) -> str:
        """Shapes do not count in a host's name, or a pen could choose one that is never shown."""
        is_name = " " not in _only_words(text[:limit]) and "." in text and text.islower()
        return self._apply(text, limit, ()) if is_name else self.text(text, limit)

    def _apply(self, text: str, limit: int, shaped: Iterable[tuple[int, int]]) -> str:
        found = [*self._known(_fold(text), limit), *((*pair, "") for pair in shaped)]
        pieces, done = [], 0
        for start, end, name in sorted(found, key=lambda each: (each[0], -each[1], not each[2])):
            if done <= start < min(end, limit):
                pieces += [text[done:start], f"[secret {name[:32]}]" if name else "[secret]"]
                done = end
            elif start < done:
                done = max(done, end)
        shown = "".join(pieces) + text[done:limit]
        left_out = max(len(text) - max(done, limit), 0)
        if len(shown) > 2 * limit:  # a mark can be longer than what it stands for
            shown, left_out = shown[: 2 * limit], left_out + len(shown) - 2 * limit
        return f"{shown}[{left_out} more characters]" if left_out else shown

    def _known(self, text: str, limit: int) -> Iterator[Stretch]:
        for value in [value for value in self._owners if value in text]:
            name = next(filter(self._is_secret, self._owners[value]), None)
            at = -1
            while name and (at := text.find(value, at + 1, limit + len(value))) >= 0:
                end = at + len(value)
                around = text[max(at - 1, 0) : at] + text[end : end + 1]
                if len(value) >= _SHORTEST_PART or not _only_words(around).strip():
                    yield at, end, name

    def _is_secret(self, name: str) -> bool:
        """Asked only once a value turns up: judging every variable would slow each start."""
        if name not in self._verdicts:
            value = self._variables[name]
            self._verdicts[name] = name in self._secrets or (
                value.lower() not in _SWITCHES and looks_secret(name, value)
            )
        return self._verdicts[name]


def _both_ends(text: str, limit: int, mask: Callable[[str, int], str]) -> str:
    """It is masked before it is cut, so that no cut can leave half of a secret."""
    unread = max(0, len(text) - _LONGEST_MASKED)
    if unread:
        text = f"{text[: _LONGEST_MASKED // 2]}\n{text[-_LONGEST_MASKED // 2 :]}"
    text = mask(text, len(text) + _LOOK_AHEAD)
    if len(text) <= limit:
        return text
    half = limit // 2 - 20  # with its mark, it fits the limit, and so is not cut a second time
    left_out = len(text) - 2 * half + max(0, unread - 1)
    return f"{text[:half]}[{left_out} characters left out]{text[-half:]}"


def _shaped(
    text: str, variables: Collection[str], is_command: bool = False, headers: bool = True
) -> Iterator[tuple[int, int]]:
    if "://" in text:
        yield from _logins(text)
    if "@" in text:
        yield from _proxy_logins(text)
    if "PRIVATE KEY-----" in text:
        yield from _private_keys(text)
    end, read_to, takes_dash_p = -1, 0, False
    for word in _only_words(text).split(" "):
        start, end = end + 1, end + 1 + len(word)
        if len(word) >= _SHORTEST_TOKEN and _is_token(word):
            yield start, end
        if not word or end + 1 < read_to:  # reading each value once keeps the time linear
            continue
        takes_dash_p = takes_dash_p or word.startswith(_TAKE_DASH_P)
        before, after = text[max(start - 1, 0) : start], text[end : end + 1]
        value = None
        if takes_dash_p and word.startswith("-p") and before in _BLANKS:
            value = _argument(text, start + 2)
        elif not after or after == "/":
            continue
        elif word in _TAKE_LOGIN:
            user, colon, _ = text[end + 1 : end + _LONGEST_USER].partition(":")
            if colon and _next(user, _BLANKS, 0) == len(user):
                first, last = _argument(text, end + (after == "="))
                value = (first + len(user) + 1, last)
        elif word[0] == "-" and after in _BLANKS:
            if looks_secret(word, "") and not _is_harmless(word, text[end + 1 :], variables):
                value = _argument(text, end)
        elif after == " " and word.lower() == "bearer":
            value = _argument(text, end)
        elif after == "=" and text[end + 1 : end + 2] not in _BLANKS and looks_secret(word, ""):
            whole = is_command and before == "\0" and not _is_script(text, start)
            if word != "--secret" or not _is_harmless(word, text[end + 1 :], variables):
                value = (end + 1, _next(text, "\0", end)) if whole else _argument(text, end + 1)
        elif after == ":" and not headers:
            continue
        elif after in ":\\\"'" and "." not in word and before != "/":
            if text[end : end + 3].lstrip("\\\"'").startswith(":") and looks_secret(word, ""):
                yield _after_colon(text, text.index(":", end) + 1)
        if value:
            read_to = value[1]
            yield value


def _is_harmless(flag: str, following: str, variables: Collection[str]) -> bool:
    """Another flag, or the NAME@HOST of goosepen's own."""
    name, at, _ = following.partition("@")
    is_rule = flag == "--secret" and bool(at) and (name in variables or name == "NAME")
    return is_rule or following.startswith("--")


def _private_keys(text: str) -> Iterator[tuple[int, int]]:
    at = 0
    while (at := text.find("PRIVATE KEY-----", at)) >= 0:
        start = at + len("PRIVATE KEY-----")
        at = min(_next(text, "\0", start), (text + "-----END").find("-----END", start))
        yield start, at
        footer = text.find("KEY-----", at, at + 40)
        at = max(at, footer)


def _fold(text: str) -> str:
    """Lower case of the same length. A secret that is used as a host's name loses its capitals."""
    if text.isascii():
        return text.lower()
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")


def parts(name: str, value: str) -> list[str]:
    """A value, and the pieces of it that are secrets by themselves."""
    found = [value.strip()]
    if "@" in value:
        found += [value[start:end].split(":", 1)[-1] for start, end in _logins(value)]
        if names_proxy(name) and (login := proxy_login(value)):
            found.append(value[slice(*login)].split(":", 1)[-1])
    if "\n" in value:
        found += [line for line in value.split() if len(line) >= _SHORTEST_TOKEN]
    if value.startswith(("Bearer ", "Basic ")):
        found.append(value.partition(" ")[2])
    return found


def _only_words(text: str) -> str:
    """`text` with a space in place of each character that is no part of a name or a token."""
    return text.encode("ascii", "replace").translate(_ONLY_WORDS).decode()


def _is_token(word: str) -> bool:
    return looks_secret("", word.lstrip("-.")) or any(
        len(part) >= _SHORTEST_RANDOM
        and part.lower() != part != part.upper()
        and sum(map(str.isdigit, part)) > 1
        for part in word.replace("_", ".").replace("-", ".").split(".")
    )


def _logins(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find("://", end) + 3) >= 3:
        end = _next(text, _BLANKS, start)
        slash = min(end, _next(text, "/", start))
        at = text.rfind("@", start, slash)
        if at < 0 and text[start:slash].rpartition("]")[2].partition(":")[2].strip("0123456789"):
            at = text.find("@", slash, end)  # not a port, so a password with a slash in it
        if at >= 0 and (":" in text[start:at] or at - start >= _SHORTEST_TOKEN):
            yield start, at
        end = start


def _proxy_logins(text: str) -> Iterator[tuple[int, int]]:
    """With no scheme, only its place tells `me:X@host` from such as `image:tag@digest`."""
    end, read_to = -1, 0
    for word in _only_words(text).split(" "):
        start, end = end + 1, end + 1 + len(word)
        if not word or end + 1 < read_to:
            continue
        after, is_short = text[end : end + 1], word[0] == "-" and word[1:2] != "-"
        takes_one = (
            names_proxy(word) or word.startswith("--socks") or (is_short and word[-1] == "x")
        )
        if takes_one and after in _BLANKS + "=":
            first, read_to = _argument(text, end + (after == "="))
        elif word.startswith("-x"):
            first, read_to = _argument(text, start + 2)
        else:
            continue
        first += text[first : first + 1] in _QUOTES
        if login := proxy_login(text[first:read_to]):
            yield first + login[0], first + login[1]


def _is_script(text: str, at: int) -> bool:
    """Whether the argument that starts here is that of `sh -c`."""
    flag = text[text.rfind("\0", 0, at - 1) + 1 : at - 1]
    return flag.startswith("-") and not flag.startswith("--") and flag.endswith("c")


def _argument(text: str, at: int) -> tuple[int, int]:
    """The next word of a command, or of a script as a shell would read it."""
    if text[at : at + 1] == "\0":
        return at + 1, _next(text, "\0", at + 1)
    while text[at : at + 1] in (" ", "\t") or text.startswith("\\\n", at):
        at += 2 if text[at] == "\\" else 1
    end = at
    while end < len(text) and text[end] not in _BLANKS + "&;|":
        if text[end] in _QUOTES:
            close = _next(text, text[end] + "\0", end + 1)
            if text[close : close + 1] == text[end]:
                end = close
        elif text[end] == "\\" and text[end + 1 : end + 2] != "\0":
            end += 1
        end += 1
    return at, min(end, len(text))


def _after_colon(text: str, at: int) -> tuple[int, int]:
    """The value of a header, or of a JSON member."""
    at += text[at : at + 1] == " "
    quoted = at + (text[at : at + 1] == "\\")
    if text[quoted : quoted + 1] in ('"', "'"):
        return quoted + 1, _next(text, text[quoted] + "\n\0", quoted + 1)
    return at, _next(text, _QUOTES + "\n\0", at)


def _next(text: str, characters: str, start: int) -> int:
    """Where the next of these characters is; the end of the text if there is none."""
    end = len(text)
    for character in characters:
        if (at := text.find(character, start, end)) >= 0:
            end = at
    return end
