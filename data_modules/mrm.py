"""MRM as a Lightning callback."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from penet.core.errors import UserError
from penet.data_modules.base import DetectionDataModule
from penet.detection.mrm import CopyPaste


class MRM(Callback):
    """The paper's mask resampling module: pastes rare objects onto the road in the DataModule's training photos.

    Args:
        pastes: How many go into each photo.
        masks: A folder of road masks. A photo with none uses the ground around its vehicles.
    """

    def __init__(self, pastes: int = 5, masks: str | Path | None = None) -> None:
        self.pastes = pastes
        self.masks = Path(masks) if masks else None

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        """Here, because Lightning starts the loader's workers, which copy the data set, before any epoch's hooks."""
        if stage != "fit":
            return
        data = trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, DetectionDataModule):
            raise UserError("MRM needs the DataModule, not its loaders. Pass it as in trainer.fit(module, data).")
        self.attach(data)

    def attach(self, data: DetectionDataModule) -> CopyPaste:
        return data.paste(self.pastes, self.masks)
