"""A survey's files and how to label it. conf/survey.yaml holds the defaults and meanings."""

from typing import Annotated, Literal

from pydantic import Field

from penet.core.settings import Frozen, UserPath


class Survey(Frozen):
    cameras: UserPath
    cloud: UserPath
    objects: UserPath
    images: UserPath
    method: Literal["auto", "paper"]
    radius: Annotated[float, Field(gt=0, le=100)]
    class_field: str
    id_field: str
    layers: str | None
    cloud_crs: str | None
    height_offset: Annotated[float, Field(ge=-10_000, le=10_000)] | None
    edited: UserPath | None
