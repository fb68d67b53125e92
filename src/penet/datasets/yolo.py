"""A YOLO set: data.yaml, and for each photo a text file in the `labels` folder that mirrors `images`."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import yaml
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from penet.core.boxes import Boxes
from penet.core.errors import UserError, reading, require_path, some
from penet.core.files import visible_files
from penet.core.images import SUFFIXES, find_images, image_size, upright
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import console
from penet.datasets.photos import PhotoFinder
from penet.datasets.source import NamedSource, Split
from penet.datasets.splits import ValShare, select_beside_test, split_named
from penet.formats import yolo


class _Description(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    names: list[str] | dict[int, str]
    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = Field(None, validation_alias=AliasChoices("val", "valid", "validation"))
    test: str | list[str] | None = None
    kpt_shape: Any = None  # of a pose set


class Yolo(NamedSource):
    root: UserPath
    val_share: ValShare | None
    has_ids: ClassVar[bool] = False

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        labels = self._read(split, siblings=True)
        return labels, select_beside_test(labels, split, self.val_share, self._held_out)

    def load(self, split: Split) -> LabelSet:
        return select_beside_test(self._read(split, siblings=False), split, self.val_share, self._held_out)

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
        texts = _label_files(paths, report=split == "train")
        images = [
            _image(number, path, texts[path], home, taxonomy, bool(description.kpt_shape))
            for number, path in enumerate(paths, 1)
        ]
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
                description = _Description.model_validate({"names": text.strip().splitlines(), **_parts_in(folder)})
            names = dict(enumerate(description.names)) if isinstance(description.names, list) else description.names
            taxonomy = Taxonomy.flat(names.get(n, str(n)).strip() for n in range(min(max(names, default=0), 9999) + 1))
        return files[0], description, taxonomy


def _parts_in(folder: Path) -> dict[str, list[str]]:
    """For a set with no YAML file: its lists such as train.txt, or else its splits' folders, or else all of it."""
    lists = [path for path in folder.glob("*.txt", case_sensitive=False) if split_named(path.stem, whole=True)]
    folders = {path.parent for path in visible_files(folder, SUFFIXES)} if not lists else set()
    parts: dict[str, list[str]] = {}
    for path in sorted(lists or [path for path in folders if not folders & set(path.parents)]):
        parts.setdefault(split_named(path.relative_to(folder).as_posix()) or "train", []).append(str(path.absolute()))
    return parts or {"train": [str(folder.absolute())]}


def _photos(file: Path, description: _Description, entries: str | list[str] | None) -> list[Path]:
    """An entry is a folder or a list of photos. `path` may be another machine's, and some exports add a `../`."""
    found: list[Path] = []
    for entry in [entries] if isinstance(entries, str) else entries or []:
        homes = [file.parent / (description.path or "").replace("\\", "/"), file.parent]
        entry = entry.replace("\\", "/")
        places = [home / name for name in (entry.removeprefix("../"), entry) for home in homes]
        place = next((Path(os.path.abspath(place)) for place in places if place.exists()), None)  # noqa: PTH100
        if place is None:
            raise UserError(f"{file} names {entry}, which does not exist. Correct it, or its `path`.")
        if place.is_dir():
            found += find_images(place).values()
            continue
        with reading(place, "a list of photos"):
            names = [line.strip() for line in place.read_text("utf-8-sig").splitlines() if line.strip()]
        finder = PhotoFinder(place.parent)
        for name in names:
            listed = place.parent / name
            found.append(listed if listed.is_file() else finder.find(name, place.parent) or listed)
    return found


def _label_files(photos: list[Path], report: bool) -> dict[Path, Path | None]:
    """Each photo's: in the `labels` folder that mirrors `images`, or else beside it. With none it is background."""
    listings: dict[Path, dict[str, Path]] = {}
    found = {}
    for photo in photos:
        mirrored = Path(
            re.sub(r"(.*)/images(?=/|$)", r"\1/labels", photo.parent.as_posix(), count=1, flags=re.IGNORECASE)
        )
        for folder in {mirrored, photo.parent} - listings.keys():
            listings[folder] = {path.stem: path for path in folder.glob("[!.]*.txt", case_sensitive=False)}
        found[photo] = listings[mirrored].get(photo.stem) or listings[photo.parent].get(photo.stem)
    unused = {path for listing in listings.values() for path in listing.values()} - set(found.values())
    names = sorted(str(path) for path in unused if path.stem != "classes" and not split_named(path.stem, whole=True))
    if report and names:
        console.print(f"{len(names)} label files have no photo in train or val, and are left out: {some(names)}.")
    return found


def _image(
    number: int, path: Path, text: Path | None, home: Path, taxonomy: Taxonomy, has_keypoints: bool
) -> LabelledImage:
    """YOLO's labels are of the photo as viewers show it."""
    shown, turn = upright(path)
    boxes = yolo.read_labels(text, shown, len(taxonomy), has_keypoints) if text else Boxes.of(np.zeros((0, 4)))
    name = path.relative_to(home).as_posix()
    return LabelledImage(number, name, path, image_size(path), boxes.turned(turn.T, shown), group=name)
