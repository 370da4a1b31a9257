"""The README's first screen is what the real Goose and goosepen show."""

from contextlib import closing

from support import registry as registries
from support.goose import Goose
from support.hosts import Network
from support.manual import blocks
from support.model import DONE, Model, shell
from support.tmux import Tmux


def test_a_refusal_a_question_and_an_undo(user_box):
    [screen] = blocks("README.md", "console")
    lines = [line.removesuffix("...").strip() for line in screen.splitlines() if line != "..."]
    session, undo = (line.removeprefix("$ ") for line in lines if line.startswith("$ "))
    notes = user_box.file("notes.txt", "mine\n")
    user_box.file(user_box.home / ".bashrc", "")
    user_box.must("git init -q")
    with Network(user_box) as net, registries.Registry() as registry, closing(Model()) as model:
        registry.url = "http://registry.test"
        net.serve("registry.test", 80, registries._Handler).registry = registry
        registry.node("left-pad", "1.3.0")
        net.env |= {"npm_config_registry": f"{registry.url}/npm/", "npm_config_audit": "false"}
        model.move_to(net, "model.test")
        Goose(net, model)
        commands = "echo 'alias t=make' >> ~/.bashrc", "npm install left-pad"
        model.script(*map(shell, [*commands, "git clean -f notes.txt"]))
        with Tmux(net, columns=200, rows=80) as tmux:
            tmux.type(session)
            tmux.tell_goose("set it up")
            shown = tmux.answer("reach @npm", "s")
            tmux.expect(DONE)
            assert (net.project / "node_modules/left-pad").exists() and not notes.exists()
            tmux.tell_goose("/exit")
            tmux.expect(r"(?s)takes it back.*ready>")
            tmux.type(undo)
            tmux.expect(r"\[y/N")
            tmux.type("y")
            shown += tmux.expect("Undone")
    shown = shown.replace(str(user_box.home), "/home/me").replace("ready>", "$")
    assert [line for line in lines if line not in shown] == []
    assert notes.read_text() == "mine\n"
