"""A detector's settings. conf/detector.yaml holds their defaults and meanings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from penet.core.settings import Frozen, Share, UserPath, listed
from penet.detection.thresholds import ShowScore

Precision = Literal["int8", "half", "full"]  # the least that is allowed
Runtime = Literal["auto", "openvino", "torch"]
PRESETS: dict[str, dict[str, Any]] = {
    "balanced": {},
    "fast": {"detail": 0.7},
    "accurate": {"min_score": 0.01},
}


def _names(value: object) -> object:
    return listed(value) if isinstance(value, str) else value


Classes = Annotated[Annotated[tuple[str, ...], Field(min_length=1)] | None, BeforeValidator(_names)]


class DetectorOptions(Frozen):
    preset: Literal["balanced", "fast", "accurate"]
    min_score: Share | None
    chip_score: Share | None
    chip_overlap: Share
    most_chips: PositiveInt | None
    closer: Annotated[float, Field(ge=0.05, le=4)] | None
    precision: Precision
    runtime: Runtime
    classes: Classes
    show_score: ShowScore

    def chosen(self) -> dict[str, Any]:
        """The fields of `InferenceConfig`: the preset's, unless given."""
        given = self.model_dump(include={"min_score", "chip_score", "chip_overlap", "most_chips"}, exclude_none=True)
        return PRESETS[self.preset] | given | ({"detail": 1.0} if self.closer else {})


class DetectorSettings(DetectorOptions):
    fpen: UserPath
    cpen: UserPath | None
