"""Find small objects in drone imagery."""

import os
from typing import TYPE_CHECKING

from penet.lazy import lazy_names

if TYPE_CHECKING:
    from penet.cli import run
    from penet.core.boxes import Boxes
    from penet.core.errors import UserError
    from penet.detection.recipe import Recipe
    from penet.inference.detections import Detections
    from penet.inference.detector import Detector

__all__ = ["Boxes", "Detections", "Detector", "Recipe", "UserError", "run"]
# So that `penet --help` need not wait for numpy.
__getattr__ = lazy_names(
    __name__,
    {
        "cli": ["run"],
        "core.boxes": ["Boxes"],
        "core.errors": ["UserError"],
        "detection.recipe": ["Recipe"],
        "inference.detections": ["Detections"],
        "inference.detector": ["Detector"],
    },
)

# These libraries read these on import, and would otherwise contact the network unasked.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# By default torch's idle threads spin for milliseconds, which on a busy machine starves the thread that they wait for.
# This many turns bridges the gap between two operations. It too is read on import.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
