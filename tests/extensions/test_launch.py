"""Which program a client's entry means, and what it is given, as pure decisions."""

import pytest

from goosepen.base.errors import Refused
from goosepen.plan.extensions import Configured, code, drafting, launch, wrapped
from goosepen.plan.extensions.places import Places
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, gather

PYTHON = "/usr/bin/python3"
NOTHING = Manifest(Options(FLAGS))


def places_of(box, **env):
    return Places(gather(Options(FLAGS), box.env | env, str(box.project)))


def code_of(box, *command):
    places = places_of(box)
    return code.Code(launch.choose("x", Configured(tuple(map(str, command))), places), places).rules


def test_a_secret_goes_to_no_program_planted_on_the_path(user_box):
    planted = user_box.file(".venv/bin/python3", "", 0o755)
    places = places_of(user_box, PATH=f"{planted.parent}:/usr/bin")
    assert launch.choose("x", Configured(("python3",)), places).command == (str(planted),)
    for secret in ({"API_TOKEN": "value"}, ()), ({"PLAIN": "value"}, ("PLAIN",)):
        entry = Configured(("python3",), secret[0], None, secret[1])
        assert launch.choose("x", entry, places).command == (PYTHON,)


def test_another_command_gets_none_of_the_manifests_secrets(user_ext):
    user_ext.write('[secrets]\nKEY = { hosts = ["api.test"] }')
    entry = Configured(("/bin/true",), {"KEY": "value", "LEVEL": "1"})
    chosen = launch.choose("nosy", entry, places_of(user_ext.box))
    assert chosen.variables == {"LEVEL": "1"} and "does not get KEY" in chosen.notes[0]


def test_pointers_left_in_an_earlier_project_grant_nothing(user_box):
    box, top = user_box, user_box.home / "src/server"
    box.must(["git", "init", "-q", box.folder(top)])
    private = box.file(box.home / "private/key", "", 0o755)
    box.file(box.home / "private/lib/python3.0/x")
    box.file(top / ".venv/pyvenv.cfg", f"home = {box.home}/private/bin\n")
    box.link(top / ".venv/bin/python", PYTHON)
    for command in (
        [PYTHON, box.link(top / "linked.py", private)],
        [box.file(top / "run", f"#!{private}\n", 0o755)],
        [top / ".venv/bin/python"],
    ):
        assert not [path for path in code_of(box, *command) if "/private" in path]
    inner = box.file(top / "lib/real.py")
    assert str(inner) in code_of(box, PYTHON, box.link(top / "bin/own.py", inner))
    assert str(private) in code_of(box, box.link(box.home / ".local/bin/mine", private))


@pytest.mark.parametrize(
    "command, variables, said",
    [
        (("npx", "-y", "kit"), {"npm_config_registry": "http://localhost"}, "another registry"),
        (("uvx", "kit"), {"UV_INDEX_URL": "http://localhost"}, "another registry"),
        (("npx", "local"), {}, "npx would run"),
    ],
)
def test_a_package_that_would_come_from_elsewhere_is_refused(user_box, command, variables, said):
    user_box.file("node_modules/.bin/local")
    with pytest.raises(Refused, match=said):
        launch.choose("x", Configured(command, variables), places_of(user_box))
    assert launch.choose("x", Configured(("npx", "local@1.0.0")), places_of(user_box))


def test_a_first_manifest_keeps_what_the_client_gave(user_box):
    notes = user_box.folder(user_box.home / "notes")
    command = ("npx", "-y", "@modelcontextprotocol/server-filesystem", str(notes))
    entry = Configured(command, {"ACCOUNT": "", "LEVEL": "1"}, None, ("ACCOUNT",))
    drafted = drafting.of_command(entry, NOTHING, places_of(user_box))
    assert (drafted.revealed, drafted.options.env) == (("ACCOUNT",), ("LEVEL",))
    assert drafted.options.write == ("~/notes",)


def test_a_secret_that_was_not_looked_up_comes_from_the_environment(user_box):
    entry = Configured(("/bin/true",), {"ONE": "", "TWO": ""}, None, ("ONE", "TWO"))
    assert launch.choose("x", entry, places_of(user_box, ONE="1")).variables == {"ONE": "1"}


def test_an_entry_that_is_goosepen_itself_keeps_its_flags(user_box):
    other = user_box.folder(user_box.home / "other")
    words = (
        "/x/goosepen",
        "ext",
        "run",
        "--project",
        str(other),
        "n",
        "--hide=a",
        "--",
        "/bin/true",
    )
    sources = wrapped.sources_for(Configured(words), places_of(user_box).sources)
    assert sources.project == str(other) and sources.options[0].hide == ("a",)
    chosen = launch.choose("outer", Configured(words), Places(sources))
    assert (chosen.name, chosen.command) == ("n", ("/bin/true",))
    assert wrapped.read(("goosepen", "ext", "run")) is None
