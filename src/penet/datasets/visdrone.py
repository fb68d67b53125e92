"""VisDrone2019-DET in its native layout: `VisDrone2019-DET-<split>/{images,annotations}`."""

import re
from pathlib import Path

from penet.core.errors import UserError, require_folder, some
from penet.core.files import visible_files
from penet.core.images import find_images, image_size
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.datasets.source import NamedSource, Split
from penet.formats import visdrone

NOTICE = (
    "VisDrone2019-DET is by the AISKYEYE team, Tianjin University (github.com/VisDrone/VisDrone-Dataset). "
    "Its licence is CC BY-NC-SA 3.0: for academic use, not commercial."
)


class VisDrone(NamedSource):
    root: UserPath | None
    url: str

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        folder = _folder(self.root or self._downloaded(split), split)
        photos = find_images(folder / "images")
        texts = {path.stem: path for path in visible_files(folder / "annotations", (".txt",))}
        if unpaired := sorted({path.stem for path in photos.values()} ^ set(texts)):
            raise UserError(
                f"{folder}: images/ and annotations/ do not pair up for {some(unpaired)}. "
                "Every image needs a .txt file of the same name, and every .txt file an image."
            )
        images = (
            # The first seven digits of a name identify its flight.
            LabelledImage(number, name, path, image_size(path), *visdrone.read_labels(texts[path.stem]), path.stem[:7])
            for number, (name, path) in enumerate(photos.items(), 1)
        )
        labels = LabelSet(visdrone.TAXONOMY, tuple(images))
        return labels, labels

    def _downloaded(self, split: Split) -> Path:
        from penet.datasets.download import fetch_archive

        if split == "all":
            raise UserError("split=all needs data.root, the folder of one VisDrone split.")
        name = f"VisDrone2019-DET-{split.replace('test', 'test-dev')}"
        return fetch_archive(f"{self.url.rstrip('/')}/{name}.zip", NOTICE)


def _folder(root: Path, split: Split) -> Path:
    """The split's folder: the root itself, or up to two levels down, as archive tools unpack it."""
    require_folder(root, "data.root")
    nearby = [root] if split == "all" else [root, *root.glob("*/"), *root.glob("*/*/")]
    found = [
        folder
        for folder in nearby
        if (folder / "images").is_dir() and (folder / "annotations").is_dir()
        if split == "all" or re.search(rf"(^|[-_ ]){split}(-dev)?$", folder.absolute().name.lower())
    ]
    if len(found) > 1:
        raise UserError(f"data.root={root} has several {split} folders: {some(list(map(str, found)))}. Keep one.")
    if not found:
        expected = "" if split == "all" else f"VisDrone2019-DET-{split.replace('test', 'test-dev')}/"
        raise UserError(
            f"data.root={root} has no {expected}images with {expected}annotations beside it. "
            "Unpack the VisDrone2019-DET archives there, or correct the path."
        )
    return found[0]
