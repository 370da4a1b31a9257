"""A list that collects errors. If it is empty, each test that would have added one has passed.

Beside such a list stands a variable that is true once it has been added to. The machine merges
that like any other, and so keeps what held on the ways that left it false.
"""

from goosepen.tools.audit.code.form import Call, Const, Member, Name, Node, Op
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v

_BESIDE = "?"


def assigned(frame: v.Frame, name: str, value: v.Value) -> None:
    if isinstance(value, v.Row) and not value.items:
        frame.variables[name + _BESIDE] = v.constant(False)
    elif name + _BESIDE in frame.variables:
        frame.variables[name + _BESIDE] = v.ANY


def called(frame: v.Frame, method: Member) -> None:
    if isinstance(method.owner, Name) and (key := method.owner.id + _BESIDE) in frame.variables:
        if method.name in ("append", "push"):
            frame.variables[key] = v.constant(True)
        elif method.name in ("clear", "pop", "remove", "shift", "splice"):
            frame.variables[key] = v.ANY


def tested(frame: v.Frame, test: Node) -> v.Data | None:
    """The value of `errors`, `len(errors) > 0` and the like, if the test is one of those."""
    match test:
        case Name() if isinstance(added := frame.variables.get(test.id + _BESIDE), v.Data):
            return v.Data(no=added.no or fx.NO_FACTS)
        case (
            Member(owner=inner, key=Const(value="length"))
            | Call(callee=Name(id="len"), arguments=[inner])
            | Op(op="other", operands=[inner, Const(value=0)])
        ):
            return tested(frame, inner)
        case Op(op="not", operands=[inner]) | Op(op="==", operands=[inner, Const(value=0)]):
            found = tested(frame, inner)
            return v.Data(yes=found.no, no=found.yes) if found else None
    return None
