"""Taking steps in a TOML file."""

import re
from collections.abc import Mapping
from typing import Any

from goosepen.plan.clients.documents import Keys
from goosepen.tools.clients import steps
from goosepen.tools.clients.steps import Step

_MARK = " #goosepen-lead-"
_MARKED = re.compile(rf"^(.*){_MARK}(\d+)(?=\r?$)", re.MULTILINE)


def take_all(text: str, todo: Mapping[Keys, list[Step]]) -> str:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    marked, leads = _without_leads(text)
    try:
        document = tomlkit.parse(marked)
        for keys, needed in todo.items():
            for step in needed:
                table: Any = document
                for key in (*keys, *step.table):
                    table = table[key]
                _take(step, table)
        return _with_leads(tomlkit.dumps(document), leads)
    except TOMLKitError:
        raise ValueError from None


def _take(step: Step, table: Any) -> None:
    import tomlkit

    if step.action == steps.REMOVE:
        del table[step.key]
    elif step.action == steps.RENAME:
        table[step.value] = table.pop(step.key)
    elif step.action == steps.PREPEND:
        for at, item in enumerate(step.value):
            table[step.key].insert(at, item)
    elif step.action == steps.DROP:
        for _ in range(step.value):
            del table[step.key][0]
    elif isinstance(step.value, dict):
        inline = tomlkit.inline_table()
        inline.update(step.value)
        table[step.key] = inline
    else:
        table[step.key] = step.value


def _without_leads(text: str) -> tuple[str, list[str]]:
    """The comments and blank lines above each header, and at the end, are set aside.

    tomlkit counts them to the table before, so would add keys below them or delete them with it.
    """
    leads: list[str] = []
    kept, lead = [], ""
    for line in re.findall(r".*\n|.+", text):
        first = line.lstrip()[:1]
        if first in ("", "#"):
            lead += line
            continue
        if first == "[":
            header = line.rstrip("\r\n")
            kept.append(f"{header}{_MARK}{len(leads)}{line.removeprefix(header)}")
            leads.append(lead)
        else:
            kept.append(lead + line)
        lead = ""
    return "".join(kept), [*leads, lead]


def _with_leads(text: str, leads: list[str]) -> str:
    present = {int(number) for _, number in _MARKED.findall(text)}
    for at, lead in enumerate(leads[:-1]):
        if at not in present and lead.strip():
            leads[at + 1] = lead + leads[at + 1]
    return _MARKED.sub(lambda found: leads[int(found[2])] + found[1], text) + leads[-1]
