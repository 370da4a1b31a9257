"""Finds where shell code runs what it has just downloaded.

The tree is walked from its leaves up, in the order of the text. A command that downloads is marked,
and so is each later use of a variable or a file that took its output. A fetch-and-run is then an
interpreter whose program holds a mark: through a pipe, a substitution, or a file whose hash or
signature was not checked first. The text given to `sh -c` or `eval` is parsed in turn.
"""

import posixpath
import re
import shlex
from bisect import bisect_left, insort
from collections.abc import Iterator
from functools import cache

import tree_sitter
from tree_sitter import Node

_FETCHER = r"curl|wget|aria2c|nc|ncat|iwr|irm|invoke-webrequest|invoke-restmethod"
_FETCHERS = re.compile(_FETCHER)
_SHELLS = re.compile(r"(?:ba|z|da|k|a|c|tc|fi)?sh|\$\{?shell\}?|pwsh|powershell")
_INTERPRETERS = re.compile(r"python[\d.]*|node|deno|bun|perl|ruby|php|osascript|iex|source|\.")
_WRAPPERS = {"sudo", "doas", "env", "exec", "command", "nohup", "time", "timeout", "nice"}
_WRAPPERS |= {"xargs", "setsid", "stdbuf", "busybox", "builtin", "cmd", "uv"}
_CHECKERS = re.compile(r"sha\d*sum|gpgv?|cosign|minisign")
_SHELL_TAKES_CODE = re.compile(r"-[a-z]*c|-command")
_TAKES_CODE = re.compile(r"-[a-z]*[ce]|-[pr]|--eval")
_INLINE_FETCH = re.compile(r"urlopen|urlretrieve|requests\.get|fetch\(|https?[\"')]*\.get|Download")
_INLINE_RUN = re.compile(r"\b(?:exec|eval|Function|execSync|system|iex|IEX)\b")
_MOST_NESTED, _MOST_TRIES, _LONGEST_LINE = 4, 6, 2000

_MENTION = re.compile(rb"(?i)\b(?:%b)\b" % _FETCHER.encode())
_BEGINNING = re.compile(rb"(?i)\b(?:%b|(?:ba|z)?sh|eval|source|python3?)\b" % _FETCHER.encode())
_BASE = re.compile(rb"(?<=[( ])10#(?=\$)")  # as in `$((10#$n))`, which the grammar lacks
_LINE = re.compile(rb"(?:[^\n\\]|\\.)+", re.DOTALL)


class Script:
    """Offsets are in bytes."""

    def __init__(self, source: bytes, depth: int = 0) -> None:
        self.fetch_and_run: list[int] = []
        self.programs: set[str] = set()  # the name of each command
        self.scripts: set[str] = set()  # the files that a shell is given to run
        self.sources: set[str] = set()  # those that another interpreter is given
        self.paths: set[str] = set()  # those that are started by their own path
        self.error: int | None = None
        self._depth = depth
        self._marks: list[int] = []
        self._variables: set[bytes | None] = set()
        self._files: set[str] = set()
        source = _BASE.sub(b"   ", source)
        waiting = [(_parser().parse(source).root_node, False)]
        while waiting:
            node, is_ready = waiting.pop()
            if is_ready:
                self._visit(node)
            else:
                waiting += [(node, True), *((each, False) for each in reversed(node.children))]

    def _visit(self, node: Node) -> None:
        if (node.is_error or node.is_missing) and self.error is None:
            self.error = node.start_byte
        if node.type == "command":
            self._command(node)
        elif node.type == "pipeline":
            self._pipeline(node)
        elif node.type == "redirected_statement":
            self._redirected(node)
        elif node.type == "variable_assignment" and self._is_marked(node):
            self._variables.add(node.children[0].text)
        elif node.type == "variable_name" and node.text in self._variables:
            if node.parent and node.parent.type.endswith("expansion"):
                insort(self._marks, node.start_byte)

    def _command(self, node: Node) -> None:
        name, nodes = _parts(node)
        if not nodes:
            return
        self.programs.add(name)
        words = [_word(each) for each in nodes]
        if "/" in words[0] and not words[0].startswith("/"):
            self.paths.add(words[0])
        if _FETCHERS.fullmatch(name):
            if any(re.search(r"[./$]", word) for word in words[1:]):  # it names some address
                insort(self._marks, node.start_byte)
                self._files.update(map(posixpath.basename, _saved(name, words[1:])))
        elif _CHECKERS.fullmatch(name):
            self._files.clear()
        elif name in ("cat", "tee") and len(words) > 1:
            if posixpath.basename(words[-1]) in self._files:
                insort(self._marks, node.start_byte)
        elif self._runs_a_download(name, nodes, words) or self._is_given_one(node):
            self.fetch_and_run.append(node.start_byte)

    def _runs_a_download(self, name: str, nodes: list[Node], words: list[str]) -> bool:
        if name == "eval":
            return any(map(self._is_marked, nodes[1:])) or self._inner(" ".join(words[1:]))
        if not _is_interpreter(name):
            is_path = "/" in words[0] or "$" in words[0]
            is_output = words[0].startswith(("$(", "`")) and words[0].endswith((")", "`"))
            return (
                (is_path and posixpath.basename(words[0]) in self._files)
                or (is_output and self._is_marked(nodes[0]))
                or (_is_url(words[0]) and _text(nodes[0].parent or nodes[0]).startswith(b"uv "))
            )
        operands = (n for n in range(1, len(words)) if words[n][:1] != "-" and words[n] != "run")
        if (at := next(operands, None)) is None or {"-", "-s", "-m"} & {*words[:at]}:
            return False
        if not _takes_code(name, words[:at]):
            if _SHELLS.fullmatch(name) or name in (".", "source"):
                self.scripts.add(words[at])
            else:
                self.sources.add(words[at])
            return (
                posixpath.basename(words[at]) in self._files
                or (name == "deno" and _is_url(words[at]))
                or (nodes[at].type == "process_substitution" and self._is_marked(nodes[at]))
            )
        code = words[at]
        is_inline = bool(_INLINE_FETCH.search(code) and _INLINE_RUN.search(code))
        if _SHELLS.fullmatch(name):
            return self._inner(code) or self._is_marked(nodes[at]) or is_inline
        is_whole = code.startswith(("$", "`"))
        return is_inline or (is_whole and self._is_marked(nodes[at])) or any(in_text(_bytes(code)))

    def _is_given_one(self, command: Node) -> bool:
        given = (each for each in command.children if each.type == "herestring_redirect")
        return any(map(self._is_marked, given)) and _runs_its_input(command)

    def _pipeline(self, node: Node) -> None:
        is_fed, first = False, node.named_children[0]
        if first.type == "command" and (found := _parts(first))[0] == "cat":
            if _runs_its_input(node.named_children[-1]):
                self.scripts.update(map(_word, found[1][1:]))
        for part in node.named_children:
            if is_fed and _runs_its_input(part):
                self.fetch_and_run.append(node.start_byte)
                return
            if is_fed and part.type == "command" and (found := _parts(part))[0] == "tee":
                self._files.add(posixpath.basename(_word(found[1][-1])))
            is_fed = is_fed or self._is_marked(part)

    def _redirected(self, node: Node) -> None:
        body = node.child_by_field_name("body")
        for redirect in node.children_by_field_name("redirect") if body else ():
            assert body
            target = redirect.child_by_field_name("destination")
            name = posixpath.basename(_word(target)) if target else ""
            if b">" in _text(redirect)[:3]:
                if self._is_marked(body) and name not in ("null", "", "1", "2"):
                    self._files.add(name)
            elif _runs_its_input(body):
                self.scripts.add(name)
                texts = (c for c in redirect.children if c.type == "heredoc_body")
                inner = any(self._inner(_text(each).decode(errors="replace")) for each in texts)
                if inner or name in self._files or (target and self._is_marked(target)):
                    self.fetch_and_run.append(node.start_byte)

    def _inner(self, code: str) -> bool:
        if self._depth >= _MOST_NESTED:
            return bool(_MENTION.search(_bytes(code)))
        inner = Script(_bytes(code), self._depth + 1)
        self.programs |= inner.programs
        self.scripts |= inner.scripts
        self.sources |= inner.sources
        self.paths |= inner.paths
        return bool(inner.fetch_and_run)

    def _is_marked(self, node: Node) -> bool:
        at = bisect_left(self._marks, node.start_byte)
        return at < len(self._marks) and self._marks[at] < node.end_byte


def in_text(data: bytes) -> Iterator[int]:
    """For prose and other languages, where a command may begin anywhere in a line."""
    for line in _LINE.finditer(data) if _MENTION.search(data) else ():
        if not (mention := _MENTION.search(line[0])):
            continue
        beginnings = _BEGINNING.finditer(line[0], max(mention.start() - 40, 0))
        for _, found in zip(range(_MOST_TRIES), beginnings, strict=False):
            before = line[0][: found.start()][-1:]
            rest = line[0][found.start() :][:_LONGEST_LINE].partition(b"`")[0]
            if before in (b"'", b'"'):
                rest = rest.partition(before)[0]
            if Script(rest.rstrip(b" .,:"), _MOST_NESTED - 1).fetch_and_run:
                yield line.start() + found.start()
                break


@cache
def _parser() -> tree_sitter.Parser:
    from tree_sitter_bash import language

    return tree_sitter.Parser(tree_sitter.Language(language()))


def _text(node: Node) -> bytes:
    return node.text or b""


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _word(node: Node) -> str:
    """Without its quotes."""
    text = _text(node).decode(errors="replace")
    if len(text) > 1 and text[0] == text[-1] == "'" and "'" not in text[1:-1]:
        return text[1:-1]
    try:
        return " ".join(shlex.split(text)) if re.search(r"""["'\\]""", text[:200]) else text
    except ValueError:
        return text


def _name(node: Node) -> str:
    return posixpath.basename(_word(node)).lower().removesuffix(".exe").rstrip(",;")


def _parts(command: Node) -> tuple[str, list[Node]]:
    """Its program's name and its words, past any `sudo`, `env` and the like."""
    nodes = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    if nodes and _name(nodes[0]) in _WRAPPERS and not {"-v", "-V"} & {*map(_word, nodes[1:2])}:
        # Which of a wrapper's options take a value is not known, so a known program comes first.
        names = [_name(each) for each in nodes]
        known = [n for n, x in enumerate(names) if _is_interpreter(x) or _FETCHERS.fullmatch(x)]
        plain = [
            n
            for n, name in enumerate(names)
            if name not in (*_WRAPPERS, "run", "c") and not re.match(r"-|\d|\w+=", _word(nodes[n]))
        ]
        is_value = len(plain) > 1 and _word(nodes[plain[0] - 1]).startswith("-")
        first = plain[1] if is_value and plain[1] in known else plain[0] if plain else 0
        nodes = nodes[first:]
    return (_name(nodes[0]) if nodes else ""), nodes


def _is_url(word: str) -> bool:
    return word.startswith(("http://", "https://"))


def _is_interpreter(name: str) -> bool:
    return bool(_SHELLS.fullmatch(name) or _INTERPRETERS.fullmatch(name))


def _takes_code(name: str, options: list[str]) -> bool:
    pattern = _SHELL_TAKES_CODE if _SHELLS.fullmatch(name) else _TAKES_CODE
    return any(pattern.fullmatch(each.lower()) for each in options[1:])


def _runs_its_input(node: Node) -> bool:
    """`sh` does, and `python -m json.tool` does not."""
    while node.type in ("redirected_statement", "subshell", "list") and node.named_children:
        node = node.named_children[-1 if node.type == "list" else 0]
    name, nodes = _parts(node) if node.type == "command" else ("", [])
    if not _is_interpreter(name):
        return False
    words = [_word(each) for each in nodes]
    for number, word in enumerate(words[1:], 1):
        if word in ("-", "-s", "/dev/stdin"):
            return True
        if word == "-m" or _takes_code(name, words[: number + 1]):
            return number + 1 == len(words)  # as after `xargs`
        if not word.startswith("-"):
            return not re.search(r"[./$]", word)  # else it is a script
    return True


def _saved(name: str, words: list[str]) -> Iterator[str]:
    """The files that a download is written to."""
    option = r"-[a-zA-Z]*O|--output-document" if name == "wget" else r"-[a-zA-Z]*o|--output"
    named = [words[n + 1] for n, word in enumerate(words[:-1]) if re.fullmatch(option, word)]
    named += [word.partition("=")[2] for word in words if word.startswith("--output")]
    yield from (each for each in named if each not in ("", "-", "/dev/null"))
    keeps_name = any(re.fullmatch(r"-[a-zA-Z]*O[a-zA-Z]*|--remote-name", word) for word in words)
    if not named and (name == "wget" or keeps_name):
        yield from (word.partition("?")[0] for word in words if "/" in word and word[-1] != "/")
