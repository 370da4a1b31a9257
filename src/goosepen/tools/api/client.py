"""`goosepen.run`. Each call starts a new Python as its monitor, and so is safe in any thread."""

import json
import os
import socket
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, Literal, TypeAlias, TypedDict, Unpack, overload

from goosepen.base import python
from goosepen.base.errors import Refused
from goosepen.policy import values

Path: TypeAlias = str | os.PathLike[str]
Stream: TypeAlias = int | IO[Any] | None

_LISTS = (
    *("allow_read", "allow_write", "hide", "allow_socket", "allow_env"),
    *("allow_host", "secret", "publish"),
)
_FOR_POPEN = ("cwd", "stdin", "stdout", "stderr", "text", "encoding", "errors")


class Keywords(TypedDict, total=False):
    method: str | None
    profile: str | None
    project: Path | None
    allow_read: Iterable[Path]
    allow_write: Iterable[Path]
    hide: Iterable[Path]
    allow_socket: Iterable[Path]
    allow_env: Iterable[str]
    allow_host: Iterable[str] | None  # empty is no host at all
    secret: Iterable[str]
    publish: Iterable[int | str]
    name: str | None
    checkpoint: bool | None
    memory: int | str | None
    pids: int | None
    cpus: float | None
    timeout: float | str | None
    cwd: Path | None
    env: Mapping[str, str] | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    capture_output: bool
    check: bool


@overload
def run(
    args: Sequence[Path],
    *,
    text: Literal[False] = False,
    input: bytes | None = None,
    **keywords: Unpack[Keywords],
) -> subprocess.CompletedProcess[bytes]: ...
@overload
def run(
    args: Sequence[Path],
    *,
    text: Literal[True],
    input: str | None = None,
    encoding: str | None = None,
    errors: str | None = None,
    **keywords: Unpack[Keywords],
) -> subprocess.CompletedProcess[str]: ...
def run(args: Sequence[Path], **keywords: Any) -> subprocess.CompletedProcess[Any]:
    """Run a command in a pen and wait for it, as `subprocess.run` does.

    The policy keywords are the flags of `goosepen run`. Raises `Refused` if the command was not
    run because of its policy or this machine, and otherwise what `subprocess.run` would.
    """
    if unknown := keywords.keys() - {*Keywords.__annotations__, *_FOR_POPEN, "input"}:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    request = json.dumps(_request(args, keywords)).encode()
    answer, stdout, stderr = _ask_a_monitor(request, _streams(keywords), keywords.get("input"))
    if "refused" in answer:
        raise Refused(answer["refused"])
    if number := answer["not_started"]:
        raise OSError(number, os.strerror(number), os.fspath(args[0]))
    if answer["out_of_time"]:
        raise subprocess.TimeoutExpired(args, answer["timeout"], stdout, stderr)
    done = subprocess.CompletedProcess(args, answer["code"], stdout, stderr)
    if keywords.get("check"):
        done.check_returncode()
    return done


def _request(args: Sequence[Path], keywords: Mapping[str, Any]) -> dict[str, object]:
    if isinstance(args, str | bytes | os.PathLike):
        raise TypeError("args must be a list of words; for a shell, pass ['sh', '-c', script]")
    command = [os.fsdecode(word) for word in args]
    environment = keywords.get("env")
    if environment is not None:
        environment = {os.fsdecode(k): os.fsdecode(v) for k, v in environment.items()}
    if not command:
        raise ValueError("args is empty")
    if any("\0" in text for text in (*command, *map("".join, (environment or {}).items()))):
        raise ValueError("embedded null byte")
    request: dict[str, object] = {"command": command, "env": environment}
    for name in _LISTS:
        if (given := keywords.get(name)) is not None:
            one = isinstance(given, str | bytes | int | os.PathLike)  # never its letters, like "/"
            request[name] = [_word(item) for item in ([given] if one else given)]
    for name in ("method", "profile", "project", "name", *values.LIMITS):
        if (value := keywords.get(name)) is not None:
            request[name] = _word(value)
    if (checkpoint := keywords.get("checkpoint")) is not None:
        request["checkpoint"] = bool(checkpoint)
    return request


def _word(value: Any) -> str:
    return str(value) if isinstance(value, int | float) else os.fsdecode(value)


def _streams(keywords: Mapping[str, Any]) -> dict[str, Any]:
    popen = {name: keywords.get(name) for name in _FOR_POPEN}
    if keywords.get("input") is not None:
        if popen["stdin"] is not None:
            raise ValueError("stdin and input may not both be used")
        popen["stdin"] = subprocess.PIPE
    if keywords.get("capture_output"):
        if popen["stdout"] is not None or popen["stderr"] is not None:
            raise ValueError("stdout and stderr may not be used with capture_output")
        popen["stdout"] = popen["stderr"] = subprocess.PIPE
    return popen


def _ask_a_monitor(request: bytes, popen: dict[str, Any], data: Any) -> tuple[Any, Any, Any]:
    """The request goes over a socket: the environment in it may hold secrets."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(None)
        theirs.settimeout(None)
        start = python.command(
            "goosepen.tools.api.server:serve", str(theirs.fileno()), str(os.getpid())
        )
        with subprocess.Popen(start, pass_fds=[theirs.fileno()], **popen) as monitor:
            theirs.close()
            try:
                ours.sendall(request + b"\n")
                stdout, stderr = monitor.communicate(data)
            except BaseException:
                monitor.kill()
                raise
        ours.setblocking(False)  # another thread's fork may still hold the other end
        try:
            return json.loads(ours.recv(1 << 20)), stdout, stderr
        except (OSError, ValueError):
            raise Refused(
                f"the pen's monitor ended early, with status {monitor.returncode}"
            ) from None
