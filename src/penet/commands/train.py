"""`penet train`."""

from pathlib import Path

from penet.training.settings import TrainSettings

Settings = TrainSettings


def run(settings: Settings) -> Path:
    from penet.training.run import train

    return train(settings)
