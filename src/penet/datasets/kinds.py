"""Every kind of data set, told apart by `data.name`."""

from typing import Annotated

from pydantic import Field

from penet.datasets.coco import Coco
from penet.datasets.joint import Joint
from penet.datasets.railway import Railway
from penet.datasets.uavdt import Uavdt
from penet.datasets.visdrone import VisDrone
from penet.datasets.yolo import Yolo

AnySource = Annotated[VisDrone | Uavdt | Coco | Yolo | Railway | Joint, Field(discriminator="name")]
