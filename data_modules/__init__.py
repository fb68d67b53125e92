"""LightningDataModules that feed CPEN and FPEN."""

from penet.data_modules.base import DetectionDataModule
from penet.data_modules.sets import CocoDataModule, RailwayDataModule, VisDroneDataModule

__all__ = ["CocoDataModule", "DetectionDataModule", "RailwayDataModule", "VisDroneDataModule"]
