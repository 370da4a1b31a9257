"""The one error that goosepen raises on purpose, and the exit statuses that it owns."""

TIMED_OUT = 124
REFUSED = 125
NOT_EXECUTABLE = 126
NOT_FOUND = 127


class Refused(Exception):
    """goosepen will not, or cannot, run the command. The message names the cause and the fix."""


def reason(error: BaseException) -> str:
    """An error in a few words, with the file that it was about."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def describe(error: Exception) -> str:
    """As `reason`, but a fault of goosepen's own is called that."""
    if isinstance(error, Refused | OSError):
        return reason(error)
    return f"internal error ({type(error).__name__}): {reason(error)}"


def shell_status(code: int) -> int:
    """From an exit status, or minus the signal that killed a process."""
    return code if code >= 0 else 128 - code
