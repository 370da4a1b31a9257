"""The one way to get a YAML reader, so that none lacks the bound on nesting."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ruamel.yaml import YAML

MAX_DEPTH = 64  # with the root and the last value; far deeper nesting takes seconds to read


def reader(kind: Literal["safe", "base", "rt"] = "safe") -> "YAML":
    """It can write too. `base` reads every scalar as text, and `rt` keeps comments and layout."""
    from ruamel.yaml import YAML  # slow to import, and most runs read no YAML

    yaml = YAML(typ=kind, pure=True)  # the parser in C ignores the bound
    yaml.max_depth = MAX_DEPTH
    return yaml
