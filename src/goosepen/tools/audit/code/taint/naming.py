"""Which tool the code that is being run belongs to.

A tool with a handler of its own is named where it is registered. One handler may also serve them
all. It is then given `NAME` for the tool's name, and the tool is known from what that is compared
with, from the table that it is looked up in, or from a function that is named like a declared tool.
"""

import re
from collections.abc import Iterable

from goosepen.tools.audit.code.form import HOLE, Function
from goosepen.tools.audit.code.taint import values as v

NAME = v.Data((HOLE + "\ufffb",))
_TOOL = re.compile(r"[\w./:{}-]{1,128}")


def is_name(value: v.Value) -> bool:
    return isinstance(value, v.Data) and NAME.texts[0] in value.texts


def of(value: v.Value) -> str:
    return text if _TOOL.fullmatch(text := v.word(value)) else ""


class Naming:
    def __init__(self) -> None:
        self.current: tuple[str, ...] = ()
        self.compared: list[str] = []  # with `NAME`, so far
        self.declared: dict[str, str] = {}  # by their letters
        self.handlers: dict[Function, str] = {}
        self.started: set[str] = set()  # by a handler of their own
        self.served: set[str] = set()  # by a function that a shared handler called

    def declare(self, name: str, handlers: Iterable[v.Value] = ()) -> None:
        if name:
            self.declared[_letters(name)] = name
            for one in handlers:
                if isinstance(one, v.Closure):
                    self.handlers.setdefault(one.function, name)

    def compare(self, subject: v.Value, others: Iterable[v.Value]) -> None:
        if is_name(subject):
            self.compared += filter(None, map(of, others))

    def served_by(self, function: Function, owner: str) -> tuple[str, ...]:
        """`owner` is its class, if it is a method."""
        if function in self.handlers:
            return (self.handlers[function],)
        for name in map(_letters, (function.name, owner)):
            bare = re.sub(r"^(?:handle|execute|tool)|(?:tool)?(?:handler|logic|tool)$", "", name)
            if found := self.declared.get(name) or self.declared.get(bare):
                return (found,)
        return ()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
