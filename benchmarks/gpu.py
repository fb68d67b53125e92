"""Everything that needs a GPU, unattended, in parts of under ten minutes each.

python benchmarks/gpu.py VISDRONE_ROOT FOLDER [tests] [timings] [accuracy] [KEY=VALUE ...]

With no part named, all run. Settings go to every training. To rehearse on a CPU, add `steps=2 recipe.batch_size=2`.
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from timing import PENET

from penet import Recipe
from penet.data_modules import VisDroneDataModule

HERE = Path(__file__).parent
PARTS = ("tests", "timings", "accuracy")


def penet(*words, out):
    subprocess.run([*PENET, *words, f"data.root={root}", "logger.mode=disabled", f"out={folder / out}"], check=True)
    return json.loads((folder / out / "metrics.json").read_text())


def train(recipe, minutes, out):
    """The rate is over the whole run, with the loaders' start and any validation on the way."""
    metrics = penet("train", "fpen", f"recipe={recipe}", f"minutes={minutes}", "devices=1", *given, out=out)
    last = torch.load(folder / out / "last.ckpt")
    data = VisDroneDataModule("fpen", Recipe.preset(**last["penet"]["recipe"]), root=root)
    rate = last["global_step"] * data.batch_size / last["callbacks"]["Timer"]["time_elapsed"]["train"]
    return (
        f"{last['global_step']} steps, {rate:.0f} crops of {data.spec.scale.crop} px a second, {metrics['AP']:.2f} AP"
    )


def predict(run, preset):
    metrics = penet("measure", f"fpen={folder / run / 'best.ckpt'}", f"preset={preset}", out=f"{run}-{preset}")
    return f"{metrics['milliseconds']:.1f} ms an image, {metrics['AP']:.2f} AP"


def tests():
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda", HERE.parent / "tests"], check=True)
    subprocess.run([sys.executable, HERE / "step_counts.py", root], check=True)
    return {"CUDA tests": "passed" if torch.cuda.is_available() else "skipped"}


def timings():
    rows = {f"train {recipe}": train(recipe, 0.5, recipe) for recipe in ("fast", "accurate")}
    return rows | {f"predict with {recipe}": predict(recipe, "balanced") for recipe in ("fast", "accurate")}


def accuracy():
    rows = {"accurate, for 8 minutes": train("accurate", 8, "long")}
    return rows | {f"preset={preset}": predict("long", preset) for preset in ("balanced", "accurate")}


if __name__ == "__main__":
    root, folder = map(Path, sys.argv[1:3])
    given = [word for word in sys.argv[3:] if word not in PARTS]
    results = {"device": torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"}
    for part in [word for word in sys.argv[3:] if word in PARTS] or PARTS:
        results |= globals()[part]()
    print("", *(f"{name:<28}{result}" for name, result in results.items()), sep="\n")
