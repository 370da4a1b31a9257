"""Published bugs found, noise, time and memory, beside Bandit and Semgrep."""

import hashlib
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from benchmarks import audit_cases as cases
from benchmarks import report
from benchmarks.scene import BIN, TOOLS

PEERS = TOOLS / "scanners"
KEPT = TOOLS / "scanned"  # the peers' results, since the packages never change
RULES = os.environ.get("GOOSEPEN_SEMGREP_RULES")  # a file or folder; Semgrep ships with none
_NEAR = 40  # columns, in a minified line
_PATIENCE = 300  # seconds, for one step of a download
_COPIES = (1, 2, 4, 8)
_ANALYSE = """
import pathlib, resource, sys, time
from goosepen.tools.audit import code
paths = (path for path in pathlib.Path(sys.argv[1]).rglob("*") if path.is_file())
analysis = code.analyse({str(path): path.read_bytes() for path in paths}, time.monotonic() + 600)
assert analysis.modules
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


class Hit(NamedTuple):
    """A finding of medium or high severity."""

    path: str
    lines: range
    column: int
    cwe: int
    rule: str = ""
    is_repeated: bool = False  # another place of a finding that is already counted


class Scan(NamedTuple):
    hits: list[Hit]
    seconds: float


def _download(package, work):
    """Into `work`/files."""
    name, version, files = package.name, package.version, work / "files"

    def run(*command):
        env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        subprocess.run(
            command, cwd=work, env=env, check=True, capture_output=True, timeout=_PATIENCE
        )

    if package.registry == "pypi":
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        run(*pip, "--ignore-requires-python", f"{name}=={version}")
        shutil.unpack_archive(next(work.glob("*.whl")), files, "zip")
        return
    if package.registry == "npm":
        run("npm", "pack", "--ignore-scripts", f"{name}@{version}")
    else:
        run("git", "init", "--bare")
        run("git", "fetch", "--depth=1", f"https://github.com/{name}", version)
        run("git", "archive", "--prefix=package/", "--output=package.tgz", version)
    files.mkdir()
    archive = next(work.glob("*.tgz"))
    run("tar", "xzf", archive, "-C", files, "--strip-components=1", "--no-same-owner")


def unpacked(package):
    """Where the package's files are kept. Nothing in it is installed or run."""
    return TOOLS / "audited" / f"{package.name.replace('/', '+')}-{package.version}"


@cache
def _failure(package):
    """Downloads it if it is not kept yet. If that fails, this returns a line that says why."""
    if (folder := unpacked(package)).exists():
        return ""
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        try:
            _download(package, Path(work))
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace").splitlines()
            why = next((line for line in said if re.search("(?i)error|fatal", line)), str(error))
        except (subprocess.TimeoutExpired, OSError) as error:
            why = str(error)
        else:
            Path(work, "files").rename(folder)
            return ""
    return f"{package.name} {package.version} could not be downloaded: {why}"


def _failure_of(bug):
    return _failure(bug.affected) or _failure(bug.fixed)


def _left_out(measured, listed):
    count = len(listed) - len(measured)
    return f" ({count} more left out)" if count else ""


def _run(scene, command, folder):
    """What it prints as JSON, and the seconds that it takes."""
    env = scene.env | {"PATH": f"{PEERS}/bin:{scene.env['PATH']}"}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    try:
        return json.loads(done.stdout), time.perf_counter() - start
    except ValueError:
        raise SystemExit(f"{command[0]} failed in {folder}:\n{done.stderr}") from None


def _kept(*key):
    KEPT.mkdir(exist_ok=True)
    return KEPT / f"{hashlib.sha256(repr(list(key)).encode()).hexdigest()}.json"


def _analysis(folder):
    """CPU seconds and MiB. A pen's use of both is not counted to its parent, so this has none."""
    output = subprocess.check_output([sys.executable, "-c", _ANALYSE, folder], text=True)
    seconds, kibibytes = output.split()
    return float(seconds), int(kibibytes) >> 10


def goosepen(scene, package):
    command = [BIN / "goosepen", "audit", "--json", unpacked(package)]
    document, seconds = _run(scene, command, scene.project("audit"))
    hits = []
    for first in document["targets"][0]["findings"]:
        for one in first, *first["also"]:
            if one["severity"] in ("high", "medium"):
                lines = range(line := one["line"] or 0, line + 1)
                place = one["path"], lines, one["column"] or 0
                hits.append(Hit(*place, one["cwe"], one["rule"], one is not first))
    return Scan(hits, seconds)


def bandit(scene, package):
    command = [PEERS / "bin/bandit", "-qr", "-f", "json", "."]
    if not (kept := _kept(command, unpacked(package))).exists():
        kept.write_text(json.dumps(_run(scene, command, unpacked(package))))
    document, seconds = json.loads(kept.read_text())
    hits = []
    for one in document["results"]:
        if one["issue_severity"] != "LOW":
            lines = range(min(one["line_range"]), max(one["line_range"]) + 1)
            path = os.path.normpath(one["filename"])
            hits.append(Hit(path, lines, one["col_offset"], one["issue_cwe"].get("id")))
    return Scan(hits, seconds)


def _semgrep_on_all(scene):
    """In one run, since it is slow to start. It reads each file by itself, so of a package with a
    bug it needs only the file that has it.
    """
    names = {
        unpacked(package).name: {""} for package in filterfalse(_failure, cases.UNSEEN_SERVERS)
    }
    for bug in filterfalse(_failure_of, cases.UNSEEN_BUGS):
        for package, place in (bug.affected, bug.faulty), (bug.fixed, bug.mended or "package.json"):
            names.setdefault(unpacked(package).name, set()).add(place.partition(":")[0])
    targets = [f"{name}/{path}" for name, paths in names.items() for path in sorted(paths)]
    (TOOLS / "audited/.semgrepignore").touch()  # or it leaves out dist/
    command = [PEERS / "bin/semgrep", "scan", "--json", "-q", "--config", os.path.abspath(RULES)]
    command += ["--metrics=off", "--disable-version-check", "--no-git-ignore"]
    document, _ = _run(scene, [*command, "--max-target-bytes=0", *targets], TOOLS / "audited")
    for name in names:
        results = [one for one in document["results"] if one["path"].startswith(f"{name}/")]
        _kept(RULES, name).write_text(json.dumps(results))


def semgrep(scene, package):
    if not (kept := _kept(RULES, unpacked(package).name)).exists():
        _semgrep_on_all(scene)
    hits = []
    for one in json.loads(kept.read_text()):
        if one["extra"]["severity"] not in ("INFO", "LOW"):
            named = str(one["extra"]["metadata"].get("cwe", "")).partition("CWE-")[2]
            cwe = int(named.partition(":")[0]) if ":" in named else 0
            lines = range(one["start"]["line"], one["end"]["line"] + 1)
            hits.append(Hit(one["path"].partition("/")[2], lines, one["start"]["col"], cwe))
    return Scan(hits, math.nan)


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
    fixed = scan(bug.fixed)
    left = {hit.cwe for hit in _at(fixed, bug.mended)} if bug.mended else set()
    return "flagged" if left & kinds else "flagged, cleared"


def _growth(scene):
    package, rows = cases.SMALL, []
    for copies in _COPIES:
        folder = scene.root / f"copies-{copies}"
        for number in range(4 * copies):
            shutil.copytree(unpacked(package), folder / f"copy{number}")
        lines, cpu = 4 * copies * cases.SMALL_LINES, _analysis(folder)[0]
        rows.append([f"{lines:,}", f"{cpu:.1f} s", f"{cpu / lines * 1e6:.0f} ms"])
    return report.table(
        [f"lines, in copies of {package.name}", "CPU to analyse", "for 1,000 lines"], rows
    )


def _part(scans, all_bugs, all_servers):
    if failures := list(filter(None, [*map(_failure_of, all_bugs), *map(_failure, all_servers)])):
        yield "\n".join(f"- Left out, since {line}" for line in failures)
    bugs, servers = (
        list(filterfalse(_failure_of, all_bugs)),
        list(filterfalse(_failure, all_servers)),
    )
    verdicts = {name: [_verdict(scan, bug) for bug in bugs] for name, scan in scans.items()}
    rows = [
        [f"{bug.advisory}, {bug.affected.name}", *(verdicts[name][number] for name in scans)]
        for number, bug in enumerate(bugs)
    ]
    yield report.table(["at the faulty call, as medium or high", *scans], rows)

    def counted(name, server):
        return [hit for hit in scans[name](server).hits if not hit.is_repeated]

    found = [(each.name, hit) for each in servers for hit in counted("goosepen", each)]
    worth = [(name, hit.rule, hit.path) in cases.WORTH for name, hit in found]
    rows = [
        [name, hit.rule, f"{hit.path}:{hit.lines[0]}", "yes" if is_worth else "no"]
        for (name, hit), is_worth in zip(found, worth, strict=True)
    ]
    is_labelled = all_servers is cases.UNSEEN_SERVERS
    if is_labelled:
        yield report.table(["well-kept server", "finding", "at", "worth acting on"], rows)

    def column(name):
        read = [one for one in servers if name != "Bandit" or one.registry == "pypi"]
        of_bugs = [
            str(sum(word in one for one in verdicts[name])) for word in ("flagged", "cleared")
        ]
        if not read:
            return [*of_bugs, *["not measured"] * 4]
        seconds = statistics.median(scans[name](one).seconds for one in read)
        return [
            *of_bugs,
            f"{statistics.mean(len(counted(name, one)) for one in read):.2f}",
            f"{sum(worth)} of {len(worth)}"
            if name == "goosepen" and is_labelled
            else "not labelled",
            "not timed" if math.isnan(seconds) else f"{seconds:.2f} s",
            f"{statistics.median(_analysis(unpacked(one))[0] for one in read):.2f} s"
            if name == "goosepen"
            else "-",
        ]

    labels = [
        f"bugs flagged, of {len(bugs)}{_left_out(bugs, all_bugs)}",
        "flagged, and cleared in the fixed version",
        f"medium or high findings for each of {len(servers)} well-kept servers"
        + _left_out(servers, all_servers),
        "of those findings, worth acting on",
        "median time for one of those servers",
        "median CPU time to analyse its code",
    ]
    yield report.table(["", *scans], zip(labels, *map(column, scans), strict=True))


def measure(scene):
    scanners, notes = _scanners()
    scans = {name: cache(partial(scan, scene)) for name, scan in scanners.items()}
    if not _failure(cases.SMALL):
        goosepen(scene, cases.SMALL)  # warms the caches
    yield "The rules were not tuned to these."
    yield from _part(scans, cases.UNSEEN_BUGS, cases.UNSEEN_SERVERS)
    yield "The rules were written with these at hand."
    yield from _part({"goosepen": scans["goosepen"]}, cases.KNOWN_BUGS, cases.KNOWN_SERVERS)
    yield " ".join(["One run each. Bandit reads only Python.", *notes])
    if why := _failure(cases.BUNDLE):
        yield f"A large bundle was not measured, since {why}"
    else:
        cpu, memory = _analysis(unpacked(cases.BUNDLE))
        yield f"The analysis of a 7 MB bundle takes {cpu:.1f} s of CPU and {memory:,} MiB."
    if why := _failure(cases.SMALL):
        yield f"Growth was not measured, since {why}"
    else:
        yield _growth(scene)
