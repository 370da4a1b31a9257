"""Where a shell command would send something, as far as its text shows.

This is no boundary: a script or a variable hides a destination from it. Only a gate sees every
connection. What no gate can see is which branch is pushed, so that is read here in any case.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from copy import copy
from fnmatch import fnmatchcase
from itertools import pairwise

from goosepen.helpers.flows import addresses, calls
from goosepen.helpers.flows.addresses import URL, Address
from goosepen.helpers.flows.calls import Action, Target
from goosepen.helpers.flows.core import NEARBY, PLACE

LONGEST = 128 * 1024  # characters


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SENDERS = _set("""curl wget http https xh aria2c lynx w3m nc ncat netcat socat telnet ssh scp sftp
    rsync ftp mail mailx sendmail mutt msmtp swaks dig nslookup host ping""")
_KEEP_TO_FILES = _set("echo printf cat tee grep egrep rg sed awk jq head tail sort diff test [")
_SHELLS = _set("sh bash zsh dash eval")
_WRAPPERS = _set("env sudo time timeout nohup nice command exec xargs if then else do while ! {")
_TAKE_A_FILE = _set("""-o --output -T --upload-file -d --data --data-binary --data-raw --json -F
    --data-urlencode --form -H --header -A -u --post-file --post-data < > >> >& <<<""")
_SHARED_BRANCHES = _set("main master trunk develop production release stable")
_POSTS = re.compile(r"-[a-zA-Z]*[dTFX]|--(?:data|form|json|upload|post|request|method)")
_FILE = re.compile(r".*\.(?:txt|json|csv|log|md|html?|xml|ya?ml|gz|tgz|zip|tar|py|js|sh|pem|pdf)")
_WORTH_READING = re.compile(rf":/|\b(?:git|{'|'.join(sorted(_SENDERS))})\b")
_CONNECTS = re.compile(r"urlopen|urlretrieve|requests\.|httpx\.|fetch\(|\.connect\(|https?\.[gr]")
_DOCUMENT = re.compile(r"(?<!<)<<-?\s*+\\?(['\"]?)(\w++)\1")
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*+'|"(?:\\.|[^"\\])*+"|\\.)|(?<!\S)#.*""")
_INNER = re.compile(r"\$\(([^()]*+)|`([^`]*+)`")
_DEVICE = re.compile(r"/dev/(?:tcp|udp)/([^/\s]++)/(\d*+)")
_DESTROYING = re.compile(r"--(?:force|delete|mirror|prune).*|-[a-z]*[fd][a-z]*")
_CREATES = re.compile(r"-q?[bc]|--create")
_MOST_DEPTH, _MOST_BRANCHES = 4, 1000


class Commands:
    """Follows which branch is checked out, and which the session has made."""

    def __init__(self, branch: str, *, has_gate: bool) -> None:
        self._branch, self._has_gate = branch, has_gate
        self._own = {branch} - _SHARED_BRANCHES - {""}
        self._previous = ""  # what `git checkout -` leads to
        self.granted: Sequence[str] = ()  # the patterns that the person has written after `push=`
        self._destroys = self._sends = False

    def copy(self) -> "Commands":
        """To judge a command by, since one that is refused checks nothing out."""
        other = copy(self)
        other._own = set(self._own)
        return other

    def action(self, text: str) -> Action:
        self._destroys = self._sends = False
        if len(text) > LONGEST:
            return Action(True, is_cut=True)
        if not (_WORTH_READING.search(text) or "/dev/" in text):
            return Action(False)
        targets = list({repr(each): each for each in self._script(text, 0)}.values())
        is_effect, is_cut = self._sends or bool(targets), len(targets) > calls.MOST_TARGETS
        return Action(is_effect, self._destroys, targets[: calls.MOST_TARGETS], is_cut, text=text)

    def _script(self, text: str, depth: int) -> Iterator[Target]:
        text, documents = _without_documents(text)
        try:
            commands = _split(text) if depth < _MOST_DEPTH else None
        except ValueError:
            commands = None
        if commands is None:  # what cannot be taken apart is taken at its worst
            yield from self._hosts(addresses.find(text), posts=True)
            yield from self._push(["HEAD:an unknown branch"]) if "push" in text.split() else ()
            return
        unread = dict.fromkeys(("as commands", "as code"), documents)  # once each, to stay linear
        for words in commands:
            for inner in (a or b for word in words for a, b in _INNER.findall(word)):
                yield from self._script(inner, depth + 1)
            yield from self._command(_unwrapped(words), unread, depth)

    def _command(
        self, words: Sequence[str], unread: dict[str, str], depth: int
    ) -> Iterator[Target]:
        program, rest = posixpath.basename(words[0]) if words else "", words[1:]
        devices = (found for word in words for found in _DEVICE.findall(word))
        yield from self._hosts([addresses.url(f"{h}:{p}") for h, p in devices], posts=True)
        if program == "git":
            yield from self._git(rest)
        elif program in _SHELLS:
            documents = unread.pop("as commands", "")
            for script in (" ".join(word for word in rest if word[:1] != "-"), documents):
                yield from self._script(script, depth + 1)
        elif program in _SENDERS:
            posts = any(_POSTS.match(word) for word in rest)
            remote = [word for word in rest if ":" in word] if program in ("scp", "rsync") else rest
            yield from self._hosts([*_operands(remote)], posts=posts)
        elif program not in _KEEP_TO_FILES:
            texts = [word for word in words if " " not in word or _CONNECTS.search(word)]
            documents = unread.pop("as code", "")
            texts += [documents] if _CONNECTS.search(documents) else []
            links = (word for text in texts for word in text.split() if "://" in word)
            found = [each for link in links for each in addresses.find(link) if each.kind == URL]
            yield from self._hosts(found, posts=False)

    def _hosts(self, found: Sequence[Address], *, posts: bool) -> Iterator[Target]:
        """A gate judges the host itself. Anybody may try a server on this machine."""
        for address in found:
            for target in calls.of_address(address, posts=posts):
                if addresses.is_loopback(address.host):
                    yield from [] if self._has_gate else [target.under(NEARBY)]
                elif not (self._has_gate and target.text == address.host):
                    yield target

    def _git(self, words: Sequence[str]) -> Iterator[Target]:
        while words and words[0].startswith("-"):
            words = words[2 if words[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1 :]
        verb, rest = words[0] if words else "", _before_redirection(words[1:])
        operands = [word for word in rest if word == "-" or not word.startswith("-")]
        if verb in ("clone", "fetch", "pull", "ls-remote", "submodule", "push", "remote", "config"):
            links = (word for word in operands if ":" in word)
            found = [each for link in links for each in addresses.find(link) if each.kind == URL]
            yield from self._hosts(found, posts=verb in ("push", "remote", "config"))
        if verb == "push" and not {"-n", "--dry-run"} & {*rest}:
            self._destroys |= any(map(_DESTROYING.fullmatch, rest))
            everything = {"--all", "--branches", "--mirror"} & {*rest}
            yield from self._push(["every branch"] if everything else operands[1:] or ["HEAD"])
        elif verb in ("checkout", "switch") and operands and "--" not in rest:
            if verb == "checkout" and (operands[0] == "." or _FILE.fullmatch(operands[0])):
                return
            branch = self._previous if operands[0] in ("-", "@{-1}") else operands[0]
            self._previous, self._branch = self._branch, branch
        if len(self._own) < _MOST_BRANCHES:
            self._own |= {_branch_made(verb, rest)} - _SHARED_BRANCHES - {""}

    def _push(self, refs: Sequence[str]) -> Iterator[Target]:
        self._sends = True
        for ref in refs:
            self._destroys |= ref.startswith(("+", ":"))
            branch = ref.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/")
            branch = self._branch if branch in ("HEAD", "@") or "$" in branch else branch
            if not (branch in self._own or self._is_granted(branch)):
                yield calls.named(branch or "the current branch", PLACE)

    def _is_granted(self, branch: str) -> bool:
        if branch in _SHARED_BRANCHES or not branch or " " in branch:  # such as "every branch"
            return branch in self.granted
        return any(fnmatchcase(branch, pattern) for pattern in self.granted)


def _branch_made(verb: str, words: Sequence[str]) -> str:
    """Empty if this git command makes none."""
    if verb == "branch":
        is_renamed = len(words) > 1 and words[0] in ("-m", "--move")
        return words[-1] if is_renamed else next((w for w in words[:1] if w[:1] != "-"), "")
    if verb in ("checkout", "switch", "worktree"):
        return next((name for flag, name in pairwise(words) if _CREATES.fullmatch(flag)), "")
    return ""


def _operands(words: Sequence[str]) -> Iterator[Address]:
    for before, word in pairwise(["", *words]):
        if before in _TAKE_A_FILE and "://" not in word[:12]:
            continue
        if found := addresses.find(word):
            yield from found
        elif not (word.startswith("-") or _FILE.fullmatch(word) or word.replace(".", "").isdigit()):
            host = word.rpartition("@")[2].partition(":")[0]
            yield from filter(None, [addresses.as_host(word) or addresses.as_host(host)])


def _before_redirection(words: Sequence[str]) -> Sequence[str]:
    for at, word in enumerate(words):
        if word[:1] in ("<", ">") or word == "&>":
            return words[: at - 1] if at and words[at - 1] in ("1", "2") else words[:at]
    return words


def _unwrapped(words: Sequence[str]) -> Sequence[str]:
    if words and (words[0] in _WRAPPERS or "=" in words[0]):
        for at, word in enumerate(words):
            if posixpath.basename(word) in (*_SENDERS, *_SHELLS, "git"):
                return words[at:]
    return words


def _without_documents(text: str) -> tuple[str, str]:
    """The commands, and the text of their here-documents."""
    commands, documents, end = [], [], None
    for line in text.split("\n"):
        if end is None:
            commands.append(line)
            end = found[2] if (found := _DOCUMENT.search(line)) else None
        elif line.strip() == end:
            end = None
        else:
            documents.append(line)
    if end is not None:  # it was a shift, or stood in quotes
        return text, ""
    return "\n".join(commands), "\n".join(documents)


def _split(text: str) -> list[list[str]]:
    """Raises ValueError."""
    text = _QUOTED_OR_COMMENT.sub(lambda found: found[1] or "", text.replace("\\\n", ""))
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&\n`")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    for word in lexer:
        if word and not word.strip("();<>|&\n`") and word not in ("<", ">", ">>", ">&", "&>"):
            commands.append([])
        else:
            commands[-1].append(word)
    return commands
