"""Training steps in a fixed time: alone, and beside a second run on the same cores.

python benchmarks/busy_machine.py VISDRONE_ROOT [MINUTES]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import command

SPINS = {"OpenMP's own spinning": {"GOMP_SPINCOUNT": "300000"}, "penet's": {}}


def steps(runs, variables, root, minutes=0.5):
    with tempfile.TemporaryDirectory() as home:
        folders = [Path(home, str(number)) for number in range(runs)]
        words = command("train", "fpen", f"data.root={root}", "logger.mode=disabled", minutes=minutes)
        quiet = {"env": os.environ | variables, "stdout": subprocess.DEVNULL}
        for process in [subprocess.Popen([*words, f"out={folder}"], **quiet) for folder in folders]:
            process.wait()
        return sum(json.loads((folder / "metrics.json").read_text())["step"] for folder in folders)


if __name__ == "__main__":
    for name, variables in SPINS.items():
        alone, together = (steps(runs, variables, *sys.argv[1:]) for runs in (1, 2))
        print(f"{name}: {alone} steps alone, {together} by two runs together ({together / alone:.0%})")
