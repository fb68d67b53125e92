"""All that defines a network apart from its weights. Checkpoints store it as plain values."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from penet.core.arrays import Mask
from penet.core.labelled import LabelSet
from penet.core.taxonomy import Taxonomy
from penet.detection.recipe import NetworkName, Recipe
from penet.detection.scale import Scale, fit_scale


@dataclass(frozen=True)
class Spec:
    network: NetworkName
    backbone: str
    depth: int  # the coarsest stride taken from the backbone
    width: int  # channels of the neck and head
    stride: int  # pixels a heat-map cell
    hierarchy: bool
    taxonomy: Taxonomy
    scale: Scale

    @classmethod
    def fit(cls, network: NetworkName, recipe: Recipe, train: LabelSet) -> "Spec":
        return cls(
            network=network,
            backbone=recipe.backbone,
            depth=recipe.depth,
            width=recipe.width,
            stride=4 if network == "fpen" else 16,  # a chip's position needs no finer grid
            hierarchy=recipe.hierarchy,
            taxonomy=train.taxonomy if network == "fpen" else Taxonomy.flat(["cluster"]),
            scale=fit_scale(train, recipe.zoom, recipe.chip),
        )

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Spec":
        parts: dict[str, Any] = {"taxonomy": Taxonomy.from_lists(plain["taxonomy"]), "scale": Scale(**plain["scale"])}
        return cls(**plain | parts)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self) | {"taxonomy": self.taxonomy.to_lists()}

    @property
    def channels(self) -> Mask:
        """(classes, heat maps), with the parents' maps only under the hierarchical loss."""
        return self.taxonomy.channels if self.hierarchy else np.eye(len(self.taxonomy), dtype=bool)

    @property
    def zoom(self) -> float:
        """The closest that this network looks."""
        return self.scale.zoom if self.network == "fpen" else self.scale.overview
