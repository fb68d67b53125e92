"""The `recipe.*` settings, and the one function that settles them. conf/recipe/ holds their values and meanings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from penet.core.errors import UserError
from penet.core.settings import Frozen, Share, UserPath, defaults, validate
from penet.usage import options

NetworkName = Literal["cpen", "fpen", "road"]
_Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
# The two networks of `recipe=auto`. The large one learns more from each crop, at 3.5 times the cost.
SMALL = {key: defaults("recipe/fast")[key] for key in ("backbone", "width")}
LARGE = {"backbone": "resnet50.a1_in1k", "width": 96}
LONG_MINUTES = 45  # the two tie after an hour on 2 old cores, and sooner on anything faster


class ModelRecipe(Frozen):
    backbone: str | None
    pretrained: bool
    weights: UserPath | None
    depth: Annotated[int, Field(ge=8, le=64)]
    width: Annotated[int, Field(ge=8, le=1024)] | None
    freeze_stem: bool
    freeze_stage: bool
    most_chips: PositiveInt | Literal["paper"] | None
    most_in_chip: PositiveInt | None
    most_objects: PositiveInt | None


class LossRecipe(Frozen):
    heat_loss: Literal["quality", "focal"]
    box_loss: Literal["giou", "l1"]
    box_weight: NonNegativeFloat
    hierarchy: bool | None


class OptimizerRecipe(Frozen):
    epochs: PositiveFloat
    accumulate: PositiveInt
    optimizer: Literal["muon", "adamw"]
    learning_rate: PositiveFloat
    backbone_rate: Annotated[float, Field(gt=0, le=1)]
    weight_decay: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    schedule: Literal["linear", "steps"]
    averaging: Annotated[float, Field(ge=0, lt=1)]


class SamplingRecipe(Frozen):
    batch_size: PositiveInt | None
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


class Recipe(SamplingRecipe, OptimizerRecipe, LossRecipe, ModelRecipe):
    """How a network is built and trained. Each part of penet takes only the part of it that it needs."""

    @classmethod
    def preset(cls, name: str = "fast", /, **changes: Any) -> Recipe:
        """One of the recipes in conf/recipe/, as in `Recipe.preset("fast", hierarchy=True)`."""
        if name not in options("recipe"):
            raise UserError(f"recipe={name} is not available. Choose from {', '.join(options('recipe'))}.")
        return validate(cls, {**defaults(f"recipe/{name}"), **changes}, "recipe.")


def settle(
    recipe: Recipe,
    *,
    minutes: float | None = None,
    has_parents: bool = False,
    has_masks: bool = False,
    start: Mapping[str, Any] | None = None,
    earlier: Mapping[str, Any] | None = None,
    outdated: bool = False,
) -> Recipe:
    """The recipe with every choice made, apart from the sizes that `Spec.fit` takes from the data.

    Args:
        recipe: As it was asked for.
        minutes: FPEN's budget, from which a network that is left open is chosen.
        has_parents: Whether the user gave a class hierarchy, or sets to join.
        has_masks: Whether the user gave road masks for MRM.
        start: The spec, as plain values, of a checkpoint to fine-tune. It decides the network's shape.
        earlier: The recipe of the run to resume. It decides what is left open.
        outdated: Whether that run is from a release with other presets. It then keeps every value that the user has
            not chosen, which is any that a preset has.
    """
    given = dict(recipe)
    any_weights_fit = recipe.backbone is None and recipe.pretrained and not recipe.weights
    is_long = minutes is not None and minutes >= LONG_MINUTES
    choices = {**(LARGE if any_weights_fit and is_long else SMALL), "hierarchy": has_parents}
    values = given | {key: (earlier or choices)[key] for key in choices if given[key] is None}
    if earlier and outdated:
        presets = [dict(Recipe.preset(name)) for name in options("recipe")]
        values |= {key: earlier[key] for key in earlier if any(preset[key] == given[key] for preset in presets)}
    if has_masks:
        values["mrm"] = True
    if start:
        values |= {key: start[key] for key in ("backbone", "depth", "width")}
        if start["network"] == "cpen" and not start["fitted"]:
            values["cluster"] = None
    return Recipe.model_validate(values)
