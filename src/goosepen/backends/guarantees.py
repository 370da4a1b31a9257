"""What a pen can promise. A method that cannot give one of the first three refuses to run."""

WRITES, READS, NETWORK = "writes", "reads", "network"
FIFOS, NAMES, LOOPBACK = "fifos", "names", "loopback"
PROCESSES, SIGNALS, SOCKETS, IPC = "processes", "signals", "sockets", "ipc"
CALLS, PRIVILEGE, PROTECTED, LIFETIME = "calls", "privilege", "protected", "lifetime"
SCRATCH, ORDINARY = "scratch", "ordinary"

WORDS = {
    WRITES: "no change outside the project",
    READS: "no reading of hidden files or variables",
    NETWORK: "no network but what is granted",
    FIFOS: "no writing to an outside FIFO",
    NAMES: "hidden files cannot be found by name",
    LOOPBACK: "a closed pen has its own loopback",
    PROCESSES: "outside processes cannot be seen",
    SIGNALS: "outside processes cannot be signalled",
    SOCKETS: "no outside unix socket",
    IPC: "no outside shared memory",
    CALLS: "no keystroke injection or risky system calls",
    PRIVILEGE: "no privilege",
    PROTECTED: "protected files cannot be changed",
    LIFETIME: "nothing outlives the pen",
    SCRATCH: "a private /tmp and caches at their usual paths",
    ORDINARY: "the project, temporary files, ptys and own sockets work",
}
