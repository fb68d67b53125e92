"""A YOLO set: data.yaml, and for each photo a text file in the `labels` folder that mirrors `images`."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict

from penet.core.boxes import Boxes
from penet.core.errors import UserError, reading, require_path, some
from penet.core.images import find_images, image_size, upright
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.core.taxonomy import Taxonomy
from penet.datasets.source import NamedSource, Split
from penet.datasets.splits import ValShare, select_beside_test
from penet.formats import yolo


class _Description(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    names: list[str] | dict[int, str]
    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None


class Yolo(NamedSource):
    root: UserPath
    val_share: ValShare | None

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        labels = self._read(split, siblings=True)
        return labels, select_beside_test(labels, split, self.val_share)

    def load(self, split: Split) -> LabelSet:
        return select_beside_test(self._read(split, siblings=False), split, self.val_share)

    def _read(self, split: Split, siblings: bool) -> LabelSet:
        file, description, taxonomy = self._description()
        parts = {part: _photos(file, description, getattr(description, part)) for part in ("train", "val")}
        parts["test"] = _photos(file, description, description.test) if split in ("test", "all") else []
        if siblings and not parts["test"]:
            with suppress(UserError):  # exporters name a test folder whether or not there is one
                parts["test"] = _photos(file, description, description.test)
        # Some sets name the same photos twice. They are divided here.
        splits = {path: part for part in ("test", "val", "train") for path in parts[part]}
        home = Path(os.path.commonpath([path.parent for path in splits] or [file.parent]))
        paths = sorted(splits, key=lambda path: (splits[path] == "test", path))
        images = [_image(number, path, home, taxonomy) for number, path in enumerate(paths, 1)]
        if not any(len(image.boxes) for image in images):
            raise UserError(f"{file} leads to no labels. Each photo's .txt file belongs in `labels`, beside `images`.")
        return LabelSet(taxonomy, tuple(replace(image, split=splits[image.path]) for image in images))

    def _description(self) -> tuple[Path, _Description, Taxonomy]:
        require_path(self.root, "data.root")
        patterns = ("data.y*ml", "[!.]*.y*ml", "classes.txt", "*/classes.txt", "*.names")
        files = next(filter(None, (sorted(self.root.glob(pattern)) for pattern in patterns)), [])
        files = [self.root] if self.root.is_file() else files
        if len(files) != 1:
            found = some([file.name for file in files]) or "neither data.yaml nor classes.txt"
            raise UserError(f"data.root={self.root} holds {found}. Give the one file that names the classes.")
        with reading(files[0], "a YOLO set's description, with `names`, `train` and `val`", yaml.YAMLError):
            text = files[0].read_text(encoding="utf-8-sig")
            if files[0].suffix.lower() in (".yaml", ".yml"):
                description = _Description.model_validate(yaml.safe_load(text))
            else:
                folder = self.root if self.root.is_dir() else self.root.parent
                description = _Description(names=text.strip().splitlines(), train=str(folder.absolute()))
            names = dict(enumerate(description.names)) if isinstance(description.names, list) else description.names
            taxonomy = Taxonomy.flat(names.get(n, str(n)).strip() for n in range(min(max(names, default=0), 9999) + 1))
        return files[0], description, taxonomy


def _photos(file: Path, description: _Description, entries: str | list[str] | None) -> list[Path]:
    """An entry is a folder or a list of photos. `path` may be another machine's, and some exports add a `../`."""
    found: list[Path] = []
    for entry in [entries] if isinstance(entries, str) else entries or []:
        homes = [file.parent / (description.path or ""), file.parent]
        places = [home / name for name in (entry.removeprefix("../"), entry) for home in homes]
        place = next((Path(os.path.abspath(place)) for place in places if place.exists()), None)  # noqa: PTH100
        if place is None:
            raise UserError(f"{file} names {entry}, which does not exist. Correct it, or its `path`.")
        if place.is_dir():
            found += find_images(place).values()
            continue
        with reading(place, "a list of photos"):
            found += [place.parent / n.strip() for n in place.read_text("utf-8-sig").splitlines() if n.strip()]
    return found


def _image(number: int, path: Path, home: Path, taxonomy: Taxonomy) -> LabelledImage:
    """YOLO's labels are of the photo as viewers show it."""
    mirrored = Path("/labels/".join(path.as_posix().rsplit("/images/", 1)))
    text = next((file for p in (mirrored, path) if (file := p.with_suffix(".txt")).is_file()), None)
    shown, turn = upright(path)
    boxes = yolo.read_labels(text, shown, len(taxonomy)) if text else Boxes.of(np.zeros((0, 4)))
    name = path.relative_to(home).as_posix()
    return LabelledImage(number, name, path, image_size(path), boxes.turned(turn.T, shown), group=name)
