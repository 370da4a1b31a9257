"""Which system calls a pen may make.

A call that is not named here fails with ENOSYS, as on a kernel too old to have it, which is
the one failure that every C library and runtime is ready for.
"""

import errno

from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Case, Verdict, fail

UNKNOWN = fail(errno.ENOSYS)
FORBIDDEN = fail(errno.EPERM)

SIGNAL_SCOPE_ABI = 6  # from here on, Landlock keeps signals inside the pen

# What these can reach is decided by the pen's namespaces, its mounts and Landlock.
ALLOWED = (
    # Descriptors, and moving data through them
    """read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek
    close close_range dup dup2 dup3 pipe pipe2 flock sendfile splice tee vmsplice copy_file_range
    fsync fdatasync sync syncfs sync_file_range fallocate fadvise64 readahead cachestat""",
    # The older asynchronous I/O, which databases use. Unlike io_uring it opens nothing.
    "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents",
    # Files and folders
    """open openat openat2 creat truncate ftruncate getdents getdents64 getcwd chdir fchdir
    mkdir mkdirat rmdir rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat
    readlink readlinkat umask""",
    # For FIFOs. A device node takes a capability.
    "mknod mknodat",
    # Metadata
    """stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2
    chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat
    getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat
    listxattr llistxattr flistxattr listxattrat removexattr lremovexattr fremovexattr
    removexattrat file_getattr file_setattr""",
    # How libsystemd and others learn a file's mount. Opening by handle is forbidden.
    "name_to_handle_at",
    # Waiting for events
    """poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch""",
    # Memory
    """brk mmap munmap mremap mprotect madvise msync mincore mseal remap_file_pages memfd_create
    mlock mlock2 munlock mlockall munlockall membarrier map_shadow_stack
    pkey_alloc pkey_free pkey_mprotect
    mbind get_mempolicy set_mempolicy set_mempolicy_home_node migrate_pages move_pages""",
    # Processes and threads
    """fork vfork execve execveat exit exit_group wait4 waitid pidfd_open getpid getppid gettid
    getpgid getpgrp setpgid getsid setsid prctl arch_prctl set_tid_address rseq rseq_slice_yield
    futex futex_wait futex_waitv futex_wake futex_requeue get_robust_list set_robust_list
    getrlimit setrlimit prlimit64 getrusage times""",
    # Debuggers and sanitizers, which turn address randomisation off with `personality`. The pid
    # namespace leaves them no outside process to name.
    """ptrace process_vm_readv process_vm_writev process_madvise process_mrelease pidfd_getfd
    kcmp personality""",
    # Made by code that the kernel plants in a process which someone outside is tracing.
    "uprobe uretprobe",
    # Scheduling
    """sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam
    sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max
    sched_get_priority_min sched_rr_get_interval getpriority ioprio_get getcpu""",
    # Signals
    """rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause restart_syscall
    kill tkill tgkill pidfd_send_signal""",
    # Time. The last two also read the clock's state; changing it takes a capability.
    """time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer
    setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun
    timerfd_create timerfd_gettime timerfd_settime adjtimex clock_adjtime""",
    # Identity. With no capabilities, these can only give something up.
    """getuid geteuid getresuid getgid getegid getresgid getgroups capget capset
    setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups""",
    # Sockets, once made
    """bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg""",
    # System V and POSIX IPC, in the pen's own namespace
    """shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
    mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr""",
    # The machine
    "uname sysinfo getrandom",
    # A program's own sandbox, which can only add to this one
    "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    # Has cases of its own where Landlock cannot scope signals
    "fcntl",
)

# Answered as if the kernel were built without them, so that programs take their older path.
ABSENT = (
    # Its flags are in memory, which a filter cannot read. C libraries fall back to clone.
    "clone3",
    # It opens files and sockets with no call for a filter to see. libuv falls back to threads.
    "io_uring_setup io_uring_enter io_uring_register",
    # The session's keyring is inherited, and holds the user's tickets and keys.
    "add_key request_key keyctl",
    # Such memory could not be examined after an incident.
    "memfd_secret",
)

# Answered as for any user without privilege. Most need a capability that a pen lacks anyway.
PRIVILEGED = (
    # Large parts of the kernel that exploits favour, or that watch other processes
    "bpf userfaultfd perf_event_open fanotify_init fanotify_mark modify_ldt syslog",
    # Changing or leaving the pen's view
    """mount umount2 mount_setattr move_mount open_tree open_tree_attr fsopen fsconfig fsmount
    fspick pivot_root chroot setns open_by_handle_at""",
    # Running the machine
    """init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff
    acct quotactl quotactl_fd settimeofday clock_settime sethostname setdomainname vhangup
    iopl ioperm""",
)

# A new user namespace would bring every capability, and the kernel code behind them.
_NAMESPACES = 0x7E020000  # mount, cgroup, UTS, IPC, user, pid and network
_UNSHARABLE = 0x00050F00  # memory, folders, descriptors, handlers, threads and semaphores
_CLONE: Verdict = ((ALLOW, Argument(0, (0,), _NAMESPACES)), (FORBIDDEN,))
_UNSHARE: Verdict = ((ALLOW, Argument(0, (0,), 0xFFFFFFFF ^ _UNSHARABLE)), (FORBIDDEN,))

_UNIX = Argument(0, (1,))
_INTERNET = Argument(0, (2, 10))
_NETLINK = Argument(0, (16,))
_SOCKET: Verdict = (
    (ALLOW, _UNIX),
    # Streams and datagrams of the default protocol, TCP, UDP or ping. Any other type or protocol
    # would have the kernel load SCTP, DCCP or the like.
    (ALLOW, _INTERNET, Argument(1, (1, 2), 0xF), Argument(2, (0, 6, 17, 1, 58))),
    # Routing, which is how getaddrinfo and getifaddrs list addresses.
    (ALLOW, _NETLINK, Argument(2, (0,))),
    (FORBIDDEN, _INTERNET, Argument(1, (3,), 0xF)),  # raw, as for any user without privilege
    (fail(errno.EPROTONOSUPPORT), _INTERNET),
    (fail(errno.EPROTONOSUPPORT), _NETLINK),
    # Among the rest is vsock, which reaches the hypervisor from any network namespace.
    (fail(errno.EAFNOSUPPORT),),
)
_SOCKETPAIR: Verdict = ((ALLOW, _UNIX), (fail(errno.EOPNOTSUPP),))

# The terminal is the user's own, and the user's shell reads from it once the pen has ended.
_TERMINAL_REQUESTS = (
    0x540C,  # TIOCEXCL keeps others from opening it
    0x5412,  # TIOCSTI types into it
    0x541C,  # TIOCLINUX pastes into it
    0x541D,  # TIOCCONS redirects the console to it
    0x541F,  # TIOCSSERIAL reconfigures its port
    0x5423,  # TIOCSETD replaces its line discipline
    0x5437,  # TIOCVHANGUP hangs it up
    0x5457,  # TIOCSLCKTRMIOS locks its settings
)
_CONSOLE_REQUESTS = (0x4B00, 0x5600)  # all of KD (key maps, fonts) and of VT (switching)
# A read-only mount does not stop these, which add and remove a whole file system's fscrypt keys.
_KEY_REQUESTS = (0xC0506617, 0xC0406618, 0xC0406619)
# All of btrfs's and bcachefs's: a snapshot would copy a subvolume, with the files that the pen's
# mounts hide, into the project. FICLONE and FICLONERANGE, for `cp`, are numbered among them.
_SUBVOLUME_REQUESTS = (0x9400, 0xBC00)
_REFLINK_REQUESTS = (0x40049409, 0x4020940D)
_IOCTL: tuple[Case, ...] = (
    (FORBIDDEN, Argument(1, _TERMINAL_REQUESTS + _KEY_REQUESTS)),
    (ALLOW, Argument(1, _REFLINK_REQUESTS)),
    # These two get the answer of a terminal, or a file system, of another kind.
    (fail(errno.ENOTTY), Argument(1, _CONSOLE_REQUESTS, 0xFFFFFF00)),
    (fail(errno.ENOTTY), Argument(1, _SUBVOLUME_REQUESTS, 0xFF00)),
    (ALLOW,),
)

# Zero names the caller's process group without a pid, so the pid namespace does not confine
# it. That group may hold the rest of a pipeline, or the program that started goosepen.
BY_ARGUMENT: dict[str, Verdict] = {
    "setpriority": ((FORBIDDEN, Argument(0, (1,)), Argument(1, (0,))), (ALLOW,)),  # PRIO_PGRP
    "ioprio_set": ((FORBIDDEN, Argument(0, (2,)), Argument(1, (0,))), (ALLOW,)),  # IOPRIO_WHO_PGRP
    "clone": _CLONE,
    "unshare": _UNSHARE,
    "socket": _SOCKET,
    "socketpair": _SOCKETPAIR,
    "ioctl": _IOCTL,
}

WITHOUT_SIGNAL_SCOPE: dict[str, Verdict] = {
    "kill": ((FORBIDDEN, Argument(0, (0,))), (ALLOW,)),
    # Only no flag, one thread or one process: the next flag is for a whole process group.
    "pidfd_send_signal": ((ALLOW, Argument(3, (0, 1, 2))), (FORBIDDEN,)),
    # Signal-driven I/O on a terminal signals its foreground group, whoever is in that.
    "fcntl": (
        (FORBIDDEN, Argument(1, (4,)), Argument(2, (0x2000,), 0x2000)),  # F_SETFL with O_ASYNC
        (FORBIDDEN, Argument(1, (10,))),  # F_SETSIG, should it be on already
        (ALLOW,),
    ),
    "ioctl": ((FORBIDDEN, Argument(1, (0x5452,))), *_IOCTL),  # FIOASYNC
}


_UNCHANGED, _NOBODY = 0xFFFFFFFF, 65534
_OWNER_ARGUMENT = {"chown": 1, "fchown": 1, "lchown": 1, "fchownat": 2}  # the group follows it


def changing_owners(user: int, group: int) -> dict[str, Verdict]:
    """For an id that its namespace lacks, the kernel says EINVAL, where programs expect EPERM.

    Every other group shows as nobody's, the user's own too. So rsync thinks that it may keep that
    group on a copy, and fails, where outside it would not have tried.
    """
    table: dict[str, Verdict] = {}
    for name, at in _OWNER_ARGUMENT.items():
        same_user = Argument(at, (_UNCHANGED, user))
        table[name] = (
            (ALLOW, same_user, Argument(at + 1, (_UNCHANGED, group))),
            (fail(0), same_user, Argument(at + 1, (_NOBODY,))),
            (FORBIDDEN,),
        )
    return table


def verdicts(landlock_abi: int) -> dict[str, Verdict]:
    """The verdict on each call that is named above."""
    table: dict[str, Verdict] = {}
    for groups, action in (ALLOWED, ALLOW), (ABSENT, UNKNOWN), (PRIVILEGED, FORBIDDEN):
        table.update(dict.fromkeys(" ".join(groups).split(), action))
    table.update(BY_ARGUMENT)
    if landlock_abi < SIGNAL_SCOPE_ABI:
        table.update(WITHOUT_SIGNAL_SCOPE)
    return table
