"""A config file with some entries changed, and its comments, layout and encoding as they were."""

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

from goosepen.base import yaml
from goosepen.base.errors import Refused
from goosepen.plan.clients import documents
from goosepen.plan.clients.documents import Keys, Table, entry_at
from goosepen.plan.clients.places import Config
from goosepen.tools.clients import spans, steps, toml_steps
from goosepen.tools.clients.spans import Span
from goosepen.tools.clients.steps import Step


def edited(config: Config, data: bytes, entries: Mapping[Keys, Table]) -> bytes:
    """The result is read again, and refused unless exactly those entries have changed."""
    expected = documents.load(data, config.syntax, config.path)
    todo = {}
    for keys, new in entries.items():
        old = entry_at(expected, keys)
        if needed := list(steps.between(old, new)):
            todo[keys] = needed
            old.clear()
            old.update(new)
    if not todo:
        return data
    try:
        result = _in_same_form(data, lambda text: _EDITORS[config.syntax](text, todo))
        if documents.load(result, config.syntax, config.path) == expected:
            return result
    except (Refused, LookupError, ValueError, TypeError, RecursionError):
        pass
    hint = " Write out any YAML alias in its servers." if config.syntax == "yaml" else ""
    raise Refused(f"{config.path}: cannot be edited without changing something else in it.{hint}")


def _in_same_form(data: bytes, edit: Callable[[str], str]) -> bytes:
    text = data.decode()
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    ends = (end for end in ("\r\n", "\r") if text.count(end) >= max(text.count("\n"), 1))
    end = next(ends, "\n")
    if end == "\r" and "\n" in text:
        end = "\n"  # a mixture stays one
    changed = edit(text.removeprefix(mark).replace(end, "\n"))
    return (mark + changed.replace("\n", end)).encode()


def _by_spans(text: str, todo: Mapping[Keys, list[Step]], outline: Callable[..., Span]) -> str:
    """Each entry is cut out and edited alone, since the file may be very large."""
    whole, places = outline(text, todo), []
    for keys, needed in todo.items():
        span = whole
        for key in keys:
            span = span.member(key)
        start = text.rfind("\n", 0, span.inside[0].start) + 1 if span.block else span.value_start
        end = span.end + len(text[span.end :].partition("\n")[0]) if span.block else span.end
        places.append((start, end, needed))
    for start, end, needed in sorted(places, key=lambda place: -place[0]):
        entry = text[start:end]
        for step in needed:
            entry = spans.take(step, entry, outline(entry))
        text = text[:start] + entry + text[end:]
    return text


def _yaml_outline(text: str, only: Collection[Keys] | None = None) -> Span:
    from ruamel.yaml.error import YAMLError

    def span(key: Any, node: Any) -> Span:
        first, end = node.start_mark.index, node.end_mark.index
        inside: tuple[Span, ...] = ()
        if node.id == "mapping":
            inside = tuple(span(*pair) for pair in node.value)
        elif node.id == "sequence":
            inside = tuple(span(None, item) for item in node.value)
        block = bool(inside) and not node.flow_style
        end = inside[-1].end if block else first + len(text[first:end].rstrip())
        if key is None:
            return Span(None, first, first, first, end, inside, block)
        if first == end:  # a key with no value
            first = end = text.index(":", key.end_mark.index) + 1
        return Span(key.value, key.start_mark.index, key.end_mark.index, first, end, inside, block)

    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the file
            return span(None, yaml.reader().compose(text))
    except YAMLError:
        raise ValueError from None


_EDITORS: dict[str, Callable[[str, Mapping[Keys, list[Step]]], str]] = {
    "json": lambda text, todo: _by_spans(text, todo, spans.json_outline),
    "yaml": lambda text, todo: _by_spans(text, todo, _yaml_outline),
    "toml": toml_steps.take_all,
}
