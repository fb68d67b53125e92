"""Find small objects in drone imagery."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from penet.cli import run
    from penet.core.boxes import Boxes
    from penet.core.errors import UserError
    from penet.inference.detector import Detector

__all__ = ["Boxes", "Detector", "UserError", "run"]
_HOMES = {"Boxes": "core.boxes", "Detector": "inference.detector", "UserError": "core.errors", "run": "cli"}

# These libraries read these on import, and would otherwise contact the network unasked.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# By default torch's idle threads spin for milliseconds, which on a busy machine starves the thread that they wait for.
# This many turns bridges the gap between two operations. It too is read on import.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `penet --help` need not wait for numpy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'penet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"penet.{_HOMES[name]}"), name)
