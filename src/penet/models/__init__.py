"""The centre-point network, its losses, and the CPEN and FPEN LightningModules."""

from typing import TYPE_CHECKING

from penet.lazy import lazy_names

if TYPE_CHECKING:
    from penet.models.head import CenterHead, HeadOutput
    from penet.models.losses import CenterNetLoss, HierarchicalLoss
    from penet.models.modules import CPEN, FPEN, Prediction, RoadSegmenter

__all__ = [
    "CPEN",
    "FPEN",
    "CenterHead",
    "CenterNetLoss",
    "HeadOutput",
    "HierarchicalLoss",
    "Prediction",
    "RoadSegmenter",
]
# Prediction needs only the network, and should not wait for Lightning.
__getattr__ = lazy_names(
    __name__,
    {
        "head": ["CenterHead", "HeadOutput"],
        "losses": ["CenterNetLoss", "HierarchicalLoss"],
        "modules": ["CPEN", "FPEN", "Prediction", "RoadSegmenter"],
    },
)
