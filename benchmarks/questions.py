"""From a pen's connection, until the question about it is on the terminal."""

import os
import select
import socket
import subprocess
import time

from benchmarks import report, timing

ROUNDS = 15
CONNECTS = """
import socket, sys, time
time.sleep(0.3)
print("at", time.monotonic(), "now", flush=True)
socket.create_connection(("127.0.0.1", sys.argv[1]))
time.sleep(5)"""


def _once(scene, project, port):
    master, slave = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    command = ["setsid", "--ctty", "goosepen", "run", "--ask", "python3", "-c", CONNECTS, str(port)]
    with subprocess.Popen(command, cwd=project, env=scene.env, **streams) as session:
        shown = b""
        while b"asks to reach" not in shown and select.select([master], [], [], 20)[0]:
            shown += os.read(master, 4096)
        taken = time.monotonic() - float(shown.split(b"at ")[1].split()[0])
        session.terminate()
    os.close(master)
    os.close(slave)
    return taken


def _bare_python(scene):
    started = time.monotonic()
    subprocess.run(["python3", "-c", ""], env=scene.env, check=True)
    return time.monotonic() - started


def measure(scene):
    project = scene.project("questions")
    times = {"starting a bare Python": [], "a session's first question": []}
    bare, asked = times.values()
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(ROUNDS):
            bare.append(_bare_python(scene))
            asked.append(_once(scene, project, server.getsockname()[1]))
    rows = [
        [label, report.median(taken), report.middle_half(taken), f"{timing.ratio(taken, bare):.1f}"]
        for label, taken in times.items()
    ]
    yield report.table(["", "median", "middle half", "times a bare Python"], rows)
    yield report.rounds(times)
