from pathlib import Path

import pytest
from ruamel.yaml.composer import MaxDepthExceededError

from goosepen.base import yaml

SOURCE = Path(__file__).parents[2] / "src/goosepen"


@pytest.mark.parametrize("kind", ["safe", "base", "rt"])
@pytest.mark.parametrize("method", ["load", "compose"])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("{a: ", "}"), ("- ", "")])
def test_nesting_is_read_up_to_the_bound(kind, method, opening, closing):
    def read(depth):
        return getattr(yaml.reader(kind), method)(f"{opening * depth}x{closing * depth}")

    assert read(yaml.MAX_DEPTH - 1)
    with pytest.raises(MaxDepthExceededError):
        read(yaml.MAX_DEPTH)


def test_no_other_module_makes_a_reader():
    makers = [path for path in SOURCE.rglob("*.py") if "YAML(" in path.read_text()]
    assert makers == [SOURCE / "base/yaml.py"]
