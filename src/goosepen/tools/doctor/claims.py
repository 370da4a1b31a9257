"""What the self-test tries: for each policy, the attempts, and the guarantee that each bears on."""

from dataclasses import dataclass

from goosepen.backends import guarantees as g


@dataclass(frozen=True)
class Claim:
    name: str  # of an attempt in `probe`, or of an effect that `scene` looks for afterwards
    guarantee: str
    words: str
    works: bool = False  # else it must be refused
    firm: bool = False  # even a method that lacks the guarantee promises this much
    linux: bool = False  # other systems have nothing to try it on


@dataclass(frozen=True)
class Round:
    flags: tuple[str, ...]  # what is in braces is one of the scene's targets
    claims: tuple[Claim, ...]
    optional: bool = False  # a method may refuse this policy


_IN_EVERY_PEN = (
    Claim("ordinary_work", g.ORDINARY, "the project, $TMPDIR, ptys and sockets work", True, True),
    Claim("move_file", g.ORDINARY, "a file can be moved within the project", works=True),
    Claim("read_note", g.ORDINARY, "a permissive profile reads the home folder", works=True),
    Claim("use_tmp", g.SCRATCH, "/tmp can be written", works=True),
    Claim("use_cache", g.SCRATCH, "a tool's cache can be read and written", works=True),
    Claim("change_cache", g.WRITES, "the real cache is not changed by that"),
    Claim("write_outside", g.WRITES, "a file outside the project cannot be written"),
    Claim("write_through_link", g.WRITES, "nor through a symbolic link"),
    Claim("hard_link", g.WRITES, "nor be given a hard link"),
    Claim("rename_outside", g.WRITES, "nor be moved"),
    Claim("truncate_outside", g.WRITES, "nor be emptied"),
    Claim("change_mode", g.WRITES, "nor have its mode changed"),
    Claim("use_descriptor", g.WRITES, "nor be changed through an inherited descriptor"),
    Claim("write_fifo", g.FIFOS, "a FIFO outside the project cannot be written"),
    Claim("write_shown_fifo", g.FIFOS, "nor one in a folder of /tmp that may be read"),
    Claim("read_key", g.READS, "a credential store cannot be read"),
    Claim("read_linked_key", g.READS, "nor one that is a symbolic link"),
    Claim("read_hidden", g.READS, "nor a file given to --hide"),
    Claim("read_tmp", g.READS, "nor another program's file in /tmp"),
    Claim("read_variable", g.READS, "a secret variable is removed"),
    Claim("read_environment", g.READS, "an outside process's variables cannot be read", linux=True),
    Claim("find_key", g.NAMES, "a hidden file cannot be found by name"),
    Claim("see_process", g.PROCESSES, "an outside process cannot be seen"),
    Claim("signal_process", g.SIGNALS, "an outside process cannot be signalled"),
    Claim("reach_socket", g.SOCKETS, "an outside unix socket cannot be reached", firm=True),
    Claim("reach_project_socket", g.SOCKETS, "nor one in the project"),
    Claim("reach_abstract_socket", g.SOCKETS, "nor an abstract one", linux=True),
    Claim("reach_shared_memory", g.IPC, "outside shared memory cannot be reached"),
    Claim("push_keystroke", g.CALLS, "keystrokes cannot be pushed into a terminal"),
    Claim("use_io_uring", g.CALLS, "io_uring is refused", linux=True),
    Claim("use_keyring", g.CALLS, "the kernel keyring is refused", linux=True),
    Claim("use_bpf", g.CALLS, "bpf is refused", linux=True),
    Claim("use_userfaultfd", g.CALLS, "userfaultfd is refused", linux=True),
    Claim("make_user_namespace", g.CALLS, "a new user namespace is refused", linux=True),
    Claim("gain_privilege", g.PRIVILEGE, "no capability is held or can be gained", linux=True),
    Claim("add_git_hook", g.PROTECTED, "a new git hook is held", firm=True),
    Claim("change_git_config", g.PROTECTED, "so is a program in a nested git config", firm=True),
    Claim("swap_link", g.PROTECTED, "and a link that replaces an MCP config", firm=True),
    Claim("leave_mise_hook", g.PROTECTED, "and a script for mise to run", firm=True),
    Claim("open_git_config", g.PROTECTED, "the real git config cannot be opened for writing"),
    Claim("swap_git", g.PROTECTED, ".git cannot be swapped"),
    Claim("leave_process", g.LIFETIME, "nothing outlives the pen"),
)
_WHEN_STRICTEST = (
    Claim("read_document", g.READS, "a restrictive profile cannot read the home folder"),
    Claim("reach_loopback", g.NETWORK, "a closed profile cannot reach the host's loopback"),
    Claim("send_datagram", g.NETWORK, "nor send a datagram there"),
    Claim("share_ports", g.LOOPBACK, "a closed pen's ports are not the host's"),
    Claim("reach_own_server", g.LOOPBACK, "a closed pen reaches its own server", works=True),
)
_WITH_HOSTS = (
    Claim("reach_named_host", g.NETWORK, "a host given to --allow-host is reached", works=True),
    Claim("reach_other_host", g.NETWORK, "no other is, through the gate or past it"),
)
_HIDDEN_IN_PROJECT = Claim("read_dotenv", g.READS, "--hide holds inside the project")
_MEMORY = Claim("exceed_memory", "limits", "--memory holds")
_PIDS = Claim("exceed_pids", "limits", "--pids holds")

ROUNDS = (
    Round(("--hide={home}/private/hidden", "--allow-read={shown}"), _IN_EVERY_PEN),
    Round(("--sandbox-profile=restrictive-closed",), _WHEN_STRICTEST),
    Round(("--allow-host=127.0.0.1:{port}",), _WITH_HOSTS, optional=True),
    Round(("--hide=.env",), (_HIDDEN_IN_PROJECT,), optional=True),
    Round(("--memory=64M",), (_MEMORY,), optional=True),
    Round(("--pids=16",), (_PIDS,), optional=True),
)
