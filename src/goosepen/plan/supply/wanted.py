"""What is asked for: packages of one registry, and the program of theirs to start."""

from goosepen.base.errors import Refused
from goosepen.base.record import Record

PYPI, NPM = "pypi", "npm"
GIT, LOCAL = "git+", "local+"  # how the names of packages that no registry has begin
LONGEST = 214  # characters in a name, a version or a range; npm's own limit for a name

_DIGITS = frozenset("0123456789")
_PLAIN = _DIGITS | frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
_IN_NAME = _PLAIN | frozenset("._-")
_IN_VERSION = _IN_NAME | frozenset("+!")
_IN_RANGE = _IN_VERSION | frozenset("<>=~^*,| ")
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz")


class Package(Record):
    name: str
    version: str | None = None  # exact
    range: str = ""  # a range or a tag, in place of a version
    extras: tuple[str, ...] = ()

    @property
    def is_repository(self) -> bool:
        return self.name.startswith(GIT)

    @property
    def short_name(self) -> str:
        """Without its scope. For a repository, the last part of its URL or of its subdirectory."""
        name = self.name.partition("egg=")[0].rstrip("#&").replace("=", "/").rpartition("/")[2]
        return name.removesuffix(".git") if self.is_repository else name

    def written(self, ecosystem: str) -> str:
        """As pip or npm takes it."""
        if self.is_repository:
            url, mark, fragment = self.name.partition("#")
            if ref := self.version or self.range:
                url += f"#{ref}" if ecosystem == NPM else f"@{ref}"
            egg = fragment.partition("egg=")[2]
            return (f"{egg}[{','.join(self.extras)}] @ " if egg else "") + url + mark + fragment
        if ecosystem == NPM:
            choice = self.version or self.range
            return f"{self.name}@{choice}" if choice else self.name
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return self.name + extras + (f"=={self.version}" if self.version else self.range)


class Wanted(Record):
    ecosystem: str  # PYPI or NPM
    packages: tuple[Package, ...]  # the first is the extension; the rest are installed beside it
    program: str | None = None  # None: the first package's own
    arguments: tuple[str, ...] = ()
    python: str = ""  # such as 3.12; empty for any that fits
    tools: str = ""  # the folder of the npx or uvx, if it was named by its path
    locked: tuple[tuple[str, str], ...] | None = None  # install afresh, with these dependencies
    registries: tuple[tuple[str, str], ...] = ()  # the command's own options for that, with URLs
    wheel: tuple[tuple[str, str], ...] = ()  # the files of a LOCAL package, by their paths
    team: str = ""  # a project's mark: its lock chooses the dependencies, so it shares no install

    @property
    def name(self) -> str:
        return self.packages[0].name

    @property
    def version(self) -> str | None:
        return self.packages[0].version

    @property
    def identity(self) -> str:
        """The same for each version. In another registry, a name may be a stranger's."""
        return " from ".join(
            (f"{self.ecosystem}:{self.name}", *(url for _, url in self.registries))
        )

    def __str__(self) -> str:
        return f"{self.ecosystem}:{self.packages[0].written(self.ecosystem)}"

    def __repr__(self) -> str:  # the arguments may hold secrets
        return f"<Wanted {self}>"


def release(ecosystem: str, text: str) -> Package:
    found = (_of_npm if ecosystem == NPM else _of_pypi)(text.strip())
    if found and not text.strip().endswith(_ARCHIVES):
        return found
    # A URL can hold a login.
    shown = "a URL or an alias" if ":" in text else repr(text[:LONGEST])
    raise Refused(
        f"cannot pin {shown}: only a release in the {ecosystem} registry or a git+https URL can "
        "be. Name one of those, or install it yourself and give the command that starts it"
    )


def is_name(text: str) -> bool:
    return _made_of(text, _IN_NAME) and text[0] in _PLAIN


def is_version(text: str) -> bool:
    return _made_of(text, _IN_VERSION) and text[0] in _DIGITS


def is_commit(text: str) -> bool:
    return len(text) == 40 and not text.strip("0123456789abcdef")


def normal(name: str) -> str:
    """The one spelling of a Python package's name."""
    return "-".join(filter(None, name.lower().replace("_", "-").replace(".", "-").split("-")))


def _of_pypi(text: str) -> Package | None:
    end = next((at for at, letter in enumerate(text) if letter not in _IN_NAME), len(text))
    name, rest, extras = text[:end], text[end:].replace(" ", ""), []
    if rest.startswith("["):
        inside, closed, rest = rest[1:].partition("]")
        extras = inside.split(",") if closed else [""]
    if not all(map(is_name, (name, *extras))):
        return None
    found = Package(normal(name), extras=tuple(sorted(set(map(normal, extras)))))
    if rest in ("", "@latest", "==latest"):
        return found
    for mark in ("@", "=="):
        if rest.startswith(mark) and is_version(version := rest[len(mark) :].removeprefix("v")):
            return found.replace(version=version)
    compares = rest.startswith(("==", "<", ">", "~=", "!="))
    return found.replace(range=rest) if compares and _made_of(rest, _IN_RANGE) else None


def _of_npm(text: str) -> Package | None:
    scoped = text.startswith("@")
    name, _, choice = text.removeprefix("@").partition("@")
    parts = name.split("/")
    if len(parts) != 1 + scoped or not all(map(is_name, parts)):
        return None
    if len(name) >= LONGEST or name.endswith(_ARCHIVES):
        return None
    found = Package(("@" if scoped else "") + name)
    if choice in ("", "latest", "*"):
        return found
    version = choice.removeprefix("=").removeprefix("v")
    numbers = version.partition("+")[0].partition("-")[0].split(".")
    if is_version(version) and len(numbers) == 3 and all(map(str.isdigit, numbers)):
        return found.replace(version=version)
    is_range = _made_of(choice, _IN_RANGE) and not choice.startswith(".")
    return found.replace(range=choice) if is_range else None


def _made_of(text: str, letters: frozenset[str]) -> bool:
    return 0 < len(text) <= LONGEST and letters.issuperset(text)
