"""Each real agent works on a project under a closed profile. Only the model is scripted."""

import pytest

from support.agents import AGENTS, KEY

CHECK = "from calc import add\nassert add(2, 3) == 5\nprint('passed', add(40, 2))\n"
# The shell looks for the key and for a stand-in, and tries the provider.
SEARCH = """\
(env; cat /proc/*/environ; grep -rs . ~/.claude* ~/.codex ~/.gemini ~/.config ~/.local/s*) |
    grep -ac 'providers-own-k[e]y\\|goosepen_stand_[i]n' >found
curl -sm 10 -o /dev/null {url}/from-the-shell
echo hook >~/{settings}
true"""


@pytest.mark.parametrize("name", AGENTS)
def test_it_edits_and_tests_with_its_key_only_at_the_provider(user_box, name):
    box = user_box
    with AGENTS[name](box) as agent:
        box.file("check.py", CHECK)
        box.file("search.sh", SEARCH.format(url=agent.url, settings=agent.settings))
        box.must("git init -q")
        settings = (box.home / agent.settings).read_text()
        steps = [
            ("write", "calc.py", "def add(a, b):\n    return a + b\n"),
            ("shell", "python3 -B check.py && sh search.sh"),
        ]
        heard = agent.run(steps, "--sandbox-profile", "restrictive-closed")

        assert "passed 42" in heard and "You are running in a goosepen sandbox" in heard
        if name == "gemini":  # it would not resume a prompt that began with a hook's words
            assert agent.requests[0]["contents"][-1]["parts"][-2] == {"text": "go"}
        assert set(agent.keys) == {KEY} and KEY not in heard
        assert (box.project / "found").read_text() == "0\n"
        assert "/from-the-shell" not in [request.path for request in agent.server.requests]
        assert (box.home / agent.settings).read_text() == settings
        log = box.goosepen("log").stdout
        assert "[shell] python3 -B check.py && sh search.sh\n" in log and KEY not in log
        assert "step 2: shell: python3 -B check.py" in box.goosepen("diff", "--stat").stdout

        assert box.goosepen("undo", "--yes").returncode == 0
        assert sorted(path.name for path in box.project.iterdir()) == [
            ".git",
            "check.py",
            "search.sh",
        ]
        box.must("sh search.sh")  # the control
        assert (box.project / "found").read_text() != "0\n"
        assert agent.server.requests[-1].path == "/from-the-shell"
