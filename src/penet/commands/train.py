"""`penet train`."""

from penet.core.output import OutputFolder
from penet.training.settings import TrainSettings

Settings = TrainSettings


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.training.run import train

    train(settings, out)
