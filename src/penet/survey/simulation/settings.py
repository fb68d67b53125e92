"""What to simulate. conf/simulate.yaml holds the defaults and meanings."""

from typing import Annotated

from pydantic import Field

from penet.core.settings import Frozen, Seed

Length = Annotated[float, Field(ge=30, le=2000)]  # metres; OpenCV samples no texture over 32,767 pixels long


class Simulation(Frozen):
    seed: Seed
    length: Length
    step: Annotated[float, Field(ge=1)]
    width: Annotated[int, Field(ge=192, le=8192)]
    density: Annotated[float, Field(ge=5, le=1000)]
    cluttered: bool
    lamps: bool
    noise: Annotated[float, Field(ge=0, le=0.5)]
