"""Why a connection did not end in order, in words that quote nothing which it carried."""

import os

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.shell.stream import Stream

WITH_THE_PEN = "the command ended"


def describe(error: OSError, pen: Stream, other: Stream | None, other_is: str) -> str:
    for stream, who in ((pen, "the pen"), (other, other_is)):
        if stream and isinstance(stream.fault, ConnectionResetError | BrokenPipeError):
            return f"reset by {who}"
        if stream and stream.fault:
            return f"the connection with {who} failed: {_plain(stream.fault)}"
    if isinstance(error, ConnectionAbortedError):
        return f"{'the pen' if pen.ended else other_is} closed it in the middle of a message"
    if isinstance(error, TimeoutError):
        return f"it was silent for {limits.HALF_CLOSED_SECONDS:g} s after one side had finished"
    return _plain(error)


def _plain(error: OSError) -> str:
    if type(error).__module__ == "ssl":  # whose numbers are OpenSSL's
        return "its TLS is broken"
    return os.strerror(error.errno).lower() if error.errno else type(error).__name__
