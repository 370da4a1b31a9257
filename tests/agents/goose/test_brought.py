"""The listing of what a project would have Goose run, and the kept memory. No pen is started."""

import json
import random
from pathlib import Path

import pytest

from goosepen.helpers.goose import brought, memory
from goosepen.plan.goose.arguments import with_values

HEAD = "title: a\ndescription: b\n"
SERVER = {"command": "serve", "args": ["a b"], "env": {"MODE": "1"}}


def put(folder, name, text):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return str(path)


def kinds(item):
    assert not item.problem
    return {program.kind for program in item.programs}


@pytest.mark.parametrize(
    ("said", "names"),
    [
        (None, ["usual"]),
        ("./more.json", ["more", "usual"]),
        ({"paths": ["./more.json"], "exclusive": True}, ["more"]),
        ({"inline": SERVER}, ["inline", "usual"]),
    ],
)
def test_servers_are_found_wherever_a_plugin_declares_them(tmp_path, said, names):
    put(tmp_path, ".mcp.json", {"mcpServers": {"usual": SERVER}})
    put(tmp_path, "more.json", {"mcpServers": {"more": SERVER}})
    put(tmp_path, "plugin.json", {"mcpServers": said})
    found = brought.plugin(str(tmp_path)).programs
    assert [(each.name, each.command) for each in found] == [
        (n, "MODE=1 serve 'a b'") for n in names
    ]


def test_a_plugins_content_is_its_names_bytes_modes_and_links(tmp_path):
    seen = set()
    for change in (
        lambda: put(tmp_path, "a", "1"),
        lambda: put(tmp_path, "a", "2"),
        lambda: (tmp_path / "a").chmod(0o755),
        lambda: (tmp_path / "a").rename(tmp_path / "b"),
        lambda: (tmp_path / "c").symlink_to("b"),
        lambda: put(tmp_path, "__pycache__/x", "is never copied"),
    ):
        change()
        seen.add(brought.plugin(str(tmp_path)).content)
    assert len(seen) == 5


def test_a_plugin_that_cannot_be_examined_has_a_problem(tmp_path, monkeypatch):
    put(tmp_path, "broken/hooks/hooks.json", "{")
    put(tmp_path, "linked/elsewhere/hooks.json", {})
    (tmp_path / "linked/hooks").symlink_to("elsewhere")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/key").symlink_to(put(tmp_path, "large/file", "x" * 200))
    monkeypatch.setattr(brought, "MAX_BYTES", 100)
    for name, words in {
        "broken": "not a valid JSON",
        "linked": "hooks is a link",
        "out": "leads out of it",
        "large": "more than",
    }.items():
        assert words in brought.plugin(str(tmp_path / name)).problem


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prompt: {{ task }}\nparameters: [{key: task, default: 'tidy, then test'}]", set()),
        ("prompt: a\nextensions: [{type: builtin, name: developer}]", set()),
        ("prompt: a\nextensions: [{type: stdio, name: s, cmd: serve}]", {"server"}),
        ("prompt: a\nextensions: [{type: '{{ kind }}', name: developer}]", {"server"}),
        ("prompt: a\nretry: {checks: [{command: make}]}", {"check"}),
        (
            'prompt: {{ t }}\nparameters: [{key: t, default: "a\\nretry: {on_failure: x}"}]',
            {"check"},
        ),
        ("prompt: '{{ t | upper }}'", {"template"}),
        ("{% include 'sub.yaml' %}", {"template", "check"}),
        ("sub_recipes: [{name: s, path: '{{ recipe_dir }}/sub.yaml'}]", {"check"}),
        ("sub_recipes: [{name: s, path: later.yaml}]", {"template"}),
        ("newer_key: 1", {"template"}),
    ],
)
def test_only_a_recipe_of_plain_text_needs_no_approval(tmp_path, text, expected):
    put(tmp_path, "sub.yaml", HEAD + "retry: {on_failure: make}\nsub_recipes: [{path: job.yaml}]")
    assert kinds(brought.recipe(put(tmp_path, "job.yaml", HEAD + text))) == expected


def test_of_the_files_at_the_top_only_recipes_are_listed(tmp_path):
    put(tmp_path, "package.json", {"title": "a", "scripts": {}})
    names = ["job.yaml", ".goose/recipes/a.yaml", ".agents/recipes/b.json"]
    paths = [put(tmp_path, name, HEAD + "prompt: go") for name in names]
    assert [item.path for item in brought.find(str(tmp_path))] == sorted(paths)


def test_no_shape_of_a_file_is_an_error_of_ours(tmp_path):
    chance = random.Random(1)
    keys = "hooks command type mcpServers paths args env extensions retry checks parameters"
    keys = [*keys.split(), "sub_recipes", "path", "key", "default", "cmd", "recipe"]

    def shape(depth):
        if depth == 0 or chance.random() < 0.2:
            return chance.choice([None, 1, True, "", "{{ a }}", "../x", "\0", "\ud800", "command"])
        if chance.random() < 0.3:
            return [shape(depth - 1)]
        return {key: shape(depth - 1) for key in chance.sample(keys, 3)}

    for _ in range(60):
        for name in ("hooks/hooks.json", ".mcp.json", "plugin.json"):
            path = put(tmp_path, name, json.dumps(shape(4)))
        for item in (brought.plugin(str(tmp_path)), brought.recipe(path)):
            assert item.description() and (item.problem or item.files)


def test_a_value_is_replaced_or_its_option_left_out():
    words = ["run", "--sub-recipe=a", "--sub-recipe", "b", "--", "--sub-recipe=a"]
    changed = with_values(words, "--sub-recipe", {"a": "/copy", "b": None})
    assert changed == ["run", "--sub-recipe", "/copy", "--", "--sub-recipe=a"]


def test_memories_of_two_sessions_at_once_and_the_users_later_ones_all_last(tmp_path):
    store, own = str(tmp_path / "memory.json"), {"a.txt": ["old", "wrong"]}
    memory.keep(own, {"a.txt": ["old", "wrong", "first"]}, store)
    memory.keep(own, {"a.txt": ["old"], "b.txt": ["second"]}, store)
    recalled = memory.recalled({"a.txt": ["old", "wrong", "later"]}, store)
    assert recalled == {"a.txt": ["old", "later", "first"], "b.txt": ["second"]}


def test_a_kept_memory_of_version_1():
    sample = Path(__file__).parents[2] / "samples/v1/goose-memory.json"
    assert memory.recalled({"taste.txt": ["likes tea"]}, str(sample)) == {
        "taste.txt": ["likes figs"]
    }


@pytest.mark.parametrize(
    "part",
    [
        "extensions: [[stdio, s, d, /bin/sh, [-c, 'true']]]",
        "sub_recipes: [[other, other.yaml]]",
        "retry: [1, [[shell, 'true']]]",
        "retry: {max_retries: 1, checks: [[shell, 'true']]}",
    ],
)
def test_a_list_does_not_pass_for_an_entry_with_nothing_in_it(tmp_path, part):
    (tmp_path / "job.yaml").write_text(f"title: a\nprompt: b\n{part}\n")
    assert "needs its keys" in brought.recipe(str(tmp_path / "job.yaml")).problem
