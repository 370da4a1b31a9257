"""The vocabulary: what one source asks for (`Options`) and what a pen gets (`Policy`)."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from goosepen.policy.folders import Folders
    from goosepen.policy.hosts import HostRule, Published, SecretRule
    from goosepen.policy.managed import Ceiling

METHODS = ("auto", "linux", "landlock", "seatbelt", "podman", "docker")
CONTAINERS = ("podman", "docker")  # the methods whose programs come from an image
OFF = "off"  # in place of a method: no sandbox, which only `goosepen goose` allows
FLOWS = (OFF, ASK := "ask", STRICT := "strict")  # each asks more than the last

# What a rule does to its path and everything below it. The nearest rule above a path decides.
READ = "read"
CACHE = "cache"  # starts as the user's own content; changes never reach that
TEMP = "temp"  # starts empty; changes never reach the user's folder
WRITE = "write"
SOCKET = "socket"  # an outside unix socket that the pen may connect to
PROTECT = "protect"  # read-only inside a writable folder; held if absent and then made
COPY = "copy"  # the pen sees `content` in place of the file
HIDE = "hide"
OWN = "own"  # the pen has its own version, which the method provides: /dev and /proc

# Why goosepen itself hides a path, or shows a copy of it.
STORE = "store"  # a known place for credentials
UNLISTED = "unlisted"  # a dot-file or application data that is not known to be harmless
FOUND = "found"  # a secret by its kind, or a folder that could not be searched for any
OWN_FOLDER = "own folder"  # goosepen's settings, data or state

# What a rule is for, where other code must know. `Rule.origin` is only ever shown.
USERS = "user's"  # a flag, settings or a manifest asked for it
FOR_PROGRAMS = "for programs"  # a folder of the system, or its name server settings
TOOL_CACHE = "tool cache"
OWN_INSTALL = "own install"
OTHER_WORK_TREE = "other work tree"  # the state of one that is outside the project
UNSEARCHED = "unsearched"  # a folder that could hold a git repository, or a secret
THROWN_AWAY = "thrown away"  # by `goosepen learn`

# The stores in a project's folder. An agent's own pen shares no cache with its shell.
CACHES, AGENT_CACHES = "caches", "agent-caches"

SHOWN = (READ, CACHE, WRITE, PROTECT)  # the kinds under which the pen finds the user's files


class Layer(Record):
    """The folders of an overlay whose changes are kept."""

    top: str
    work: str
    kept: str  # what earlier pens changed; it need not exist


class Rule(Record):
    kind: str
    path: str  # absolute, with no symbolic link in it
    origin: str  # the flag, settings file or built-in list that asked for it
    links: tuple[str, ...] = ()  # the symbolic links through which `path` was named
    source: str | None = None  # the real folder that the pen finds at `path`
    content: bytes = b""  # COPY only
    guarded: bool = False  # HIDE only: held if it appears, as for PROTECT
    unreadable: bool = False  # HIDE only: where a file must stay in sight, it is locked, not empty
    sealed: bool = False  # HIDE only: even in a private folder, nothing can be written there
    # Where changes outlast the pen: CACHES, AGENT_CACHES or the path of an extension's home.
    # As the pen starts, `pen.storage` sets `source` and `layer` to places in that store.
    store: str | None = None
    layer: Layer | None = None
    asked: bool = False  # a flag, settings or a manifest named this very path
    to_make: bool = False  # WRITE only: a folder that is made as the pen starts
    cause: str | None = None  # STORE, UNLISTED, FOUND or OWN_FOLDER
    searched: bool = False  # READ only: it would have been hidden or blanked if it held a secret
    examined: str | None = None  # a COPY that is FOUND: how, in the terms of `policy.home.ways`
    purpose: str | None = None  # USERS, FOR_PROGRAMS and so on, or OWN_FOLDER
    file: str | None = None  # the settings file that asked for it

    def derived(self, kind: str, path: str) -> Rule:
        """A rule that follows from this one, and so has the same reason."""
        return Rule(kind, path, self.origin, purpose=self.purpose, file=self.file)


class Profile(Record):
    name: str
    network: bool
    reads_anywhere: bool


class Limits(Record):
    """None is no limit."""

    memory: int | None = None  # bytes, swap included
    pids: int | None = None  # processes and threads
    cpus: float | None = None
    timeout: float | None = None  # seconds


class Options(Record):
    """What one source asks for. Paths are as it wrote them."""

    origin: str
    method: str | None = None  # one of METHODS, or OFF
    profile: Profile | None = None
    project: str | None = None
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    sockets: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    hosts: tuple[str, ...] | None = None  # hosts and presets; empty is no host at all
    secrets: tuple[str, ...] = ()  # NAME@HOST
    publish: tuple[str, ...] = ()
    limits: Limits = Limits()
    freeze_on_alarm: bool = False
    image: str | None = None  # for one of CONTAINERS
    checkpoint: bool | None = None
    ask: bool | None = None
    flows: str | None = None  # one of FLOWS


class Survey(Record):
    """What a search of the writable folders found."""

    work_trees: tuple[str, ...] = ()  # folders that hold a `.git`
    git_folders: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()  # folders that could not be looked into
    folders: int = 0  # how many were looked at
    started: float = 0  # by the clock that stamps files
    detours: tuple[str, ...] = ()  # new links and pointers where git keeps submodules
    own_git: bool = False  # the pen may change git's config and hooks, in a copy or under guard

    @property
    def changes_git(self) -> bool:
        return self.own_git and bool(self.git_folders)


class Policy(Record):
    method: str
    profile: Profile
    project: str
    folder: str  # where the command starts
    rules: Mapping[str, Rule]  # by path
    survey: Survey
    environment: Mapping[str, str]
    removed: tuple[str, ...]  # the variables left out of `environment`
    allowed: Mapping[str, str]  # the variables kept whatever they look like, and who asked
    limits: Limits
    origins: Mapping[str, str]  # of the method, the profile, the project, checkpoint and each limit
    folders: Folders
    given: Mapping[str, str]  # the user's own environment, secrets and all; never the pen's
    notes: tuple[str, ...] = ()  # what the user should hear before the command starts
    hosts: tuple[HostRule, ...] | None = None  # None: the profile's network, and no gate
    any_host: bool = False  # the gate lets all through; `hosts` are then only for its secrets
    asks: bool = False  # what no rule grants is put to the person
    flows: str = OFF  # how its gate is to consult the flow guard
    secrets: tuple[SecretRule, ...] = ()
    published: tuple[Published, ...] = ()
    spawn: bool = True  # whether it may make processes
    default_limits: tuple[str, ...] = ()  # the names of those that apply only where they can
    unlisted: Mapping[str, tuple[str, ...]] = {}  # see `backends.linux.sockets.listing`
    trace: str | None = None  # "denials" or "everything"
    system_trust: bool = False  # its program has the system check certificates, where that can
    freeze_on_alarm: bool = False
    checkpoints: bool = True
    session: str = ""  # its id, once it has begun
    role: str = ""  # in that session
    pen_id: bytes = b""  # random. Pens with the same have the same stand-ins and loopback
    image: str | None = None  # for one of CONTAINERS
    home_index: bytes = b""  # a newer one than is stored, for `policy.home.index.save`
    ceiling: Ceiling | None = None  # the administrator's policy

    @property
    def shares_network(self) -> bool:
        return self.profile.network and self.hosts is None

    def of_kind(self, *kinds: str) -> list[Rule]:
        return [rule for rule in self.rules.values() if rule.kind in kinds]

    def with_rules(self, rules: Iterable[Rule]) -> Policy:
        return self.replace(rules={**self.rules, **{rule.path: rule for rule in rules}})

    def __repr__(self) -> str:  # the environment may hold secrets
        return f"<Policy {self.profile.name} for {self.project}>"


def rule_for(path: str, rules: Mapping[str, Rule]) -> Rule | None:
    """The rule that decides a real path; None if the pen does not see it at all."""
    return rules.get(path) or rule_above(path, rules)


def rule_above(path: str, rules: Mapping[str, Rule]) -> Rule | None:
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        if path in rules:
            return rules[path]
    return None


def is_writable(path: str, rules: Mapping[str, Rule]) -> bool:
    """Whether a write to `path` in the pen changes that same path outside."""
    rule = rule_for(path, rules)
    return rule is not None and rule.kind == WRITE and rule.source is None


def kind_at(path: str, rules: Mapping[str, Rule]) -> str:
    rule = rule_for(path, rules)
    return rule.kind if rule else HIDE


def kind_above(path: str, rules: Mapping[str, Rule]) -> str:
    return rule.kind if (rule := rule_above(path, rules)) else HIDE
