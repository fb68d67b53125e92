"""A survey with marks as a data set: labelled on first use, cached, and split by place."""

import hashlib
from pathlib import Path
from typing import Literal

import platformdirs

from penet import survey
from penet.core.files import visible_files, write_json
from penet.core.images import SUFFIXES
from penet.core.labelled import LabelSet
from penet.core.terminal import console
from penet.datasets.source import Source, Split
from penet.datasets.splits import ValShare, select
from penet.formats import coco
from penet.survey.settings import Survey


class Railway(Survey, Source):
    name: Literal["railway"]
    val_share: ValShare

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        cached = platformdirs.user_cache_path("penet") / "labels" / f"{self._key()}.json"
        if not cached.is_file():
            from penet.survey.labelling import label_survey

            labelling = label_survey(self)
            console.print(labelling.summary())
            write_json(cached, coco.to_file(labelling.labels, self.images, cached.parent))
        labels = coco.read(cached, self.images)
        return labels, select(labels, split, self.val_share)

    def _key(self) -> str:
        """Changes with the settings, with any input file, and with the code that makes labels."""
        from penet.survey.cameras import find_calibration

        project = find_calibration(self.cameras).parent
        files = [
            *sorted(path for path in project.iterdir() if path.suffix.lower() in (".txt", ".bin", ".xyz", ".prj")),
            self.cloud,
            # A Shapefile and a GeoPackage are several files with one stem.
            *sorted(path for path in self.objects.parent.glob("*") if path.stem == self.objects.stem),
            *visible_files(self.objects, ("",)),
            *visible_files(self.images, SUFFIXES),
            *visible_files(Path(survey.__file__).parent, (".py",)),
        ]
        stamps = [
            (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()
        ]
        return hashlib.sha256(repr((self.model_dump_json(exclude={"val_share"}), stamps)).encode()).hexdigest()[:32]
