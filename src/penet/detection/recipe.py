"""The `recipe.*` settings. conf/recipe/ holds their values and meanings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from penet.core.settings import Frozen, Share, UserPath

_Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
# A backbone, and the width that goes with it. The large one learns more from each crop, at 3.5 times the cost.
SMALL, LARGE = ("resnet18.a1_in1k", 48), ("resnet50.a1_in1k", 96)
LONG_MINUTES = 45  # the two tie after an hour on 2 old cores, and sooner on anything faster


class Recipe(Frozen):
    backbone: str | None
    pretrained: bool
    weights: UserPath | None
    depth: Annotated[int, Field(ge=8, le=64)]
    width: Annotated[int, Field(ge=8, le=1024)] | None
    freeze_stem: bool
    freeze_stage: bool
    epochs: PositiveFloat
    batch_size: PositiveInt | None
    accumulate: PositiveInt
    optimizer: Literal["muon", "adamw"]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    schedule: Literal["linear", "steps"]
    averaging: Annotated[float, Field(ge=0, lt=1)]
    heat_loss: Literal["quality", "focal"]
    box_loss: Literal["giou", "l1"]
    box_weight: NonNegativeFloat
    hierarchy: bool | None
    balance: Share
    mrm: bool
    pastes: Annotated[int, Field(ge=1, le=200)]
    zoom_jitter: Annotated[float, Field(ge=1, le=4)]
    zoom: Annotated[float, Field(gt=0, le=8)] | None
    closer: Annotated[float, Field(ge=0.1, le=4)]
    overview: Annotated[int, Field(ge=64, le=4096)] | None
    chip: _Side | None
    crop: _Side | None
    cluster: Annotated[int, Field(ge=8, le=2048)] | None
    merge_share: Share
    most_chips: PositiveInt | Literal["paper"] | None
    most_in_chip: PositiveInt | None
    most_objects: PositiveInt | None

    def network(self, minutes: float | None = None) -> tuple[str, int]:
        """The backbone and the width: as given, or those that make the most of FPEN's `minutes`."""
        free = self.backbone is None and self.pretrained and not self.weights  # a file of weights fits only one
        backbone, width = LARGE if free and minutes and minutes >= LONG_MINUTES else SMALL
        return self.backbone or backbone, self.width or width


NetworkName = Literal["cpen", "fpen", "road"]
