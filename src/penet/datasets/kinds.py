"""Every kind of data set, told apart by `data.name`."""

from typing import Annotated

from pydantic import Field

from penet.datasets.coco import Coco
from penet.datasets.railway import Railway
from penet.datasets.visdrone import VisDrone

AnySource = Annotated[VisDrone | Coco | Railway, Field(discriminator="name")]
