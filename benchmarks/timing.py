"""Running a command for its time, or for its memory."""

import os
import subprocess
import sys
import time

import psutil

PENET = [sys.executable, "-m", "penet"]


def command(*words, **settings):
    return [*PENET, *words, *(f"{key}={value}" for key, value in settings.items())]


def run(words, cache=None, watch=False):
    """Seconds; and with `watch`, which slows it a little, the peak megabytes of all its processes (PSS)."""
    start, peak = time.perf_counter(), 0
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    process = psutil.Popen(list(map(str, words)), env=environment, stdout=subprocess.DEVNULL)
    while watch and process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(True))))
        except psutil.Error:
            continue
        time.sleep(0.02 + peak / 1e10)  # a look takes longer for a larger process
    if process.wait():
        raise SystemExit(f"failed: {words}")
    return time.perf_counter() - start, peak / 1e6
