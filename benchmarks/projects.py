"""A new sandbox that runs `/bin/true`, in repositories of 100,000 files."""

import os

from benchmarks import report, startup, timing


def _fill(folders, files_in_each):
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(files_in_each):
            os.mknod(f"{folder}/file{number}")


def _tree(top, count):
    """`count` folders with ten below each, as far as they go."""
    return (top.joinpath(*str(number)) for number in range(count))


def few_folders(project):
    _fill((project / f"data{number}" for number in range(100)), 1000)


def typical(project):
    """5,000 source files, 70,000 of 1,000 npm packages and 25,000 of 100 Python packages."""
    _fill(_tree(project / "src", 500), 10)
    for number in range(1000):
        scope = f"@scope{number % 30}/" if number % 4 == 0 else ""
        _fill(_tree(project / f"node_modules/{scope}package{number}", 7), 10)
    for number in range(100):
        _fill(_tree(project / f".venv/lib/python3/site-packages/package{number}", 25), 10)
    (project / ".venv/pyvenv.cfg").write_text("home = /usr/bin\n")
    (project / ".gitignore").write_text("node_modules/\n.venv/\n")


def many_folders(project):
    _fill(_tree(project / "src", 10_000), 10)


SHAPES = {
    "empty": None,
    "100 folders": few_folders,
    "typical": typical,
    "10,000 source folders": many_folders,
}


def measure(scene):
    cases = {}
    for shape, fill in SHAPES.items():
        commands, notes = startup.cases(scene, scene.project(shape, fill))
        cases |= {(label, shape): case for label, case in commands.items()}
    os.sync()  # or the new files are written out during the runs
    times = timing.interleave(scene, cases, rounds=12, seconds=35)

    def cell(label, shape):
        taken = times[label, shape]
        return f"{report.median(taken)} ({timing.ratio(taken, times[startup.PYTHON, shape]):.1f})"

    rows = [[label, *(cell(label, shape) for shape in SHAPES)] for label in commands]
    yield report.table(["", *SHAPES], rows)
    yield " ".join([report.rounds(times), "In brackets, times Python.", *notes])
    yield f"Typical: {typical.__doc__}"
