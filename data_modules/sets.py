"""One DataModule for each kind of data set. Keyword arguments are its `data.*` settings."""

from pathlib import Path

import wandb
from lightning.pytorch.loggers import WandbLogger

from penet.data_modules.base import DetectionDataModule
from penet.datasets.coco import Coco
from penet.datasets.joint import Joint
from penet.datasets.railway import Railway
from penet.datasets.uavdt import Uavdt
from penet.datasets.visdrone import VisDrone
from penet.datasets.yolo import Yolo


class VisDroneDataModule(DetectionDataModule):
    """VisDrone2019-DET in its native layout, with the official train and val splits."""

    source_type = VisDrone


class UAVDTDataModule(DetectionDataModule):
    """UAVDT in its native layout. Val is split off the training sequences."""

    source_type = Uavdt
    paper_chips = 5


class YoloDataModule(DetectionDataModule):
    """Any YOLO set."""

    source_type = Yolo


class JointDataModule(DetectionDataModule):
    """Several sets at once, with their classes joined by name."""

    source_type = Joint


class CocoDataModule(DetectionDataModule):
    """Any COCO set, including what `penet labels` writes."""

    source_type = Coco


class RailwayDataModule(DetectionDataModule):
    """A survey with marks, labelled on first use, cached, and split by place."""

    source_type = Railway
    source: Railway

    def setup(self, stage: str) -> None:
        """Log the label set and its report to the trainer's W&B run."""
        logger = self.trainer.logger if self.trainer and self.trainer.is_global_zero else None
        if not isinstance(logger, WandbLogger) or logger.experiment.disabled:
            return
        from penet.reports.labels import write_results

        folder = Path(logger.experiment.dir).with_name("labels")  # the W&B run's own folder holds nothing of the user's
        write_results(self.source.labelling, self.source, folder, folder)
        artifact = wandb.Artifact("railway-labels", "dataset")
        artifact.add_dir(str(folder))
        logger.experiment.log_artifact(artifact)
        logger.experiment.log({"labels/report": wandb.Html((folder / "report.html").read_text("utf-8"), inject=False)})
