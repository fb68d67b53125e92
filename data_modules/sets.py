"""One DataModule for each kind of data set. Keyword arguments are its `data.*` settings."""

from penet.data_modules.base import DetectionDataModule
from penet.datasets.coco import Coco
from penet.datasets.railway import Railway
from penet.datasets.visdrone import VisDrone


class VisDroneDataModule(DetectionDataModule):
    """VisDrone2019-DET in its native layout, with the official train and val splits."""

    source_type = VisDrone


class CocoDataModule(DetectionDataModule):
    """Any COCO set, including what `penet labels` writes."""

    source_type = Coco


class RailwayDataModule(DetectionDataModule):
    """A survey with marks, labelled on first use, cached, and split by place."""

    source_type = Railway
