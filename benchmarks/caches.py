"""A second build, which finds the first one's cache. The user's own caches are empty."""

import shutil

from benchmarks import report, timing
from benchmarks.scene import BIN

PACKAGES = 6
BARE = "no sandbox"
# Each build has one changed package to compile, link and test. The rest comes from the cache.
JOB = 'echo "package p0; const N = $(date +%s%N)" > p0/n.go; go test ./... >&2'


def _fill(project):
    (project / "go.mod").write_text("module example\n")
    for n in range(PACKAGES):
        (project / f"p{n}").mkdir()
        source = f'package p{n}\nimport ("net/http"; "testing")\n'
        source += "func TestA(t *testing.T) { _ = http.NewServeMux() }\n"
        (project / f"p{n}/a_test.go").write_text(source)


def measure(scene):
    if not (go := shutil.which("go")):
        yield "Not measured: this needs go."
        return
    settings = ["GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false"]
    job = JOB.replace("go test", f"{go} test")
    timed = ["env", *settings, "bash", "-ec", f"TIMEFORMAT=%R; time {{ {job}; }}"]
    starts = {BARE: ["env", f"GOCACHE={scene.root}/go-cache"]}
    for method in ("linux", "landlock"):
        starts[f"goosepen, `{method}`"] = [BIN / "goosepen", "run", f"--sandbox={method}", "--"]
    cases = {
        label: ([*words, *timed], scene.project(f"cached-{number}", _fill))
        for number, (label, words) in enumerate(starts.items())
    }
    inside = timing.interleave(scene, cases, rounds=20, seconds=150, own_word=True)
    whole = timing.interleave(scene, cases, rounds=20, seconds=90)
    rows = [
        [
            label,
            report.median(inside[label]),
            f"{timing.ratio(inside[label], inside[BARE]) - 1:+.1%}",
            f"{timing.ratio(whole[label], whole[BARE]) - 1:+.1%}",
        ]
        for label in cases
    ]
    yield f"`go test` of {PACKAGES} packages, of which one has changed:"
    yield report.table(["", "median", "slower by", "with the pen's start and end"], rows)
    yield report.rounds(inside)
