"""Published bugs found, noise, time and memory, beside Bandit and Semgrep."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import report
from benchmarks.audit_cases import BUGS, BUNDLE, QUIET
from benchmarks.scene import BIN, TOOLS

PEERS = TOOLS / "scanners"
RULES = os.environ.get("GOOSEPEN_SEMGREP_RULES")  # a file or folder; Semgrep ships with none
_NEAR = 40  # columns, in a minified line
_COPIES = (1, 2, 4, 8)
_ANALYSE = """
import pathlib, resource, sys, time
from goosepen.tools.audit import code
paths = (path for path in pathlib.Path(sys.argv[1]).rglob("*") if path.is_file())
analysis = code.analyse({str(path): path.read_bytes() for path in paths}, time.monotonic() + 600)
assert not analysis.not_examined, analysis.not_examined
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


class Hit(NamedTuple):
    """A finding of medium or high severity."""

    path: str
    lines: range
    column: int
    cwe: int


class Scan(NamedTuple):
    hits: list[Hit]
    seconds: float


def unpacked(package):
    """The package's files. Nothing in it is installed or run."""
    folder = TOOLS / "audited" / f"{package.name.replace('/', '+')}-{package.version}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            if package.registry == "pypi":
                fetch = [
                    sys.executable,
                    "-m",
                    "pip",
                    "download",
                    "--no-deps",
                    "--only-binary=:all:",
                ]
                fetch += ["--ignore-requires-python", f"{package.name}=={package.version}"]
            else:
                fetch = ["npm", "pack", "--ignore-scripts", f"{package.name}@{package.version}"]
            subprocess.run(fetch, cwd=work, check=True, capture_output=True)
            [archive], files = Path(work).iterdir(), Path(work, "files")
            if package.registry == "pypi":
                shutil.unpack_archive(archive, files, "zip")
            else:
                files.mkdir()
                untar = ["tar", "xzf", archive, "--strip-components=1", "--no-same-owner"]
                subprocess.run(untar, cwd=files, check=True)
            files.rename(folder)
    return folder


def _timed(scene, command, folder, read):
    env = scene.env | {"PATH": f"{PEERS}/bin:{scene.env['PATH']}"}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    taken = time.perf_counter() - start
    try:
        return Scan(list(read(json.loads(done.stdout))), taken)
    except ValueError:
        raise SystemExit(f"{command[0]} failed in {folder}:\n{done.stderr}") from None


def _analysis(folder):
    """CPU seconds and MiB. A pen's use of both is not counted to its parent, so this has none."""
    output = subprocess.check_output([sys.executable, "-c", _ANALYSE, folder], text=True)
    seconds, kibibytes = output.split()
    return float(seconds), int(kibibytes) >> 10


def goosepen(scene, folder):
    def read(document):
        for one in document["targets"][0]["findings"]:
            if one["severity"] in ("high", "medium"):
                line = one["line"] or 0
                yield Hit(one["path"], range(line, line + 1), one["column"] or 0, one["cwe"])

    return _timed(
        scene, [BIN / "goosepen", "audit", "--json", folder], scene.project("audit"), read
    )


def bandit(scene, folder):
    def read(document):
        for one in document["results"]:
            if one["issue_severity"] != "LOW":
                lines = range(min(one["line_range"]), max(one["line_range"]) + 1)
                path = os.path.normpath(one["filename"])
                yield Hit(path, lines, one["col_offset"], one["issue_cwe"].get("id"))

    return _timed(scene, [PEERS / "bin/bandit", "-qr", "-f", "json", "."], folder, read)


def semgrep(scene, folder):
    def read(document):
        for one in document["results"]:
            if one["extra"]["severity"] not in ("INFO", "LOW"):
                named = str(one["extra"]["metadata"].get("cwe", "")).partition("CWE-")[2]
                cwe = int(named.partition(":")[0]) if ":" in named else 0
                lines = range(one["start"]["line"], one["end"]["line"] + 1)
                yield Hit(one["path"], lines, one["start"]["col"], cwe)

    (folder / ".semgrepignore").touch()  # or it leaves out dist/
    offline = ["--metrics=off", "--disable-version-check", "--no-git-ignore"]
    command = [PEERS / "bin/semgrep", "scan", "--json", "-q", *offline, "--max-target-bytes=0"]
    return _timed(scene, [*command, "--config", os.path.abspath(RULES), "."], folder, read)


def _scanners():
    found, notes = {"goosepen": goosepen}, []
    for name, scan in ("Bandit", bandit), ("Semgrep", semgrep):
        if scan is semgrep and not RULES:
            notes.append("Semgrep was not measured: name its rules in $GOOSEPEN_SEMGREP_RULES.")
        elif _install(name.lower()):
            found[name] = scan
        else:
            notes.append(f"{name} was not measured: it could not be installed.")
    return found, notes


def _install(name):
    if not (PEERS / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS])
        subprocess.run([PEERS / "bin/python", "-m", "pip", "install", "-q", name])
    return (PEERS / "bin" / name).exists()


def _at(scan, place):
    path, line, *column = place.split(":")
    near = [hit for hit in scan.hits if hit.path == path and int(line) in hit.lines]
    return [hit for hit in near if not column or abs(hit.column - int(column[0])) < _NEAR]


def _verdict(scan, bug):
    """Cleared: no finding of the kind that flagged it is left at the call."""
    if not (kinds := {hit.cwe for hit in _at(scan(bug.affected), bug.faulty)}):
        return "missed"
    fixed = scan(bug.affected._replace(version=bug.fixed_in))
    left = {hit.cwe for hit in _at(fixed, bug.mended)} if bug.mended else set()
    return "flagged" if left & kinds else "flagged, cleared"


def _growth(scene):
    package = max((one for one in QUIET if one.registry == "pypi"), key=QUIET.get)
    rows = []
    for copies in _COPIES:
        folder = scene.root / f"copies-{copies}"
        for number in range(4 * copies):
            shutil.copytree(unpacked(package), folder / f"copy{number}")
        lines, cpu = 4 * copies * QUIET[package], _analysis(folder)[0]
        rows.append([f"{lines:,}", f"{cpu:.1f} s", f"{cpu / lines * 1e6:.0f} ms"])
    return report.table(
        [f"lines, in copies of {package.name}", "CPU to analyse", "for 1,000 lines"], rows
    )


def measure(scene):
    scanners, notes = _scanners()
    scans = {
        name: cache(lambda package, scan=scan: scan(scene, unpacked(package)))
        for name, scan in scanners.items()
    }
    goosepen(scene, unpacked(next(iter(QUIET))))  # warms the caches
    verdicts = {name: [_verdict(scan, bug) for bug in BUGS] for name, scan in scans.items()}
    rows = [
        [f"{bug.advisory}, {bug.affected.name}", *(verdicts[name][number] for name in scans)]
        for number, bug in enumerate(BUGS)
    ]
    yield report.table(["at the faulty call, as medium or high", *scans], rows)

    def column(name):
        scan = scans[name]
        read = [one for one in QUIET if name != "Bandit" or one.registry == "pypi"]
        noise = sum(len(scan(one).hits) for one in read) / sum(map(QUIET.get, read)) * 1000
        return [
            str(sum("flagged" in one for one in verdicts[name])),
            str(sum("cleared" in one for one in verdicts[name])),
            f"{noise:.2f}",
            f"{statistics.median(scan(one).seconds for one in read):.2f} s",
            "-" if name == "Bandit" else f"{scan(BUNDLE).seconds:.1f} s",
        ]

    labels = [
        f"bugs flagged, of {len(BUGS)}",
        "of those, cleared in the fixed version",
        "medium or high findings in 1,000 lines of well-kept servers",
        "median time for one of them",
        "time for the 7 MB bundle",
    ]
    yield report.table(["", *scans], zip(labels, *map(column, scans), strict=True))
    yield " ".join(["One run each. Bandit reads only Python.", *notes])
    cpu, memory = _analysis(unpacked(BUNDLE))
    yield f"The analysis of that bundle's code takes {cpu:.1f} s of CPU and {memory:,} MiB."
    yield _growth(scene)
