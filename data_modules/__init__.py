"""LightningDataModules that feed CPEN, FPEN and the road segmenter, and the MRM callback."""

from penet.data_modules.base import DetectionDataModule
from penet.data_modules.mrm import MRM
from penet.data_modules.roads import RoadDataModule
from penet.data_modules.sets import (
    CocoDataModule,
    JointDataModule,
    RailwayDataModule,
    UAVDTDataModule,
    VisDroneDataModule,
    VocDataModule,
    YoloDataModule,
)

__all__ = [
    "MRM",
    "CocoDataModule",
    "DetectionDataModule",
    "JointDataModule",
    "RailwayDataModule",
    "RoadDataModule",
    "UAVDTDataModule",
    "VisDroneDataModule",
    "VocDataModule",
    "YoloDataModule",
]
