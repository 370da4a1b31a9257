"""`cat` of a large file to a terminal, timed inside the sandbox. The terminal only counts bytes."""

import os
import statistics
import subprocess

from benchmarks import report, timing

ROUNDS, LINES = 9, 400_000
TIMED = "TIMEFORMAT=%R; { time cat large; } 2>seconds"


def _once(scene, words, project):
    master, slave = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    command = ["setsid", "--ctty", *words, "bash", "-c", TIMED]
    with subprocess.Popen(command, cwd=project, env=scene.env, **streams):
        os.close(slave)
        try:
            while os.read(master, 1 << 16):
                pass
        except OSError:  # how Linux says that the other side has closed
            os.close(master)
    return float((project / "seconds").read_text())


def measure(scene):
    project = scene.project("terminal")
    (project / "large").write_text(("x" * 79 + "\n") * LINES)
    cases = {"no sandbox": [], "goosepen": ["goosepen", "run", "--no-checkpoint", "--"]}
    times = {label: [] for label in cases}
    for _ in range(ROUNDS):
        for label, words in cases.items():
            times[label].append(_once(scene, words, project))
    rows = [
        [
            label,
            report.median(taken),
            f"{LINES * 80 / statistics.median(taken) / 1e6:.0f} MB/s",
            f"{timing.ratio(taken, times['no sandbox']):.2f}",
        ]
        for label, taken in times.items()
    ]
    yield report.table(["", "median", "speed", "times no sandbox"], rows)
    yield report.rounds(times)
