"""No module imports itself by way of others, whether at its top or inside a function."""

import ast
import graphlib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"


def imported(node, modules):
    """What `if TYPE_CHECKING` guards is never imported."""
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        for each in node.names:
            inner = f"{node.module}.{each.name}"
            yield inner if inner in modules else node.module
    else:
        for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        for child in node.orelse if for_types else ast.iter_child_nodes(node):
            yield from imported(child, modules)


def check_for_circles(texts):
    graph = {name: set(imported(ast.parse(text), texts)) for name, text in texts.items()}
    graphlib.TopologicalSorter(graph).prepare()


def test_the_source_has_no_circle():
    texts = {}
    for path in SOURCE.rglob("*.py"):
        name = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        texts[name.removesuffix(".__init__")] = path.read_text()
    assert "goosepen.monitor.session" in texts
    check_for_circles(texts)


def test_a_circle_through_a_function_is_noticed():
    with pytest.raises(graphlib.CycleError):
        check_for_circles({"p.a": "from p import b", "p.b": "def f():\n from p.a import x"})
