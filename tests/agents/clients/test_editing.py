import io
import json
import re
from copy import deepcopy

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from goosepen.base.errors import Refused
from goosepen.plan.clients import documents
from goosepen.tools.clients import Config, editing

WORDS = st.sampled_from(["a", "", "007", "no", "// b", "# c", 'q"', "d, e]", "é\U0001f600", "f\ng"])
KEYS = st.sampled_from(["command", "args", "env", "url", "X-Y", "a b"])
VALUES = WORDS | st.lists(WORDS, max_size=3) | st.dictionaries(KEYS, WORDS, max_size=2)
ENTRIES = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)


def as_yaml(table, flow):
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = flow, 1000
    writer.dump(table, text)
    return text.getvalue()


def commented(table):
    numbers = iter(range(1000))
    return re.sub("\n", lambda _: f" // note{next(numbers)}, \n", json.dumps(table, indent=1))


FORMS = {
    "one line": ("cursor", json.dumps),
    "comments": ("cursor", commented),
    "block": ("goose", lambda table: as_yaml(table, False)),
    "flow": ("goose", lambda table: as_yaml(table, True)),
    "toml": ("codex", tomlkit.dumps),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=40)
@given(old=ENTRIES, new=ENTRIES)
def test_any_entry_can_become_any_other(form, old, new):
    client, write = FORMS[form]
    config, text = (
        Config(client, "file"),
        write({"all": {"x": old, "y": deepcopy(old)}, "z": "last"}),
    )
    result = editing.edited(config, text.encode(), {("all", "x"): new})
    table = documents.load(result, config.syntax, "file")
    assert table == {"all": {"x": new, "y": old}, "z": "last"}


def test_what_an_alias_shares_is_never_changed_for_both():
    data = b"all:\n  x: &both\n    cmd: a\n  y: *both\n"
    with pytest.raises(Refused, match="alias"):
        editing.edited(Config("goose", "file"), data, {("all", "x"): {"cmd": "b"}})
