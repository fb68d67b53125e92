"""How a layer labels a map. conf/orthomosaic.yaml holds the defaults and meanings."""

from typing import Annotated, Literal

from pydantic import Field

from penet.core.settings import UserPath
from penet.geo.features import MarkFields
from penet.survey.labelling.settings import Sizes


class MapMarking(MarkFields):
    size: Sizes
    size_field: str | None
    area: Annotated[Literal["auto", "all"] | UserPath, Field(union_mode="left_to_right")]
    tile: Annotated[int, Field(ge=64, le=16384)]
