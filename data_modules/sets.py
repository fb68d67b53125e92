"""A DataModule for each kind of data set that penet reads. Further keyword arguments are its `data.*` settings."""

from pathlib import Path
from typing import Any, ClassVar

from lightning.pytorch.loggers import WandbLogger

from penet.data_modules.base import DetectionDataModule
from penet.datasets.kinds import kind
from penet.datasets.railway import Railway
from penet.detection.recipe import NetworkName, Recipe


class _NamedDataModule(DetectionDataModule):
    kind_name: ClassVar[str]

    def __init__(
        self,
        network: NetworkName,
        recipe: Recipe | None = None,
        workers: int | None = None,
        seed: int = 0,
        parents: str | Path | None = None,
        **data: Any,
    ) -> None:
        super().__init__(network, recipe, workers, seed, parents, source=kind(self.kind_name)(**data))


class VisDroneDataModule(_NamedDataModule):
    """VisDrone2019-DET in its native layout, with the official train and val splits."""

    kind_name = "visdrone"


class UAVDTDataModule(_NamedDataModule):
    """UAVDT in its native layout. Val is split off the training sequences."""

    kind_name = "uavdt"


class YoloDataModule(_NamedDataModule):
    """Any YOLO set."""

    kind_name = "yolo"


class VocDataModule(_NamedDataModule):
    """Any Pascal VOC set."""

    kind_name = "voc"


class JointDataModule(_NamedDataModule):
    """Several sets at once, with their classes joined by name."""

    kind_name = "joint"


class CocoDataModule(_NamedDataModule):
    """Any COCO set, including what `penet labels` writes."""

    kind_name = "coco"


class RailwayDataModule(_NamedDataModule):
    """A survey with marks, labelled once, cached, and split by place."""

    kind_name = "railway"
    source: Railway

    def prepare_data(self) -> None:
        """Label the survey. The other ranks then find the work in the cache."""
        _ = self.source.labelling

    def setup(self, stage: str) -> None:
        """Log the label set and its report to the trainer's W&B run."""
        super().setup(stage)
        logger = self.trainer.logger if self.trainer and self.trainer.is_global_zero else None
        if stage != "fit" or not isinstance(logger, WandbLogger) or logger.experiment.disabled:
            return
        import wandb

        from penet.reports.labels import write_results

        # The W&B run's own folder holds nothing of the user's.
        folder = Path(logger.experiment.dir).with_name("labels")
        write_results(self.source.labelling, self.source, folder, folder)
        artifact = wandb.Artifact("railway-labels", "dataset")
        artifact.add_dir(str(folder))
        logger.experiment.log_artifact(artifact)
        logger.experiment.log({"labels/report": wandb.Html((folder / "report.html").read_text("utf-8"), inject=False)})
