"""`penet demo`: the other commands, one after another, on simulated surveys."""

import shlex
from pathlib import Path

from pydantic import PositiveFloat

from penet import cli
from penet.core.output import OutputFolder
from penet.core.settings import Frozen, Seed, UserPath
from penet.core.terminal import console
from penet.detection.recipe import Recipe
from penet.survey.simulation.settings import Length

CPEN_SHARE = 0.2  # of the training time
NOTE = "The data is simulated: real photos are harder."


class Settings(Frozen):
    minutes: PositiveFloat
    length: Length
    recipe: Recipe
    seed: Seed
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    folder = out.create()
    steps = _steps(settings, folder)
    console.print(f"penet demo. {NOTE}")
    for number, (title, command) in enumerate(steps.items(), 1):
        console.print(f"\n[{number}/{len(steps)}] {title}", style="bold")
        console.print(f"$ penet {shlex.join(command)}", style="dim")
        cli.dispatch(command)
    console.print(
        f"\n{NOTE}\nThe labels: {folder / 'labels/report.html'}\nThe scores: {folder / 'scores/report.html'}\n"
        f"Open the map: {folder / 'map/report.html'}"
    )


def _steps(settings: Settings, folder: Path) -> dict[str, list[str]]:
    def command(*words: str, out: str, **paths: str) -> list[str]:
        return [*words, *(f"{key}={folder / path}" for key, path in (paths | {"out": out}).items())]

    def train(network: str, share: float) -> list[str]:
        default = dict(Recipe.preset("fast"))
        recipe = [f"recipe.{key}={value}" for key, value in settings.recipe if value != default[key]]
        budget = f"minutes={settings.minutes * share:.3g}", "devices=1"
        return command(
            "train", network, "data=coco", "recipe=fast", *recipe, *budget, out=network, **{"data.root": "labels"}
        )

    def simulate(out: str, seed: int, length: float) -> list[str]:
        return command("simulate", f"seed={seed}", f"length={length:g}", out=out)

    return {
        "Simulate a railway survey": simulate("survey", settings.seed, settings.length),
        "Label its photos from the marks and the point cloud": command(
            "labels",
            cameras="survey/params",
            cloud="survey/cloud.laz",
            objects="survey/objects.geojson",
            images="survey/images",
            out="labels",
        ),
        "Train CPEN to find clusters": train("cpen", CPEN_SHARE),
        "Train FPEN to find objects": train("fpen", 1 - CPEN_SHARE),
        "Simulate another stretch of track": simulate("unseen", settings.seed + 1, max(30, settings.length / 2)),
        "Detect on that stretch": command(
            "predict", source="unseen/images", fpen="fpen/best.ckpt", cpen="cpen/best.ckpt", out="detections"
        ),
        "Score against its true boxes": command(
            *("evaluate", "data=coco", "split=all", f"note={NOTE}"),
            **{"data.root": "unseen/truth.json", "predictions": "detections/detections.json"},
            out="scores",
        ),
        "Put each object on the map, and compare with the register": command(
            "locate",
            detections="detections",
            cameras="unseen/params",
            cloud="unseen/cloud.laz",
            objects="unseen/objects.geojson",
            out="map",
        ),
    }
