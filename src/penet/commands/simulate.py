"""`penet simulate`."""

import tempfile
from pathlib import Path

from penet.core.files import OutputFolder
from penet.core.settings import UserPath
from penet.core.terminal import console
from penet.survey.simulation.settings import Simulation


class Settings(Simulation):
    out: UserPath | None


def run(settings: Settings) -> Path:
    from penet.survey.simulation.export import write_survey

    folder = OutputFolder.claim(settings.out, "simulate").create()
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as name:
        new = Path(name, "new")
        truth = write_survey(settings, new)
        for path in list(new.iterdir()):
            if (folder / path.name).exists():
                (folder / path.name).rename(Path(name, path.name))
            path.rename(folder / path.name)
    console.print(f"A simulated survey of {len(truth.places)} objects in {len(truth.images)} photos: {folder}")
    return folder
