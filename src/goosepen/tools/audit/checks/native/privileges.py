"""Files that give rights to whoever runs them: setuid, setgid and file capabilities."""

import stat
from collections.abc import Iterator

from goosepen.tools.audit.checks import capabilities
from goosepen.tools.audit.findings import Fact, File, Finding, NotExamined, Place, Result


def examine(file: File, is_native: bool) -> Iterator[Result]:
    place = Place(file.path)
    # Without the group's right to run it, the bit marks a file for locking.
    setgid = file.mode & stat.S_ISGID and file.mode & stat.S_IXGRP
    for rule, is_set, whose in (
        ("setuid", file.mode & stat.S_ISUID, "owner"),
        ("setgid", setgid, "group"),
    ):
        if is_native:
            yield Fact(file.path, rule, "yes" if is_set else "no")
        if is_set:
            yield Finding(
                rule,
                "high" if rule == "setuid" else "medium",
                250,
                f"The file is {rule}: whoever runs it gets the rights of its {whose}.",
                place,
                f"Remove the bit with `chmod {'u' if rule == 'setuid' else 'g'}-s`.",
            )
    try:
        sets = capabilities.of_attribute(file.capabilities) if file.capabilities else ([], [])
    except ValueError as error:
        yield NotExamined(file.path, str(error))
        return
    names = list(dict.fromkeys((*sets[0], *sets[1])))
    if is_native:
        yield Fact(file.path, "capabilities", ", ".join(names) or "none")
    if names:
        who = "whoever runs it" if sets[0] else "a caller that has them as inheritable"
        yield Finding(
            "file-capabilities",
            capabilities.severity(sets[0]),
            250,
            f"The file gives {capabilities.listed(names)} to {who}.",
            place,
            "Remove them with `setcap -r`. An agent or an extension needs none.",
        )
