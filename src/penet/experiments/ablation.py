"""The rows of the paper's Tables 1 and 3: each adds one part, and all have the same training budget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.parallel import threaded_map
from penet.core.terminal import console
from penet.experiments.trials import run_trial

_PLAIN = ["recipe.hierarchy=false", "recipe.mrm=false", "masks=null"]
RUNS = {
    "whole": ["fpen", *_PLAIN],  # and a lower zoom
    "flat": ["fpen", *_PLAIN],
    "hierarchy": ["fpen", "recipe.hierarchy=true", "recipe.mrm=false", "masks=null"],
    "mrm": ["fpen", "recipe.hierarchy=true", "recipe.mrm=true"],
    "cpen": ["cpen"],
}
ROWS = {  # the FPEN of each, and whether CPEN guides it
    "CenterNet alone, on the reduced photo": ("whole", False),
    "CenterNet alone, everywhere at full zoom": ("flat", False),
    "plus CPEN": ("flat", True),
    "plus the hierarchical loss": ("hierarchy", True),
    "plus MRM": ("mrm", True),
}


def run_ablation(
    given: Sequence[str], overview: float, seeds: int, jobs: int, folder: Path
) -> dict[str, list[dict[str, Any]]]:
    """Each row's metrics, for each seed. `given` are settings for training, and `overview` the reduced photo's zoom."""

    def train(task: tuple[str, int]) -> str:
        (network, *own), name = RUNS[task[0]], "{}-{}".format(*task)
        own += [f"recipe.zoom={overview}"] * (task[0] == "whole")
        run_trial(["train", network, *given, *own, f"seed={task[1]}"], folder / name)
        return name

    def measure(task: tuple[str, bool, int]) -> dict[str, Any]:
        run, guided, seed = task
        words = [word for word in given if word.startswith(("data=", "data."))]
        words += [f"fpen={folder / f'{run}-{seed}/best.ckpt'}", *[f"cpen={folder / f'cpen-{seed}/best.ckpt'}"] * guided]
        return run_trial(
            ["measure", *words, "precision=half", "closer=1", "logger.mode=disabled"],
            folder / f"{run}-{seed}-{'guided' if guided else 'alone'}",
        )

    for name in threaded_map(train, [(run, seed) for seed in range(seeds) for run in RUNS], jobs):
        console.print(f"Trained {folder / name}")
    results = threaded_map(measure, [(*row, seed) for row in ROWS.values() for seed in range(seeds)], jobs)
    return {row: [next(results) for _ in range(seeds)] for row in ROWS}


def tables(results: dict[str, list[dict[str, Any]]]) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    """Overall and by class: the mean over the seeds, and half the range between them."""
    overall, by_class = [], []
    for row, runs in results.items():
        title = {"coco protocol": row}
        overall.append(title | {name: _spread([run[name] for run in runs]) for name in ("AP", "AP50", "AP75")})
        by_class.append(
            title | {f"{c} AP": _spread([run["classes"][c]["AP"] for run in runs]) for c in runs[0]["classes"]}
        )
    return overall, by_class


def _spread(values: list[Any]) -> str:
    if None in values:
        return ""
    return f"{np.mean(values):.1f}" + f" ± {np.ptp(values) / 2:.1f}" * (len(values) > 1)
