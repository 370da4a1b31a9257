"""The filter's programs, run by an interpreter: for both architectures, on either."""

import ctypes
import errno
import os
import random
import socket
import struct
import subprocess
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.backends.linux import seccomp, sockets
from goosepen.backends.linux.seccomp import bpf, numbers, rules
from goosepen.backends.linux.seccomp.bpf import ALLOW, KILL, NOTIFY, Argument, fail
from goosepen.base.errors import Refused
from support.sandbox import need

AUDIT = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
FOREIGN = {"i386": 0x40000003, "arm": 0x40000028}

each_machine = pytest.mark.parametrize("machine", AUDIT)
each_abi = pytest.mark.parametrize("abi", [5, 6])


def run(program, architecture, number, arguments=()):
    """A program's action for one call. With `arguments=None`, loading one is an IndexError."""
    data = [number, architecture]
    if arguments is not None:
        data += struct.unpack("<14I", struct.pack("<7Q", 0, *(*arguments, *[0] * 6)[:6]))
    code = list(struct.iter_unpack("<HBBI", program))
    register = place = 0
    for _ in code:  # every jump is forward
        operation, if_true, if_false, operand = code[place]
        place += 1
        match operation:
            case 0x20:
                register = data[operand // 4]
            case 0x54:
                register &= operand
            case 0x05:
                place += operand
            case 0x15:
                place += if_true if register == operand else if_false
            case 0x35:
                place += if_true if register >= operand else if_false
            case 0x06:
                return operand
            case _:
                break
    pytest.fail("no return, or an instruction that the kernel's cache cannot follow")


def meaning(verdict, arguments):
    """What the rule data says, with no BPF involved."""
    if isinstance(verdict, int):
        return verdict
    return next(
        action
        for action, *tests in verdict
        if all(arguments[test.index] & test.mask in test.values for test in tests)
    )


def arguments_near(verdict, chance):
    """Values that the rule names, the same with one bit flipped, and others; any high half."""
    tests = [test for case in verdict for test in case[1:]]

    def one(index):
        named = chance.choice([0, *(v for t in tests if t.index == index for v in t.values)])
        near = [named, named, named ^ 1 << chance.randrange(32), chance.getrandbits(32)]
        return chance.choice(near) | chance.choice([0, chance.getrandbits(32)]) << 32

    return tuple(map(one, range(6)))


def outcome(machine, abi, name, *arguments):
    number = numbers.CALLS[machine][name]
    return run(seccomp.build(machine, abi), AUDIT[machine], number, arguments)


@each_machine
def test_numbers_agree_with_libseccomp(machine):
    try:
        resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_num_arch
    except OSError:
        need(False, "libseccomp")
    resolve.restype = ctypes.c_char_p
    ours = {number: name for name, number in numbers.CALLS[machine].items()}
    theirs = {n: resolve(ctypes.c_uint(AUDIT[machine]), n) for n in range(max(ours) + 1)}
    theirs = {number: name.decode() for number, name in theirs.items() if name}
    assert len(theirs) > 280
    assert {number: ours.get(number) for number in theirs} == theirs


def test_every_rule_names_one_real_call_once():
    groups = (*rules.ALLOWED, *rules.ABSENT, *rules.PRIVILEGED, *rules.BY_ARGUMENT)
    names = " ".join(groups).split()
    assert len(names) == len(set(names))
    assert set(rules.verdicts(0)) == set(names) <= set(numbers.CALLS["x86_64"])
    assert set(sockets.VERDICTS) <= set(numbers.CALLS["aarch64"])


@each_machine
@each_abi
def test_calls_without_cases_are_decided_by_number_alone(machine, abi):
    """The kernel skips the filter only for calls that it allows without loading an argument."""
    program, table = seccomp.build(machine, abi), rules.verdicts(abi)
    names = {number: name for name, number in numbers.CALLS[machine].items()}
    for number in [*range(600), 2**31, 2**32 - 1]:
        verdict = table.get(names.get(number), fail(errno.ENOSYS))
        if isinstance(verdict, int):
            assert run(program, AUDIT[machine], number, None) == verdict, number


@each_machine
@pytest.mark.parametrize("which", ["scoped", "unscoped", "guard"])
def test_programs_do_what_the_rules_say(machine, which):
    table = sockets.VERDICTS if which == "guard" else rules.verdicts(6 if which == "scoped" else 5)
    program, chance = seccomp.translate(machine, table, KILL), random.Random(0)
    for name in [name for name, verdict in table.items() if not isinstance(verdict, int)] * 100:
        arguments = arguments_near(table[name], chance)
        got = run(program, AUDIT[machine], numbers.CALLS[machine][name], arguments)
        assert got == meaning(table[name], arguments), (name, arguments)


TESTS = st.builds(
    Argument,
    st.integers(0, 5),
    st.lists(st.integers(0, 7), min_size=1, max_size=4).map(tuple),
    st.sampled_from([0xFFFFFFFF, 3, 6]),
)
ACTIONS = st.integers(1, 9).map(fail)
CASES = st.builds(lambda action, tests: (action, *tests), ACTIONS, st.lists(TESTS, max_size=3))
VERDICTS = ACTIONS | st.builds(lambda some, last: (*some, (last,)), st.lists(CASES), ACTIONS)


@given(st.dictionaries(st.integers(0, 40), VERDICTS, min_size=1), st.data())
def test_any_table_assembles_to_its_meaning(table, data):
    program = bpf.assemble(1, table, ALLOW)
    arguments = data.draw(st.tuples(*[st.integers(0, 7)] * 6))
    for number in range(43):
        assert run(program, 1, number, arguments) == meaning(table.get(number, ALLOW), arguments)


def test_branches_longer_than_a_conditional_jump():
    program = bpf.assemble(1, {number: fail(number + 1) for number in range(700)}, ALLOW)
    assert [run(program, 1, n) for n in range(701)] == [*map(fail, range(1, 701)), ALLOW]


def test_cases_must_end_in_one_that_always_holds():
    with pytest.raises(ValueError, match="last case"):
        bpf.assemble(1, {0: ((ALLOW, Argument(0, (1,))),)}, KILL)


@each_machine
def test_foreign_abis_get_no_call_at_all(machine):
    program = seccomp.build(machine, 6)
    others = [value for name, value in (AUDIT | FOREIGN).items() if name != machine]
    assert {run(program, other, number) for other in others for number in range(600)} == {KILL}
    x32 = {run(program, AUDIT[machine], 1 << 30 | number) for number in range(600)}
    assert x32 == {fail(errno.ENOSYS)}


@pytest.mark.parametrize("machine", ["i686", "armv7l", "riscv64", "aarch64_be"])
def test_other_machines_are_refused(machine):
    with pytest.raises(Refused, match=machine):
        seccomp.build(machine, 6)


def request(direction, family, number, size):
    return direction << 30 | size << 16 | family << 8 | number


# Stated apart from the rule data, so that a wrong number there shows.
EXPECTED = [
    (0, "clone", 0x003D0F00),  # a thread
    (0, "clone", 0x4111),  # vfork
    (0, "unshare", 0x600),
    *[(errno.EPERM, "clone", 1 << bit | 17) for bit in (17, 25, 26, 27, 28, 29, 30)],
    *[(errno.EPERM, "unshare", 1 << bit) for bit in (7, 17, 25, 26, 27, 28, 29, 30)],
    (0, "socket", socket.AF_INET6, socket.SOCK_STREAM | socket.SOCK_CLOEXEC, socket.IPPROTO_TCP),
    (0, "socket", socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP),
    (0, "socket", socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE),
    (errno.EPROTONOSUPPORT, "socket", socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP),
    (errno.EPROTONOSUPPORT, "socket", socket.AF_INET, socket.SOCK_SEQPACKET, 0),
    (errno.EPROTONOSUPPORT, "socket", socket.AF_INET, 10, 0),  # SOCK_PACKET
    (errno.EAFNOSUPPORT, "socket", socket.AF_VSOCK, socket.SOCK_STREAM),
    (errno.EAFNOSUPPORT, "socket", socket.AF_ALG, socket.SOCK_SEQPACKET),
    (errno.EOPNOTSUPP, "socketpair", socket.AF_TIPC, socket.SOCK_STREAM),
    (0, "ioctl", 0, termios.TIOCSWINSZ),
    (0, "ioctl", 0, termios.TIOCSPGRP),
    (0, "ioctl", 0, request(1, 0x94, 9, 4)),  # FICLONE
    (0, "ioctl", 0, request(1, 0x94, 13, 32)),  # FICLONERANGE
    *[
        (errno.EPERM, "ioctl", 0, getattr(termios, name) | 1 << 32)
        for name in ("TIOCSTI", "TIOCLINUX", "TIOCSETD", "TIOCCONS", "TIOCEXCL", "TIOCSSERIAL")
    ],
    (errno.ENOTTY, "ioctl", 0, request(1, 0x94, 23, 4096)),  # BTRFS_IOC_SNAP_CREATE_V2
    (errno.EPERM, "ioctl", 0, request(3, ord("f"), 24, 64)),  # FS_IOC_REMOVE_ENCRYPTION_KEY
    (0, "setpriority", os.PRIO_PROCESS, 0),
    (0, "setpriority", os.PRIO_PGRP, 7),
    (errno.EPERM, "setpriority", os.PRIO_PGRP, 1 << 32),
]
SIGNALLING = [
    ("kill", 1 << 32, 15),
    ("pidfd_send_signal", 3, 15, 0, 4),
    ("fcntl", 0, 4, os.O_ASYNC | os.O_NONBLOCK),
    ("fcntl", 0, 10, 9),
    ("ioctl", 0, termios.FIOASYNC),
]


@each_machine
@each_abi
def test_what_particular_calls_get(machine, abi):
    for error, *call in EXPECTED:
        assert outcome(machine, abi, *call) == (fail(error) if error else ALLOW), call
    for call in SIGNALLING:
        assert outcome(machine, abi, *call) == (ALLOW if abi >= 6 else fail(errno.EPERM)), call


@each_machine
def test_the_socket_guard_leaves_other_calls_in_the_kernels_cache(machine):
    program = seccomp.translate(machine, sockets.VERDICTS, ALLOW)
    calls = numbers.CALLS[machine]
    assert run(program, AUDIT[machine], calls["connect"], None) == NOTIFY
    assert run(program, AUDIT[machine], calls["sendmsg"], None) == ALLOW


def test_no_slow_module_is_imported():
    source = "import sys, goosepen.backends.linux.sockets; print(*sys.modules)"
    where = {"PYTHONPATH": seccomp.__file__.rpartition("/goosepen/backends/")[0]}
    loaded = subprocess.check_output([sys.executable, "-BSc", source], env=where, text=True).split()
    slow = {"re", "typing", "enum", "dataclasses", "collections", "pathlib", "signal", "socket"}
    assert not slow & set(loaded)
