"""All that defines a network apart from its weights. Checkpoints and bundles store it as plain values."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from penet.core.arrays import Mask
from penet.core.errors import UserError
from penet.core.labelled import HeldOut, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.detection.recipe import NetworkName, Recipe
from penet.detection.scale import LEAST_CROP, Scale, Usual, fit_scale

CLOSE, FAR = 0, 1  # the labels of fitted chips: for FPEN at its zoom, and for FPEN on the overview
MOST_EARLIER = 3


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
    fitted: bool = False  # a CPEN whose chips have the size of their clusters, not `scale.chip`
    voting: bool = True  # the cells around a peak have learnt its box too
    most_chips: int | None = None
    most_in_chip: int | None = None
    most_objects: int | None = None
    usual: Usual | None = None  # of FPEN
    earlier: tuple[Usual, ...] = ()  # the same for the sets that it learnt before it was fine-tuned, the latest first
    resolution: float | None = None  # metres a pixel of the maps that it was trained on
    held_out: HeldOut = field(default=(), repr=False)

    @classmethod
    def fit(cls, network: NetworkName, recipe: Recipe, train: LabelSet, paper_chips: int = 10) -> Spec:
        fitted = network == "cpen" and recipe.cluster is not None
        own = {"cpen": ["cluster", "large"] if fitted else ["cluster"], "road": ["road"]}
        assert recipe.backbone and recipe.width, "the recipe must be settled"
        scale = fit_scale(train, recipe, network)
        return cls(
            network=network,
            backbone=recipe.backbone,
            depth=recipe.depth,
            width=recipe.width,
            # CenterNet's size loss counts in cells, so it needs its own stride. Otherwise a chip needs no fine grid.
            stride=4 if network == "fpen" or recipe.box_loss == "l1" else 8 if fitted or network == "road" else 16,
            hierarchy=bool(recipe.hierarchy),
            taxonomy=train.taxonomy if network == "fpen" else Taxonomy.flat(own[network]),
            scale=scale,
            fitted=fitted,
            voting=recipe.box_loss == "giou",
            most_chips=paper_chips if recipe.most_chips == "paper" else recipe.most_chips,
            most_in_chip=recipe.most_in_chip,
            most_objects=recipe.most_objects,
            usual=Usual.of(train, scale.zoom) if network == "fpen" else None,
            resolution=train.resolution,
        )

    def after(self, start: Spec, keeps_crop: bool = True) -> Spec:
        """For fine-tuning: it has the stride of the network that it starts from, and remembers that one's scales."""
        if self.usual is None:
            return replace(self, stride=start.stride)
        earlier = []
        for usual in start.usuals[:MOST_EARLIER]:
            known = dict(zip(start.map_names, usual.sizes, strict=False))
            sizes = tuple(known.get(name, own) for name, own in zip(self.map_names, self.usual.sizes, strict=False))
            earlier.append(replace(usual, sizes=sizes, closer=round(usual.closer * start.zoom / self.zoom, 3)))
        # The crop decides which look finds which sizes, so a smaller one would mislead it on the earlier photos.
        scale = replace(self.scale, crop=max(self.scale.crop, start.scale.crop)) if keeps_crop else self.scale
        return replace(self, stride=start.stride, scale=scale, earlier=tuple(earlier))

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Spec:
        parts: dict[str, Any] = {"taxonomy": Taxonomy.from_lists(plain["taxonomy"]), "scale": Scale(**plain["scale"])}
        parts["held_out"] = None if plain.get("held_out") is None else tuple(plain["held_out"])
        parts["usual"] = _usual(plain["usual"]) if plain.get("usual") else None
        parts["earlier"] = tuple(map(_usual, plain.get("earlier", ())))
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

    @property
    def usuals(self) -> tuple[Usual, ...]:
        """Its own, then the earlier ones. If no sizes are stored, the crop tells roughly what they were."""
        guess = self.scale.crop / (5.5 if self.scale.crop <= LEAST_CROP else 3.5)
        return self.usual or Usual((guess,) * len(self.taxonomy), -1, 0.7, ()), *self.earlier

    @property
    def map_names(self) -> list[str]:
        """What each heat map is for, in lower case."""
        parents = dict.fromkeys(f"parent {parent}" for parent in self.taxonomy.parents if parent and self.hierarchy)
        return [name.casefold() for name in (*self.taxonomy.names, *parents)]

    def require(self, expected: NetworkName, source: str) -> None:
        if self.network != expected:
            raise UserError(
                f"{source} is a checkpoint of {self.network.upper()}, not of {expected.upper()}. Check which is which."
            )


def _usual(plain: dict[str, Any]) -> Usual:
    return replace(Usual(**plain), sizes=tuple(plain["sizes"]), photos=tuple(plain["photos"]))
