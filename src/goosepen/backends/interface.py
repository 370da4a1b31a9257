"""All that the rest of goosepen knows of a backend.

A `Method` is asked by the planner, and changes nothing. A `Pen` runs in the pen's first process,
where `init` calls it to enter the pen, to confine the command, and to end all that is left.
"""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.base.wire import Channel
    from goosepen.policy.model import Limits, Policy


class Means(Record):
    """What a method can do by itself about protected files. The guard does the rest."""

    protects: bool = True  # keep a pen from a protected or hidden path
    pins_links: bool = True  # keep a pen from replacing a link
    mounts_hooks: bool = False  # show the pen's own copy of git's hooks
    mounts_config: bool = False  # and of git's config, through a link


class Setup(Record):
    """What the planner tells a backend. Its policy has no variable and no secret."""

    policy: Policy
    landlock_abi: int = 0
    process_limit: int = 0  # for RLIMIT_NPROC, unless a cgroup holds it
    granted_ports: tuple[tuple[str, int], ...] = ()  # of the host's loopback, by way of the gate
    direct_ports: tuple[int, ...] = ()  # the same, where the pen has no loopback of its own
    engine: object = None  # for a container
    watches_errors: bool = False  # for the refused writes that the closing summary lists


class GateLine(Record):
    """How the gate comes to have sockets in the pen's own network."""

    addresses: tuple[tuple[str, int], ...]  # where the pen finds the gate; the proxy is first
    channel: int  # a unix socket to the gate, which the command never holds
    is_shared: bool = False  # with an earlier pen, whose network this one joins if it can


class Launch(Record):
    """One start of a pen. Descriptors 0, 1 and 2 are already the command's."""

    monitor: Channel
    setup: Setup
    policy: Policy  # with its rules, and the guard's changes to them
    sources: Mapping[str, str]  # the pen's own copy of git's config and hooks, by path
    scratch: str
    proxy_port: int
    mark: str
    in_cgroup: Sequence[str]  # the names of the limits that its cgroup holds
    ignored_signals: Sequence[int]
    fds: dict[str, int]  # "command", "terminal", "gate", "cgroup N", and the command's by number

    @property
    def gate(self) -> GateLine | None:
        if (channel := self.fds.get("gate", self.fds.get("earlier gate"))) is None:
            return None
        proxy = ("127.0.0.1", self.proxy_port)
        return GateLine((proxy, *self.setup.granted_ports), channel, "gate" not in self.fds)


class Method:
    """A way to make pens. Its package has a module `method`, with a function of that name."""

    name: str
    means: Means
    mounts = True  # whether a pen can find something else at a path than the user does
    traces = False  # whether it can tell what a pen was refused
    ending_seconds = 2.0

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        """The guarantees that it does not fully give here, each with the difference in words.

        With a policy, only those that matter to it.
        """
        raise NotImplementedError

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        """For `explain`: the policy with what this machine adds, and how it would be enforced."""
        raise NotImplementedError

    def setup(self, policy: Policy) -> Setup:
        """Its policy has what this machine adds. Raises Refused if that cannot be enforced."""
        raise NotImplementedError

    def cgroups(self, policy: Policy) -> tuple[Limits, ...]:
        """The limits to try for the pen's cgroup, in order. Empty if it needs none."""
        return ()

    def default_pids(self) -> int | None:
        """The limit on processes of a pen that names none."""
        return None

    def scratch(self, policy: Policy) -> str:
        """How the path of the pen's scratch folder begins, if it needs one."""
        return ""


class Pen:
    """Its package has a module `pen`, with a class of that name."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch

    def enter(self) -> list[int]:
        """Build the pen and give up this process's rights. It returns in the pen's first process.

        Returns the descriptors by which the mounter can come in later, if it can.
        """
        raise NotImplementedError

    def confine(self) -> None:
        """In the command's process."""
        raise NotImplementedError

    def decode(self, sealed: str) -> str:
        """The command and its variables, as this Python must read them."""
        return sealed

    def adapt(self, command: list[str], variables: dict[str, str]) -> None:
        """In the command's process, just before exec. It may change both."""

    def started(self, pid: int) -> None:
        """In the first process, once it has forked the command's."""

    def status_of(self, pid: int, status: int) -> int | None:
        """What `waitpid` would have said with no tracer; None if it would have said nothing."""
        return status

    def answer_gate(self) -> bool:
        """The gate has a request. Returns whether it is still there."""
        return False

    def is_reading(self, terminal: int) -> bool:
        """Whether a process waits for the terminal. In doubt, one does."""
        return True

    def mounts(self) -> object:
        """The job for the helper that keeps the pen's view up to date, if it needs that."""
        return None

    def look(self) -> list[str]:
        """Called now and then. Returns what to tell the user at the end."""
        return []

    def signal_all(self, number: int) -> None:
        raise NotImplementedError

    def end(self) -> list[str]:
        """Kill all that is left, and wait for it. Returns what to tell the user."""
        raise NotImplementedError
