"""Users' files as another editor, or another hand, would have saved them."""

import pytest

from goosepen.base.errors import Refused
from goosepen.helpers.goose import brought
from goosepen.plan.extensions import checkouts
from goosepen.plan.supply.logins import Logins
from goosepen.policy import folders
from goosepen.policy.presets.user import User


@pytest.mark.parametrize("text", ["\ufefftitle: a\nprompt: b\n", "title: a\rprompt: b\r"])
def test_a_recipe_at_the_top_of_a_project_is_found(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    (tmp_path / "b.yaml").write_text("subtitle: a\nprompt: b\n")
    assert [item.name for item in brought.find(str(tmp_path))] == ["a.yaml"]


@pytest.mark.parametrize("between", [" \n# the next one\n", "\n\n  # it's mine\n", "\r\n"])
def test_a_comment_in_netrc_costs_no_login(tmp_path, between):
    entries = (f"machine {name}.test login me password #{name}" for name in "ab")
    (tmp_path / ".netrc").write_bytes(between.join(entries).encode())
    environment = {"HOME": str(tmp_path)}
    logins = Logins(User(folders.find(environment), environment, [], "test"))
    for name in "ab":
        logins.in_url(f"https://{name}.test/")
    assert [each.value for each in logins.used] == ["#a", "#b"]


def test_an_error_in_a_scripts_block_names_its_line(tmp_path):
    (script := tmp_path / "a.py").write_text("#!/bin/a\n# /// script\n# a = 1\n# b = c\n# ///\n")
    with pytest.raises(Refused, match="valid TOML at line 4;"):
        checkouts.find(("uv", "run", str(script)), str(tmp_path))
