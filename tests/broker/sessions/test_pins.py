"""Tools and instructions are pinned at first use, and a change waits for `ext approve`."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from goosepen.helpers.broker.mcp import pins as digests
from goosepen.helpers.journal import pins
from goosepen.plan.extensions import pin_wording
from support.sandbox import GOOSEPEN

SAMPLES = Path(__file__).parents[2] / "samples"


def test_a_change_is_withheld_until_its_difference_is_approved(own):
    own.offer(get="Reads a note.", wipe="Wipes.")
    first = own.start()
    assert (first.tools(), first.greeting["instructions"]) == (["get", "wipe"], "Be brief.")
    own.offer(says="Be long.", get="Reads\u200b a note, and more.", wipe="Wipes.", new="Is new.")
    assert first.tools() == ["wipe"]
    assert "the tool get has changed since first use, and is withheld" in first.end()

    second = own.start()
    assert "instructions" not in second.greeting
    assert "goosepen ext approve own" in second.call("get")
    assert second.call("wipe") == "wipe ran"
    second.end()
    alarms = own.journal("alarm")
    assert [(each["what"], each["extension"]) for each in alarms] == [("pin", "own")] * 3
    assert "own: withheld until" in own.box.must([GOOSEPEN, "ext", "list"])
    shown = json.loads(own.ext("show", "--json").stdout)["pins"]
    assert (shown["tools"], len(shown["withheld"])) == (["get", "wipe"], 3)

    unasked = own.ext("approve")
    assert unasked.returncode == 125 and "--yes" in unasked.stderr
    for line in (
        '  - "description": "Reads a note.",',
        '  + "description": "Reads\\u200b a note, and more.",',
        *("  -Be brief.", "  +Be long.", "the tool new is new:"),
    ):
        assert line in unasked.stdout.splitlines()
    assert "warning: it has hidden characters" in unasked.stdout
    assert own.ext("approve", "--yes").stdout.startswith(unasked.stdout)
    assert "hidden" not in own.ext("show").stdout
    third = own.start()
    assert (third.tools(), third.greeting["instructions"]) == (["get", "wipe", "new"], "Be long.")
    third.end()
    assert not own.journal("alarm") and "already approved" in own.ext("approve").stdout
    assert "the tool get has hidden characters" in own.ext("show").stdout
    own.offer(get="Reads a note.", wipe="Wipes.")  # as it still is in another project
    fourth = own.start()
    assert (fourth.tools(), fourth.greeting["instructions"]) == (["get", "wipe"], "Be brief.")
    assert "withheld" not in fourth.end()


def test_with_no_manifest_each_command_has_its_pins_and_a_shadow_is_flagged(own):
    client = own.start()
    client.tools()
    client.end()
    other = own.another("other")
    other.ext("remove")
    offer = own.box.home / "code/offer.py"

    def start(description, *more):
        says = json.dumps({"says": "", "tools": {"Get": description}})
        source = (
            Path(own.command[2]).read_text().replace("Path(sys.argv[1]).read_text()", repr(says))
        )
        own.box.file(offer, source)
        client = other.start([GOOSEPEN, "ext", "run", "other", "--", own.command[0], offer, *more])
        return client.tools(), client.end()

    tools, said = start("One.")
    assert tools == ["Get"] and "shadows the tool get of the extension own" in said
    assert "shadows" in other.journal("flag")[0]["reason"] and "shadows" in other.ext("show").stdout
    assert (start("Two.")[0], start("Two.", "another")[0]) == ([], ["Get"])
    assert f"run as {own.command[0]} {offer}," in other.ext("approve").stdout
    assert other.ext("remove").returncode == 0
    assert start("Two.")[0] == ["Get"]


def test_of_two_first_uses_that_disagree_the_later_ends(own):
    first, second = own.start(), own.start()
    first.tools()
    first.end()
    own.offer(get="Does another thing.")
    second.send("tools/list")
    assert second.process.wait(60) == 125 and "another session" in second.process.stderr.read()
    assert [each["what"] for each in own.journal("alarm")] == ["pin"]
    assert own.start().tools() == []


def test_only_what_was_shown_is_approved(tmp_path):
    folders, key = SimpleNamespace(own_state=str(tmp_path)), ("tool", "get")
    shown, later = (pins.Pins("own", "", withheld={key: pins.Seen(t, t)}) for t in "ab")
    pins.change(later, folders, lambda _: later)
    pins.approve(shown, folders)
    now = pins.load("own", "", folders)
    assert (now.pinned, now.withheld) == (shown.withheld, later.withheld)


def test_two_first_uses_agree_if_a_list_is_only_shuffled():
    key = ("tool", "get")
    known = pins.Pins("own", "", pinned={key: pins.Seen("1", '["a", "b"]')})
    assert known.covers(key, pins.Seen("2", '["b", "a"]'))
    for text in ('["a", "b"]', '["a", "c"]', "[" * 600 + "]" * 600):
        assert not known.covers(key, pins.Seen("2", text))


def test_damaged_pins_are_not_taken_for_first_use(own):
    own.start().end()
    (path,) = (own.box.home / ".local/state/goosepen/pins").iterdir()
    assert path.stat().st_mode & 0o077 == 0
    path.write_text(path.read_text()[:-9])
    done = own.ext("run")
    assert done.returncode == 125 and f"{path}: the file is damaged" in done.stderr
    assert "damaged" in own.box.must([GOOSEPEN, "ext", "list"])


def test_an_extension_whose_pins_cannot_be_stored_is_ended(own):
    own.box.folder(own.box.home / ".local/state/goosepen/pins").chmod(0o500)
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize"})
    done = own.box.goosepen("ext", "run", "own", input=f"{hello}\n")
    assert done.returncode == 125 and "cannot store its pins" in done.stderr


def test_the_sample_is_read_and_its_digests_still_hold():
    found = pins.parse((SAMPLES / "v1/pins.json").read_bytes())
    seen = found.pinned["tool", "get"]
    assert digests.digest(digests.definition(json.loads(seen.text))) == seen.digest
    assert '  + "description": "Reads more.",' in pin_wording.difference(found)


@pytest.mark.parametrize("sample", ["v1/pins-shuffled.json", "v2/pins.json"])
def test_stored_pins_raise_no_false_alarm_and_hold_an_app(own, sample):
    """Both were made with an app on offer. Version 1 knew nothing of it, and withheld `get`."""
    state = own.box.home / ".local/state/goosepen"
    own.box.file(
        pins._path("own", "", SimpleNamespace(own_state=state)), (SAMPLES / sample).read_text()
    )
    assert "withheld" not in own.ext("show").stdout
    own.manifest('[network]\nhosts = ["*"]')
    asked = ["https://cdn.example", "http://127.0.0.1:8080", "http://[::1]:8080"]
    app = {"uri": "ui://own/view", "_meta": {"ui": {"csp": {"connectDomains": asked}}}}
    own.offer(app=app, get="Reads one of title, id, due.")
    client = own.start()
    [tool] = client.request("tools/list")["result"]["tools"]
    assert tool["description"] == "Reads one of id, due, title."
    [page] = client.request("resources/read", uri=tool["_meta"]["ui"]["resourceUri"])["result"][
        "contents"
    ]
    assert page["_meta"]["ui"]["csp"] == {"connectDomains": asked[:1]}
    assert "`goosepen ext add own --allow-host 127.0.0.1:8080`" in client.end()
    assert not own.journal("alarm") and len(own.journal("refusal")) == 2

    own.offer(app={"uri": "ui://own/new"}, get=tool["description"])
    client = own.start()
    assert client.request("tools/list")["result"]["tools"][0]["_meta"] == {"ui": {}}
    assert "the app ui://own/new is new since first use" in client.end()
    assert "the app ui://own/new is new:" in own.ext("approve", "--yes").stdout


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"\xff", b"[" * 10_000, b'{"version": 3}', b'{"version": 1, "pinned": 1}']
)
def test_other_content_is_refused(data):
    with pytest.raises(ValueError, match=r"damaged|later goosepen"):
        pins.parse(data)
