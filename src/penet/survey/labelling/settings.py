"""A survey's files and how to label it. conf/survey.yaml holds the defaults and meanings."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from penet.core.settings import Frozen, UserPath
from penet.geo.features import MarkFields
from penet.survey.georeference.settings import Georeference

LARGEST_SIZE = 150.0  # metres of a stated height or width
EVERY_CLASS = ""


def _by_class(value: object) -> object:
    """Lets sizes be written as `2`, or as `sapling:2,tree:8`."""
    if value is None or isinstance(value, dict):
        return {str(name).casefold(): size for name, size in (value or {}).items()}
    pairs = (word.rpartition(":") for word in str(value).split(","))
    sizes = {name.strip().casefold(): size.strip() for name, _, size in pairs}
    if len(sizes) <= str(value).count(","):
        raise ValueError("give one number, or one for each class as in tree:8,sapling:1.5")
    return sizes


Sizes = Annotated[dict[str, Annotated[float, Field(ge=0, le=LARGEST_SIZE)]], BeforeValidator(_by_class)]


class SizeFields(Frozen):
    height_field: str | None
    width_field: str | None
    height: Sizes
    width: Sizes


class Survey(Georeference, MarkFields, SizeFields):
    cloud: UserPath
    objects: UserPath
    images: UserPath | None
    method: Literal["auto", "paper"]
    radius: Annotated[float, Field(gt=0, le=100)]
    edited: UserPath | None
