"""The `recipe.*` settings. conf/recipe/ holds their values and meanings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from penet.core.settings import Frozen, Share, UserPath


class Recipe(Frozen):
    backbone: str
    pretrained: bool
    weights: UserPath | None
    depth: Annotated[int, Field(ge=8, le=64)]
    width: Annotated[int, Field(ge=8, le=1024)]
    freeze_stem: bool
    epochs: PositiveFloat
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Annotated[float, Field(gt=0, lt=1)]
    averaging: Annotated[float, Field(ge=0, lt=1)]
    heat_loss: Literal["quality", "focal"]
    box_weight: NonNegativeFloat
    hierarchy: bool
    balance: Share
    zoom_jitter: Annotated[float, Field(ge=1, le=4)]
    zoom: Annotated[float, Field(gt=0, le=8)] | None
    chip: Annotated[int, Field(ge=64, le=2048, multiple_of=32)] | None
    merge_share: Share


NetworkName = Literal["cpen", "fpen"]
