"""Runs the benchmarks by name. Start it with `benchmarks/run`, which installs what they need."""

import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

from benchmarks.scene import TOOLS, Scene

NAMES = """startup projects homes build terminal caches checkpoints memory gate questions
    session agents broker flows audit incident export containers servers"""
BENCHMARKS = {name: importlib.import_module(f"benchmarks.{name}") for name in NAMES.split()}


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {len(os.sched_getaffinity(0))} cores; "
        f"Linux {platform.release()}; Python {platform.python_version()}; "
        f"as {'an unprivileged user' if os.geteuid() else 'root'}; "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )


def main():
    parser = argparse.ArgumentParser(
        "benchmarks/run",
        epilog="\n".join(f"{name:10} {module.__doc__}" for name, module in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="all of them if none is named")
    names = parser.parse_args().names or BENCHMARKS
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"unknown benchmark {unknown[0]!r}; the names are {', '.join(BENCHMARKS)}")

    print(machine())
    with tempfile.TemporaryDirectory(prefix="scene-", dir=TOOLS) as root:
        scene = Scene(Path(root))
        for name in names:
            print(f"\n## {name}\n\n{BENCHMARKS[name].__doc__}", flush=True)
            for block in BENCHMARKS[name].measure(scene):
                print(f"\n{block}", flush=True)


main()
