"""Reference servers that the real Goose does not lose on a busy machine.

Goose waits 10 s for an answer to `server/discover`, then sends `initialize`. Python's SDK reads
both, and refuses the second. So a server that has started slowly is kept from seeing the first. In
a pen, the broker sees to that.
"""

from support.patched import patched
from support.registry import SERVERS
from support.sandbox import need

_START = """
import os, threading, time
began = time.monotonic()
from {module} import main
if time.monotonic() - began > {seconds}:
    given, (source, sink) = open(os.dup(0), "rb"), os.pipe()
    os.dup2(source, 0)
    def copy():
        for line in given:
            if b'"server/discover"' not in line:
                os.write(sink, line)
        os.close(sink)
    threading.Thread(target=copy, daemon=True).start()
main()
"""


def patient(box, name, seconds=3):
    """The command for `mcp-server-NAME`. It counts as slow after `seconds`."""
    need((SERVERS / f"python/bin/mcp-server-{name}").exists(), "the reference servers")
    source = _START.format(module=f"mcp_server_{name}", seconds=seconds)
    return [f"{SERVERS}/python/bin/python", str(box.file(box.home / f"code/run_{name}.py", source))]


_BEFORE_NODE = """
const emit = process.stdin.emit.bind(process.stdin)
const probe = /^.*"server.discover".*\\n/m
const spared = (data) => Buffer.from(data.toString("latin1").replace(probe, ""), "latin1")
process.stdin.emit = (event, data) =>
    emit(event, event === "data" && process.uptime() > 7 ? spared(data) : data)
"""


def with_patient_gates():
    """A goosepen whose gates fail a `connect` however late they hear that nobody is there to ask.

    Otherwise they accept it after half a second, and then reset it.
    """
    return patched({"helpers.gate.shell.direct": "_QUICK_ANSWER_SECONDS = 60"}).goosepen


def patient_node(box):
    """Options for Node. Its SDK answers the first late, and Goose then gives the server up."""
    return ["--require", str(box.file(box.home / "code/patient.js", _BEFORE_NODE))]
