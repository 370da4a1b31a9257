"""Refusals that name no file: system calls, and connections that have no route."""

import errno

from goosepen.backends import events
from goosepen.backends.linux.trace import network
from goosepen.helpers.denials.denial import Denial, Grant
from goosepen.policy import hosts
from goosepen.policy.model import Policy

ACTIONS = (events.CALL, events.REACH, events.ABSTRACT)
HOST = "--allow-host"

_REASONS = {
    "clone unshare setns": "a pen cannot make or enter namespaces, so sandboxes do not nest",
    "socket socketpair": "a pen has no such kind of socket",
    "ioctl": "this request reaches beyond the pen, through its terminal or its file system",
    "kill pidfd_send_signal fcntl setpriority ioprio_set": "it could reach outside processes",
    "add_key request_key keyctl": "the kernel's keyrings hold your keys",
    "io_uring_setup io_uring_enter io_uring_register": "io_uring would bypass the pen's filter",
    "ptrace": "a process has one tracer, so a debugger works only in a pen that is not traced",
    "chown fchown lchown fchownat setuid setreuid setresuid": "a pen has no user but you",
}
_BY_CALL = {call: reason for calls, reason in _REASONS.items() for call in calls.split()}
_BY_CALL[events.FOREIGN_CALL] = "a pen runs only this machine's own 64-bit programs"


def explain(event: events.Event, policy: Policy) -> Denial | None:
    if event.action == events.CALL:
        usual = "not on the pen's list of system calls"
        reason = _BY_CALL.get(event.subject.partition("(")[0], usual)
        return Denial("call", "call", event.subject, reason)
    if event.action == events.REACH:
        return _reach(event.subject, policy)
    apart = not policy.shares_network and network.has_abstract(event.subject)
    if apart or event.error == errno.EPERM:
        return Denial("connect to", "address", f"@{event.subject}", "an outside abstract socket")
    return None


def _reach(address: str, policy: Policy) -> Denial | None:
    try:
        target = hosts.parse_target(address)
    except hosts.BadHost:
        return None  # port 0, as the C library uses to sort addresses
    if target.port == network.NAME_SERVER_PORT:
        what = "look up a name at"
    elif not hosts.is_loopback(target.host):
        what = "connect to"
    elif network.has_listener(target.port):
        if policy.ceiling and not policy.ceiling.reaches(target):
            return Denial("connect to", "address", address, policy.ceiling.forbids)
        reason = "the pen has a loopback of its own"
        return Denial("connect to", "address", address, reason, Grant(HOST, address))
    else:
        return None  # nothing listens there outside either
    if policy.shares_network:
        return None  # there is no route outside either
    if policy.hosts or policy.profile.network:
        reason = "the gate is the pen's only route, and it carries only TCP"
        return Denial(what, "address", address, reason)
    if policy.ceiling and policy.ceiling.hosts is not None:
        return Denial(what, "address", address, policy.ceiling.forbids)
    name = policy.profile.name
    grant = Grant("--sandbox-profile", name.replace("closed", "open"))
    return Denial(what, "address", address, f"no network (the profile {name})", grant)
