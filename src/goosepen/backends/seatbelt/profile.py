"""From a flat policy to its profile. Nothing here changes anything.

A Mach service acts with its own rights, so each one that is not named here is refused. Among
those are the Keychain, the pasteboard, Launch Services, Apple events and the window server.
"""

from goosepen.backends.seatbelt import files
from goosepen.backends.seatbelt.language import Profile, numbers, unix, words
from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.base.record import Record
from goosepen.policy.model import WRITE, Policy

MOST_PATHS = 4000

# Facts about the machine. Never kern.procargs2, which has every process's variables.
_FACTS = """
    kern.argmax kern.boottime kern.hostname kern.ipc.somaxconn kern.maxfiles kern.maxfilesperproc
    kern.maxproc kern.ngroups kern.secure_kernel kern.usrstack64 kern.version vm.loadavg
    vm.pagesize sysctl.proc_translated sysctl.proc_cputype"""
_FAMILIES_OF_FACTS = "hw. machdep.cpu. kern.os kern.sysv.sem"  # the last for Python's process pools
# Java cannot start a program without this, which gives any process's name and parent.
_FACTS_OF_A_PROCESS = "kern.proc.pid."
_QUESTION_ON_PROCESSORS = "kern.grade_cputype"  # Java's; it takes an argument, and so is a write
# Shared memory has one set of names for the whole machine, so not all can be allowed. These are
# Python's and PyTorch's, whose names end in a random number, and OpenMP's note of its own path.
_SHARED_MEMORY = "/psm_ /torch_ /__KMP_REGISTERED_LIB_"
_FILE_EVENTS = "com.apple.FSEvents"  # without it a watcher starts, and never hears of a change
_ACCOUNTS = "com.apple.system.opendirectoryd.libinfo com.apple.system.opendirectoryd.membership"
# HTTP libraries ask it for the system's proxies, and some abort without an answer, even offline.
_NETWORK_SETTINGS = "com.apple.SystemConfiguration.configd"
# These use the network on a caller's behalf: trustd fetches the URLs that a certificate names.
_CERTIFICATES = "com.apple.trustd com.apple.trustd.agent"
_NAMES = "com.apple.dnssd.service com.apple.SystemConfiguration.DNSConfiguration com.apple.networkd"
_RESOLVER = "/private/var/run/mDNSResponder"

_LINKS_TO_PRIVATE = ("/etc", "/tmp", "/var")
_FIRMLINKS = ("/System/Volumes", "/System/Volumes/Data")  # `realpath` looks at the mount point
_SOURCES = ("/dev/random", "/dev/urandom", "/dev/zero", "/dev/null")
_TERMINALS = ("/dev/tty", "/dev/ptmx")
_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr")
# The kernel gives this extension to whoever opened the other end.
_OWN_TERMINALS = '(require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty"))'
_HARMLESS_REQUESTS = (  # for fcntl and isatty, on any file
    *(0x20006601, 0x20006602),  # FIOCLEX, FIONCLEX
    *(0x8004667E, 0x8004667D, 0x4004667F, 0x4004667A),  # FIONBIO, FIOASYNC, FIONREAD, FIODTYPE
    *(0x40487413, 0x40087468),  # TIOCGETA, TIOCGWINSZ
)
_PUSH_KEYSTROKE = 0x80017472  # TIOCSTI


class Surroundings(Record):
    """What a profile needs that no policy says."""

    mark: str  # the name of no service; only this pen may look it up, which tells its processes
    ports: tuple[int, ...] = ()  # of the host's loopback, to connect to
    terminals: tuple[str, ...] = ()  # that it inherits
    streams: tuple[str, ...] = ()  # the other files that it inherits


def make(policy: Policy, around: Surroundings) -> Profile:
    profile = Profile({"project_dir": policy.project, "home_dir": follow(policy.folders.home)[0]})
    files.add(profile, policy.rules, [follow(home)[0] for home in policy.folders.homes])
    add_basics(profile)
    _add_processes(profile, policy, around.mark)
    if policy.shares_network:
        _add_open_network(profile)
    profile.allow("network-outbound", [f'(remote tcp "localhost:{n:d}")' for n in around.ports])
    profile.allow("mach-lookup", words("global-name", _NETWORK_SETTINGS))
    if policy.shares_network or (around.ports and policy.system_trust):
        profile.allow("mach-lookup", words("global-name", _CERTIFICATES))
    _add_devices(profile, policy, around)
    if len(profile.parameters) > MOST_PATHS:
        raise Refused(
            f"a seatbelt profile can name {MOST_PATHS} paths, and this one needs "
            f"{len(profile.parameters)}. Choose a project with fewer git repositories in it"
        )
    return profile


def add_basics(profile: Profile) -> None:
    """What the C library and Python ask for by themselves."""
    profile.allow("process-info* mach-task-name", ["(target self)"])
    facts = words("sysctl-name", _FACTS) + words("sysctl-name-prefix", _FAMILIES_OF_FACTS)
    profile.allow("sysctl-read", facts)
    profile.allow("file-ioctl", numbers("ioctl-command", _HARMLESS_REQUESTS))


def add_name_lookup(profile: Profile) -> None:
    profile.allow("system-socket", ["(socket-domain AF_UNIX)"])
    profile.allow("network-outbound", unix("remote", profile.at([_RESOLVER])))
    profile.allow(files.FIND, profile.at(files.on_the_way([_RESOLVER, *_LINKS_TO_PRIVATE])))
    files.through_links(profile, _LINKS_TO_PRIVATE)
    # Which of its addresses this machine has a route to.
    profile.allow("sysctl-read", words("sysctl-name-prefix", "net.routetable."))
    profile.allow("system-socket", ["(require-all (socket-domain AF_SYSTEM) (socket-protocol 2))"])
    profile.allow("network-outbound", words("control-name", "com.apple.netsrc"))


def _add_processes(profile: Profile, policy: Policy, mark: str) -> None:
    if policy.spawn:
        profile.allow("process-fork")
        _add_for_tools(profile)
    profile.allow("sysctl-write", words("sysctl-name", _QUESTION_ON_PROCESSORS))
    profile.allow("signal process-info*", ["(target self)", "(target same-sandbox)"])
    profile.allow("dynamic-code-generation")
    profile.allow("system-socket", ["(socket-domain AF_UNIX)"])
    profile.allow("ipc-posix-sem*", words("ipc-posix-name-prefix", "/mp-"))  # Python's locks
    services = [*words("global-name", _ACCOUNTS), f"(global-name {profile.parameter(mark)})"]
    profile.allow("mach-lookup", services)
    profile.allow("file-read-data", profile.at(["/"]))  # dyld opens it
    profile.allow(files.FIND, profile.at(["/", "/private", *_LINKS_TO_PRIVATE, *_FIRMLINKS]))
    files.through_links(profile, _LINKS_TO_PRIVATE)


def _add_for_tools(profile: Profile) -> None:
    """Each of these reaches a little past the pen, so one that starts no programs goes without."""
    profile.allow("sysctl-read", words("sysctl-name-prefix", _FACTS_OF_A_PROCESS))
    profile.allow("ipc-posix-sem*")  # a semaphore holds no data, and each library names its own
    profile.allow("ipc-posix-shm*", words("ipc-posix-name-prefix", _SHARED_MEMORY))
    profile.allow("mach-lookup", words("global-name", _FILE_EVENTS))


def _add_open_network(profile: Profile) -> None:
    profile.allow("network-outbound", ["(remote ip)"])
    profile.allow("network-bind network-inbound", ["(local ip)"])
    profile.allow("mach-lookup", words("global-name", _NAMES))
    add_name_lookup(profile)


def _add_devices(profile: Profile, policy: Policy, around: Surroundings) -> None:
    granted = [rule.path for rule in policy.of_kind(WRITE) if within(rule.path, "/dev")]
    terminals = [*profile.at([*_TERMINALS, *around.terminals]), _OWN_TERMINALS]
    # Opening /dev/fd/N duplicates a descriptor, and gives no more than that had.
    plain = [*profile.at([*_SOURCES, *_STREAMS]), *profile.below(["/dev/fd"])]
    profile.allow("file-read* file-test-existence file-write-data", plain + terminals)
    profile.allow("file-write-mode file-write-owner", [_OWN_TERMINALS])  # for grantpt
    profile.allow("pseudo-tty")
    profile.allow("file-read-data", profile.at(["/dev"]))  # for ttyname
    profile.allow(files.FIND, profile.at(["/dev", *around.streams]))  # even for fstat
    profile.allow("file-ioctl", terminals + profile.below(granted))
    profile.deny("file-ioctl", numbers("ioctl-command", [_PUSH_KEYSTROKE]))
