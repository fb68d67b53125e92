"""`penet simulate`."""

from penet.core.output import OutputFolder
from penet.core.provenance import provenance, write_provenance
from penet.core.settings import UserPath
from penet.core.terminal import console
from penet.survey.simulation.settings import Simulation


class Settings(Simulation):
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.survey.simulation.export import write_survey

    with out.updating() as scratch:
        truth = write_survey(settings, scratch)
        write_provenance(scratch, provenance("simulate", settings))
    console.print(f"A simulated survey of {len(truth.places)} objects in {len(truth.images)} photos: {out.path}")
