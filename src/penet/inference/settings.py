"""A detector's settings. conf/detector.yaml holds their defaults and meanings."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from penet.core.settings import Frozen, Share, UserPath

Precision = Literal["int8", "half", "full"]  # the least that is allowed
Runtime = Literal["auto", "openvino", "torch"]
PRESETS: dict[str, dict[str, Any]] = {
    "balanced": {},
    "fast": {"closer": 0.7},
    "accurate": {"min_score": 0.01},
}


class DetectorOptions(Frozen):
    preset: Literal["balanced", "fast", "accurate"]
    min_score: Share | None
    chip_score: Share | None
    chip_overlap: Share
    most_chips: PositiveInt | None
    closer: Annotated[float, Field(ge=0.05, le=4)] | None
    precision: Precision
    runtime: Runtime

    def chosen(self) -> dict[str, Any]:
        """The fields of `InferenceConfig`: the preset's, unless given."""
        names = {"min_score", "chip_score", "chip_overlap", "most_chips", "closer"}
        return PRESETS[self.preset] | self.model_dump(include=names, exclude_none=True)


class DetectorSettings(DetectorOptions):
    fpen: UserPath
    cpen: UserPath | None
