"""The settings of a training run. conf/train.yaml and its groups hold their values and meanings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from penet.core.settings import Frozen, Seed, UserPath
from penet.datasets.kinds import AnySource
from penet.detection.recipe import NetworkName, Recipe


class TrainerSettings(Frozen):
    accelerator: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
    backend: Literal["auto", "nccl", "gloo"]
    workers: NonNegativeInt | None


class LoggerSettings(Frozen):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]{1,128}$")]
    entity: str | None
    name: str | None
    artifacts: bool


class TrainSettings(Frozen):
    network: NetworkName
    data: AnySource
    recipe: Recipe
    trainer: TrainerSettings
    logger: LoggerSettings
    minutes: PositiveFloat | None
    steps: PositiveInt | None
    devices: PositiveInt | None
    init: UserPath | None
    keep_classes: bool
    rehearse: Annotated[bool | str, Field(union_mode="left_to_right")]  # so that the word True is no set
    parents: UserPath | None
    masks: UserPath | None
    seed: Seed
    out: UserPath | None
