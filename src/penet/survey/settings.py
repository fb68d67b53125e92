"""A survey's files and how to label it. conf/survey.yaml holds the defaults and meanings."""

from typing import Annotated, Literal

from pydantic import Field

from penet.core.settings import Frozen, UserPath


class Georeference(Frozen):
    cameras: UserPath
    cloud_crs: str | None
    height_offset: Annotated[float, Field(ge=-10_000, le=10_000)] | None


class MarkFields(Frozen):
    class_field: str
    id_field: str
    layers: str | None


class Survey(Georeference, MarkFields):
    cloud: UserPath
    objects: UserPath
    images: UserPath
    method: Literal["auto", "paper"]
    radius: Annotated[float, Field(gt=0, le=100)]
    edited: UserPath | None
