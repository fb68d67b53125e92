"""What a user may say about a survey's frames. conf/georeference.yaml holds the defaults and meanings."""

from typing import Annotated

from pydantic import Field

from penet.core.settings import Frozen, UserPath


class Georeference(Frozen):
    cameras: UserPath
    cloud_crs: str | None
    height_offset: Annotated[float, Field(ge=-10_000, le=10_000)] | None
    datum_shift: str | None
