"""A new sandbox, in home folders of 200,000 files that are searched for secrets."""

import time

from benchmarks import report, timing
from benchmarks.scene import BIN, Scene

SMALL = "no other projects"
# Repositories, and in each the folders of source and of packages. Each folder has ten files.
HOMES = {
    SMALL: (0, 0, 0),
    "40 repositories, four fifths packages": (40, 100, 400),
    "40 repositories, all source": (40, 500, 0),
}


def fill(scene, repositories, sources, packages):
    """Every second repository has a `.env` file, and each has twenty entries at its top."""
    for number in range(repositories):
        top = scene.project(f"other-{number}")
        folders = [top / f"part-{n % 10}" / f"module-{n}" for n in range(sources)]
        folders += [top / "node_modules" / f"package-{n}" for n in range(packages)]
        for folder in (top, *folders):
            folder.mkdir(parents=True, exist_ok=True)
            for n in range(10):
                (folder / f"file-{n}.js").touch()
        if number % 2:
            (top / ".env").write_text("API_KEY=made-up\n")


def measure(scene):
    cases = {}
    for number, (label, sizes) in enumerate(HOMES.items()):
        own = Scene(scene.root / f"homes-{number}")
        fill(own, *sizes)
        command = ["env", f"HOME={own.home}", BIN / "goosepen", "run", "/bin/true"]
        cases[label] = (command, own.project("empty"))
    time.sleep(2)  # a fresher folder is not put in the index
    first = {label: timing.once(scene, *case) for label, case in cases.items()}
    times = timing.interleave(scene, cases, rounds=30, seconds=25)
    rows = [
        [
            label,
            report.median([first[label]]),
            report.median(t),
            f"{timing.ratio(t, times[SMALL]):.2f}",
        ]
        for label, t in times.items()
    ]
    yield report.table(["", "first start", "median", "times the first row"], rows)
    yield report.rounds(times)
