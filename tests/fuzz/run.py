"""Runs each target in a fork of its own, since libFuzzer never returns. See scripts/fuzz."""

import argparse
import itertools
import os
import re
import sys
import time
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["goosepen", "h11"]):
    from fuzz.registry import scratch_root
    from fuzz.targets import TARGETS

LIMITS = ("-max_len=4096", "-timeout=60", "-rss_limit_mb=1024")


def fuzz(name, flags, seconds, failed):
    """libFuzzer's own limit is by the clock, which says little on a busy machine."""
    count = itertools.count()

    def check(data):
        try:
            TARGETS[name].check(data)
        except Exception:
            failed.write_bytes(data)
            raise
        if (done := next(count)) and time.process_time() > seconds:
            print(f"Done {done} runs", flush=True)
            os._exit(0)

    atheris.Setup([name, *flags], check)
    atheris.Fuzz()


def survives(name, folder, seconds):
    corpus, words, log = folder / name, folder / f"{name}.words", folder / f"{name}.log"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in TARGETS[name].words())
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    flags = [f"-dict={words}", f"-artifact_prefix={corpus}-", *LIMITS, str(corpus)]
    with log.open("wb") as output:
        if (child := os.fork()) == 0:
            try:
                for fd in (1, 2):
                    os.dup2(output.fileno(), fd)
                fuzz(name, flags, seconds, folder / f"{name}-failed")
            finally:
                os._exit(1)
    status = os.waitpid(child, 0)[1]
    done = re.search(r"Done (\d+) runs", log.read_text(errors="replace"))
    passed = status == 0 and done is not None
    print(f"{name}: {done[1]} inputs" if passed else f"{name}: FAILED, see {log}", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz")
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=int, default=30, help="of CPU, for each target")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    given = parser.parse_args()
    if given.seconds < 1 or not set(given.targets) <= TARGETS.keys():
        parser.error(f"give one second or more, and targets among {', '.join(TARGETS)}")
    scratch_root()  # so that this process removes what the forks leave
    passed = [survives(name, given.folder, given.seconds) for name in given.targets or TARGETS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
