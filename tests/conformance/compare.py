"""Runs the official scenarios with and without goosepen. scripts/conformance is its command.

direct    the server's own HTTP
local     the front, `ext run`, and the same server on stdio
remote    the front, `ext run`, the relay, the gate, and the server's own HTTP
cut       the front alone; what passes here says nothing about goosepen, and is not counted

One check of `server-stateless` is answered by the broker: an `initialize` in the form of 2026-07-28
gets "method not found", where the SDK on stdio has another code. The client scenarios for skills
are not run. Those for OAuth leave out client ID metadata documents and OAuth's extensions.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from conformance.client import GRANTS
from conformance.front import LEGACY, MODERN, Front
from support.namespaces import keep_to_loopback
from support.sandbox import GOOSEPEN, PYTHON, TOOLS, Box

HERE = Path(__file__).parent
NODE = TOOLS / "node22/bin/node"
SUITES = TOOLS / "conformance/node_modules"
SDK_PYTHON = TOOLS / "servers/python/bin/python"
_AROUND_NAME = r"^server-|-\d{4}-\d\d-\d\dT.*"  # in the name of a folder of results
EXTENSIONS = "extensions"  # tasks and skills; their scenarios belong to no revision
RUNS = (("stable", None), ("alpha", LEGACY), ("alpha", MODERN), ("alpha", EXTENSIONS))
# Not those of skills, which are a client's own business.
CLIENT_SCENARIOS = {
    LEGACY: "initialize tools_call elicitation-sep1034-client-defaults sse-retry"
    " json-schema-2020-12-preservation",
    MODERN: "tools_call request-metadata sep-2322-client-request-state http-standard-headers"
    " http-custom-headers http-invalid-tool-headers json-schema-ref-no-deref"
    " json-schema-2020-12-preservation",
}
# Not auth/basic-cimd, for which goosepen would have to publish a page, nor OAuth's extensions.
AUTH_SCENARIOS = {
    "2025-03-26": "2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback",
    LEGACY: "metadata-default scope-step-up",
    MODERN: "metadata-default metadata-var1 metadata-var2 metadata-var3 pre-registration"
    " scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined"
    " scope-step-up scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post"
    " token-endpoint-auth-none resource-mismatch offline-access-scope offline-access-not-supported"
    " authorization-server-migration iss-supported iss-not-advertised iss-supported-missing"
    " iss-wrong-issuer iss-unexpected iss-normalized metadata-issuer-mismatch",
}


class Bench:
    """The server, and a scratch home with a manifest for each way to it."""

    def __init__(self, box, script="server.py"):
        for name in {"server.py", script}:
            box.file(box.outside / name, read(name))
        self.box, self.script = box, box.outside / script
        port = int(box.start([SDK_PYTHON, self.script, "http"]).stdout.readline())
        self.url = f"http://127.0.0.1:{port}/mcp"
        self.manifest("local", f'command = ["{SDK_PYTHON}", "{self.script}", "stdio"]')
        self.manifest("remote", f'url = "{self.url}"')

    def manifest(self, name, start, rules=""):
        text = f"{start}\n{GRANTS}{rules}"
        self.box.file(self.box.home / f".config/goosepen/extensions/{name}.toml", text)

    def server(self, way, suite, version, scenario=None):
        """The suite waits only seconds for a process to start, so a timeout gets another try."""
        found = self._server(way, suite, version, scenario)
        for name, checks in found.items():
            if way != "cut" and re.search("(?i)timeout|timed out", str(complaints(checks))):
                found[name] = self._server(way, suite, version, name)[name]
        return found

    def _server(self, way, suite, version, scenario):
        def against(url):
            found = {}
            for words in self._selections(suite, version, scenario):
                found |= self._run(suite, "server", "--url", url, *words)
            return found

        if way == "direct":
            return against(self.url)
        command = ["true"] if way == "cut" else [GOOSEPEN, "ext", "run", way]
        with Front(command, **self.box.keywords(stderr=subprocess.DEVNULL)) as front:
            return against(front.url)

    def _selections(self, suite, version, scenario):
        if version == EXTENSIONS:
            listed = self.box.must([NODE, SUITES / suite / "dist/index.js", "list", "--server"])
            names = [scenario] if scenario else re.findall(r"- (\S+) \[extension\]", listed)
            return [["--scenario", name] for name in names]
        words = ["--scenario", scenario] if scenario else ["--suite", "all"]
        return [words + ["--spec-version", version] * bool(version)]

    def client(self, version, scenario):
        client = self.box.file(self.box.outside / "client.py", read("client.py"))
        words = ["--scenario", scenario, "--spec-version", version]
        found = self._run("alpha", "client", "--command", f"{PYTHON} {client}", *words)
        return next(iter(found.values()), [])

    def _run(self, suite, *words):
        """Each scenario's checks."""
        out = self.box.folder(self.box.outside / "results")
        preload = self.box.file(self.box.outside / "loopback.cjs", read("loopback.cjs"))
        program = [NODE, "--require", preload, SUITES / suite / "dist/index.js"]
        done = self.box.bare([*program, *words, "--output-dir", out], timeout=1200)
        found = {
            re.sub(_AROUND_NAME, "", file.parent.name): json.loads(file.read_text())
            for file in sorted(out.rglob("checks.json"))
        }
        shutil.rmtree(out)
        if not found and "--scenario" in words:  # one that gives up leaves no checks
            return {words[words.index("--scenario") + 1]: []}
        assert found, done.stdout + done.stderr
        return found


def read(name):
    return (HERE / name).read_text()


def passes(checks):
    statuses = {check["status"] for check in checks}
    return "SUCCESS" in statuses and "FAILURE" not in statuses


def complaints(checks):
    failed = (check for check in checks if check["status"] == "FAILURE")
    return [f"{check['id']}: {check.get('errorMessage')}" for check in failed] or ["nothing passed"]


def losses(direct, through):
    """The scenarios that pass only directly, and why."""
    passing = (name for name, checks in direct.items() if passes(checks))
    return {n: complaints(through.get(n, [])) for n in passing if not passes(through.get(n, []))}


def compare(bench, suite, version):
    direct, cut = (bench.server(way, suite, version) for way in ("direct", "cut"))
    counted = {name for name in direct if passes(direct[name]) and not passes(cut[name])}
    print(f"{suite} {version or ''}: {len(direct)} server scenarios, {len(counted)} that count")
    for name in sorted(direct.keys() - counted):
        why = complaints(direct[name])[0] if not passes(direct[name]) else "the front passes alone"
        print(f"  not counted: {name}: {why[:200]}")
    sound = len(counted) >= 0.8 * len(direct)
    if not sound:
        print("  FAILED: too few pass directly for the comparison to mean anything")
    for way in ("local", "remote"):
        lost = losses(direct, bench.server(way, suite, version))
        print(f"  {way}: {len(counted - lost.keys())} of {len(counted)} pass", flush=True)
        for name, why in lost.items():
            print(f"    {name}: FAILED", *why, sep="\n      ")
        sound &= not lost
    return sound


def as_client(bench, scenarios, prefix=""):
    sound = True
    for version, names in scenarios.items():
        for name in (prefix + name for name in names.split()):
            checks = bench.client(version, name)
            verdict = "passes" if passes(checks) else f"FAILED {complaints(checks)}"
            print(f"client {version} {name}: {verdict}", flush=True)
            sound &= passes(checks)
    return sound


@contextmanager
def new_bench(script):
    """In a home of its own, since a home's pins are for one server."""
    with closing(Box(tempfile.mkdtemp(dir=TOOLS / "scratch"), os.geteuid())) as box:
        yield Bench(box, script)


def main(parts):
    keep_to_loopback()
    verdicts = []
    for run in (run for run in RUNS if not parts or {*run} & {*parts}):
        with new_bench("extended.py" if EXTENSIONS in run else "server.py") as bench:
            verdicts.append(compare(bench, *run))
    if not parts or "client" in parts:
        with new_bench("server.py") as bench:
            verdicts.append(as_client(bench, CLIENT_SCENARIOS))
    if not parts or "auth" in parts:
        with new_bench("server.py") as bench:
            verdicts.append(as_client(bench, AUTH_SCENARIOS, "auth/"))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
