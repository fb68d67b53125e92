"""What a user may say about a survey's frames. conf/georeference.yaml holds the defaults and meanings."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from penet.core.settings import Frozen, UserPath, between_commas

_Metres = Annotated[float, Field(ge=-10_000, le=10_000)]


def _three(value: object) -> object:
    if value is None:
        return None
    if not isinstance(parts := between_commas(value), list | tuple) or len(parts) != 3:
        raise ValueError("give three numbers: the metres east, north and up")
    return parts


class Georeference(Frozen):
    cameras: UserPath
    cloud_crs: str | None
    height_offset: _Metres | None
    camera_offset: Annotated[tuple[_Metres, _Metres, _Metres] | None, BeforeValidator(_three)]
    datum_shift: str | None
