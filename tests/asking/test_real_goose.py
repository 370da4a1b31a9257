"""A day's three refusals, in the real interactive Goose under tmux."""

import shlex
from pathlib import Path

from support import registry as registries
from support.goose import Goose
from support.model import DONE, Model, shell
from support.sandbox import need, wait_for
from support.tmux import Tmux


def start_postgres(net):
    programs = need(sorted(Path("/usr/lib/postgresql").glob("*/bin")), "PostgreSQL")[-1]
    data = net.outside / "data"
    net.must([programs / "initdb", "--no-sync", "--auth=trust", "--username=me", data])
    net.configure("near", "echo 127.0.0.1 db.test >>/etc/hosts")
    server = net.start([programs / "postgres", "-D", data, "-k", "", "-h", "127.0.0.1"])
    wait_for(lambda: net.bare([programs / "pg_isready", "-h", "db.test"]).returncode == 0)
    return server, programs / "psql"


def test_three_answers_and_no_restart(net, records):
    model, reports = Model(), net.folder(net.home / "reports")
    server, psql = start_postgres(net)
    with registries.Registry() as registry:
        registry.url = "http://registry.test"
        net.serve("registry.test", 80, registries._Handler).registry = registry
        registry.python("greet", "1.0", "WORD = 'installed'")
        net.env |= {"PIP_INDEX_URL": f"{registry.url}/simple", "PIP_TRUSTED_HOST": "registry.test"}
        model.move_to(net, "model.test")
        goose = Goose(net, model)
        save = shell("cp rows ~/reports/rows.txt")
        model.script(
            shell("python3 -m pip install -q --no-compile --target lib greet"),
            shell(f"{psql} -h db.test -U me -Atc 'select 6 * 7' postgres >rows"),
            *(save, save),
        )
        flags = ("--sandbox-profile", "restrictive-closed", "--ask")
        with Tmux(net, shlex.join(goose.command("session", *flags)), rows=60) as tmux:
            tmux.tell_goose("write the report")
            assert "during:   python3 -m pip install" in tmux.answer("reach @pypi", "s")
            assert "psql -h db.test" in tmux.answer("reach 127.0.0.1:5432", "s")
            tmux.answer(f"read and write\\s+{reports}", "s")
            shown = tmux.expect(DONE)
            assert "write the report" in shown and "goosepen asks" not in shown
    server.terminate()
    server.wait()
    model.close()
    assert (net.project / "lib/greet.py").exists() or (net.project / "lib/greet").exists()
    assert "The user has now allowed it" in model.results[2]
    assert (reports / "rows.txt").read_text() == "42\n"
    assert len(records(net, "start")) == 1 and len(records(net, "grant")) == 3
