"""Times commands in turn, so that a change in the machine's load falls on all of them alike."""

import random
import shlex
import statistics
import subprocess
import tempfile
import time

FEWEST_ROUNDS = 3


def interleave(scene, cases, *, rounds, seconds, before=None, own_word=False):
    """Each case's times, one a round. `cases` maps a key to a command and its folder.

    A first round warms the caches and is left out. On a slow machine the rounds end after
    `seconds`. `before` is called ahead of every run, and is not timed. With `own_word`, each
    command times itself, and ends its stderr with the seconds.
    """
    times = {key: [] for key in cases}
    order, shuffle = list(cases), random.Random(0).shuffle
    deadline = time.monotonic() + seconds
    for done in range(rounds + 1):
        if done > FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        shuffle(order)  # the kernel may still be clearing up after the command before
        for key in order:
            if before:
                before()
            times[key].append(once(scene, *cases[key], own_word))
    return {key: taken[1:] for key, taken in times.items()}


def once(scene, command, folder, own_word=False):
    # No timeout, since subprocess would then poll, and round every time up.
    with tempfile.TemporaryFile("w+") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        start = time.perf_counter()
        status = subprocess.call(command, cwd=folder, env=scene.env, stderr=output, **streams)
        taken = time.perf_counter() - start
        output.seek(0)
        if status:
            words = shlex.join(map(str, command))
            raise SystemExit(f"{words} ended with status {status}:\n{output.read()}")
        return float(output.read().split()[-1]) if own_word else taken


def ratio(times, baseline):
    """The median of each round's own ratio."""
    return statistics.median(a / b for a, b in zip(times, baseline, strict=True))
