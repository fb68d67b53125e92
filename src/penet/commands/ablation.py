"""`penet ablation`."""

from pydantic import PositiveFloat, PositiveInt

from penet import config
from penet.core.files import write_json, write_text
from penet.core.output import OutputFolder
from penet.core.provenance import provenance, write_provenance
from penet.core.settings import Frozen, UserPath, validate
from penet.core.terminal import console, print_table
from penet.training.settings import TrainSettings


class Settings(Frozen):
    minutes: PositiveFloat
    steps: PositiveInt | None
    seeds: PositiveInt
    jobs: PositiveInt
    out: UserPath | None
    others: tuple[str, ...] = ()


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.detection.scale import fit_scale
    from penet.experiments.ablation import run_ablation, tables
    from penet.formats.tables import table

    given = [*settings.others, f"steps={settings.steps}" if settings.steps else f"minutes={settings.minutes}"]
    training = validate(TrainSettings, config.compose("train", [*given, "network=fpen"]))
    overview = fit_scale(training.data.load_for_training("train"), training.recipe).overview
    results = run_ablation(given, overview, settings.seeds, settings.jobs, out.create())
    write_json(out.path / "metrics.json", {"protocol": "coco", "rows": results}, indent=2)
    write_provenance(out.path, provenance("ablation", settings))
    for name, rows in zip(("overall", "classes"), tables(results), strict=True):
        write_text(out.path / f"{name}.csv", table(rows, rows[0]))
        console.print()
        print_table(rows)
