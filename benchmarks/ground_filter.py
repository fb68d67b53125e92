"""The error of both methods' ground filters on clouds whose ground is class 2, such as the 15 ISPRS samples.

    python benchmarks/ground_filter.py FOLDER

Type I is ground that is rejected, type II the rest that is accepted, and total the share of all points misjudged.
"""

import sys
from pathlib import Path

import numpy as np

from penet.survey import clouds
from penet.survey.isolation import ground, paper

FILTERS = {"auto": lambda points: ground.heights_above_ground(points)[1], "paper": paper.on_cloth}


def errors(found, true):
    return 100 * np.array([(~found[true]).mean(), found[~true].mean(), (found != true).mean()])


def row(name, figures):
    print(f"{name:<16}" + "".join(f"{figure:13.1f}" for figure in figures))


if __name__ == "__main__":
    print(" " * 16 + "".join(f"{method + ' ' + kind:>13}" for method in FILTERS for kind in ("I", "II", "total")))
    table = []
    for path in clouds.cloud_files(Path(sys.argv[1])):
        blocks = list(clouds.read_blocks(path))
        points, true = np.vstack([b.points for b in blocks]), np.concatenate([b.ground for b in blocks])
        table.append(np.concatenate([errors(on_ground(points), true) for on_ground in FILTERS.values()]))
        row(path.stem, table[-1])
    row("mean", np.mean(table, axis=0))
