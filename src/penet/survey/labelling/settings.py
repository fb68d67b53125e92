"""A survey's files and how to label it. conf/survey.yaml holds the defaults and meanings."""

from typing import Annotated, Literal

from pydantic import Field

from penet.core.settings import Frozen, UserPath
from penet.survey.georeference.settings import Georeference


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
