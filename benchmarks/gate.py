"""Connections to a server on the loopback: direct, through the gate, and through srt's proxy."""

import contextlib
import itertools
import json
import random
import shutil
import statistics
import subprocess
import sys
import time

from benchmarks import memory, report, sandboxes, timing, traffic

DIRECT, GATE = "direct", "goosepen, CONNECT"
GATE_PROCESS = "goosepen-gate"
ROUNDS, SECONDS = 15, 15  # for each of the two timed jobs, whichever ends first
CONNECTIONS, MEBIBYTES, HELD = 50, 256, 1000


def measure(scene):
    # Each program has a project of its own: a pen would move srt's placeholder files aside.
    projects = (scene.project(f"gate{number}", _fill) for number in itertools.count())
    with contextlib.ExitStack() as stack:

        def start(words, *arguments):
            """Each of these programs ends when its input does."""
            command = [*words, sys.executable, "traffic.py", *arguments]
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen(command, cwd=next(projects), env=scene.env, **streams)
            return stack.enter_context(process)

        port = start([], "serve").stdout.readline().strip()
        routes, notes = _routes(scene, f"{traffic.LOOPBACK}:{port}")
        clients = {label: start(words, route, port) for label, (words, route) in routes.items()}
        yield _connecting(_interleave(clients, "connect", CONNECTIONS))
        yield _downloading(_interleave(clients, "download", MEBIBYTES))
        yield _holding(start(*routes[GATE], port))
    method = (
        f"Medians of interleaved rounds, each of {CONNECTIONS} connections or {MEBIBYTES} MiB. A "
        "connection is timed until the server has answered a TLS ClientHello with one byte."
    )
    yield " ".join([method, *notes])


def _fill(project):
    shutil.copy(traffic.__file__, project)


def _routes(scene, server):
    """For each label, the words to put before the client, and how the client connects."""
    pen = [sandboxes.GOOSEPEN, "run", "--allow-host", server, "--"]
    ranged = [*pen[:-2], f"{server}-{int(server.rpartition(':')[2]) + 1}", "--"]
    routes = {
        DIRECT: ([], "plain"),
        GATE: (pen, "proxy"),
        "goosepen, no proxy, one port granted": (pen, "plain"),
        # The path of every granted name and address too: the supervisor takes it to the gate.
        "goosepen, no proxy, a range granted": (ranged, "plain"),
    }
    try:
        ((label, words),) = sandboxes.srt(scene, None).items()
    except sandboxes.Missing as missing:
        return routes, [f"Not measured: srt needs {missing}."]
    network = {"allowedDomains": [server], "deniedDomains": []}
    settings = scene.file(
        "srt-gate.json", json.dumps(sandboxes.SRT_SETTINGS | {"network": network})
    )
    return routes | {f"{label}, CONNECT": ([*words[:-1], "-s", settings, "--"], "proxy")}, []


def _ask(client, job, count):
    print(job, count, file=client.stdin, flush=True)
    if not (answer := client.stdout.readline()):
        raise SystemExit(f"{client.args[0]} ended during `{job}`")
    return float(answer)


def _interleave(clients, job, count):
    """Each client's figures, one a round. A first round is left out."""
    figures = {label: [] for label in clients}
    order, shuffle = list(clients), random.Random(0).shuffle
    deadline = time.monotonic() + SECONDS
    for done in range(ROUNDS + 1):
        if done > timing.FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        shuffle(order)
        for label in order:
            figures[label].append(_ask(clients[label], job, count))
    return {label: each[1:] for label, each in figures.items()}


def _connecting(times):
    def row(label, taken):
        added = statistics.median(a - b for a, b in zip(taken, times[DIRECT], strict=True))
        figures = [f"{seconds * 1000:.2f} ms" for seconds in (statistics.median(taken), added)]
        return [label, *figures, f"{timing.ratio(taken, times[DIRECT]):.1f}"]

    rows = [row(label, taken) for label, taken in times.items()]
    return report.table(["one connection", "median", "added", "times direct"], rows)


def _downloading(rates):
    rows = [
        [label, f"{statistics.median(r) / 1e6:,.0f}", f"{timing.ratio(r, rates[DIRECT]):.2f}"]
        for label, r in rates.items()
    ]
    return report.table(["one download", "MB/s", "share of direct"], rows)


def _holding(client):
    sizes = {}
    for more in (0, HELD):
        held = int(_ask(client, "hold", more))
        (gate,) = (
            status for status in memory.family_of(client.pid) if status["Name"] == GATE_PROCESS
        )
        sizes[held] = memory.mebibytes(gate["VmRSS"])
    rows = [[f"{held:,}", f"{size:.1f}", f"{size / sizes[0]:.1f}"] for held, size in sizes.items()]
    return report.table(["open connections", "the gate's MiB resident", "times idle"], rows)
