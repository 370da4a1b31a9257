"""Turns a table of verdicts into the classic BPF program that the kernel runs on every call."""

import struct

from goosepen.base.record import Record

KILL = 0x80000000
NOTIFY = 0x7FC00000
ALLOW = 0x7FFF0000

_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_JUMP, _IF_EQUAL, _IF_AT_LEAST = 0x05, 0x15, 0x35
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_LONGEST_BRANCH = 255
_WORD = 0xFFFFFFFF

_Instruction = tuple[int, int, int, int]  # operation, skip if true, skip if false, operand


def fail(number: int) -> int:
    """The action that skips a call and has it return this errno."""
    return 0x00050000 | number


class Argument(Record):
    """True if the argument at `index`, under `mask`, is one of `values`.

    Only the low 32 bits are compared. The kernel ignores the rest of an `int`, so a filter
    that looked at them could be passed by setting one.
    """

    index: int
    values: tuple[int, ...]
    mask: int = _WORD


# An action, or cases: each is an action and the tests that must all hold for it. The first
# case that holds decides, so the last has no tests.
Case = tuple[int, *tuple[Argument, ...]]
Verdict = int | tuple[Case, ...]


def assemble(architecture: int, verdicts: dict[int, Verdict], default: int) -> bytes:
    """A program that gives each call number its verdict, and kills a caller of another ABI.

    Arguments are loaded only after the number is known, and only for calls that have cases.
    The kernel can then prove the others always allowed, and runs no filter for them at all.
    """
    spans: list[tuple[int, Verdict]] = []
    for number in range(max(verdicts, default=0) + 2):
        verdict = verdicts.get(number, default)
        if not spans or spans[-1][1] != verdict:
            spans.append((number, verdict))
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, KILL),
        (_LOAD, 0, 0, _NUMBER),
        *_search(spans),
    ]
    pack = struct.Struct("<HBBI").pack
    return b"".join([pack(*instruction) for instruction in program])


def _search(spans: list[tuple[int, Verdict]]) -> list[_Instruction]:
    """A binary search over runs of numbers, each given by its first number and its verdict."""
    if len(spans) == 1:
        return _decide(spans[0][1])
    middle = len(spans) // 2
    low, high, boundary = _search(spans[:middle]), _search(spans[middle:]), spans[middle][0]
    if len(low) <= _LONGEST_BRANCH:
        return [(_IF_AT_LEAST, len(low), 0, boundary), *low, *high]
    return [(_IF_AT_LEAST, 0, 1, boundary), (_JUMP, 0, 0, len(low)), *low, *high]


def _decide(verdict: Verdict) -> list[_Instruction]:
    if isinstance(verdict, int):
        return [(_RETURN, 0, 0, verdict)]
    if len(verdict[-1]) > 1:
        raise ValueError("the last case must have no tests, or it would run into the next call's")
    code = []
    for case in verdict:
        rest = [(_RETURN, 0, 0, case[0])]
        for test in reversed(case[1:]):
            rest = _require(test, len(rest)) + rest
        code += rest
    return code


def _require(test: Argument, skip: int) -> list[_Instruction]:
    """Go on if the test holds; otherwise skip that many instructions."""
    code = [(_LOAD, 0, 0, _ARGUMENTS + 8 * test.index)]  # the low half: both ABIs are little-endian
    if test.mask != _WORD:
        code.append((_AND, 0, 0, test.mask))
    for place, value in enumerate(test.values, 1):
        left = len(test.values) - place
        code.append((_IF_EQUAL, left, 0 if left else skip, value))
    return code
