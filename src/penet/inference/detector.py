"""FPEN, and optionally CPEN, from a photo's file to its boxes."""

from dataclasses import dataclass
from pathlib import Path

import torch

from penet.core.arrays import Size
from penet.core.boxes import Boxes
from penet.core.images import image_size, read_image, zoomed
from penet.detection import stages
from penet.detection.spec import Spec
from penet.models.checkpoint import load_network
from penet.models.hardware import best_device, fast_dtype, keep_freed_memory
from penet.models.network import CentreNetwork

Loaded = tuple[CentreNetwork, Spec]


@dataclass(frozen=True)
class Detector:
    """With no CPEN, FPEN looks everywhere."""

    fpen: Loaded
    cpen: Loaded | None
    device: torch.device

    @classmethod
    def load(cls, fpen: Path, cpen: Path | None = None) -> "Detector":
        keep_freed_memory()
        detector = cls(load_network(fpen, "fpen"), load_network(cpen, "cpen") if cpen else None, best_device())
        for network, _ in filter(None, (detector.fpen, detector.cpen)):
            network.to(detector.device)
        return detector

    def detect(self, path: Path, min_score: float, chip_score: float, chip_overlap: float) -> tuple[Boxes, Size]:
        """The boxes, best first, and the photo's size."""
        (fpen, spec), size, dtype = self.fpen, image_size(path), fast_dtype(self.device)
        pixels, chips = read_image(path, zoomed(size, spec.zoom)), None
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            if self.cpen:
                cpen, coarse = self.cpen
                chips = stages.propose_chips(cpen.find, pixels, size, coarse.scale, chip_score, chip_overlap)
            return stages.detect_objects(fpen.find, pixels, size, spec.scale, chips, min_score), size
