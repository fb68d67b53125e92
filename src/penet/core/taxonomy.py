"""Class names, their ids in files, and their parents."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from penet.core.arrays import Ints, Mask
from penet.core.boxes import Boxes
from penet.core.errors import UserError, some


@dataclass(frozen=True)
class Taxonomy:
    """A label is an index into these tuples. FPEN has a heat map for each class, then one for each parent."""

    names: tuple[str, ...]
    ids: tuple[int, ...]
    parents: tuple[str | None, ...]
    scored: tuple[bool, ...]  # False for a class that is learnt, but never reported or scored

    def __post_init__(self) -> None:
        if {len(set(self.names)), len(set(self.ids)), len(self.parents), len(self.scored)} != {len(self.names)}:
            raise ValueError("every class needs a name and an id of its own")

    @classmethod
    def flat(cls, names: Iterable[str]) -> Taxonomy:
        """Classes with no parents, numbered from 1."""
        names = tuple(names)
        return cls(names, tuple(range(1, len(names) + 1)), (None,) * len(names), (True,) * len(names))

    @classmethod
    def from_lists(cls, lists: dict[str, list[Any]]) -> Taxonomy:
        return cls(**{field: tuple(values) for field, values in lists.items()})

    def to_lists(self) -> dict[str, list[Any]]:
        return {field: list(values) for field, values in asdict(self).items()}

    def under(self, parents: Mapping[str, str]) -> Taxonomy:
        """With `parents`, by class name in lower case, in place of its own."""
        return replace(self, parents=tuple(parents.get(name.casefold()) for name in self.names))

    def translation(self, other: Taxonomy, owner: str) -> Callable[[Boxes], Boxes]:
        """To `other`'s labels, by name. Classes that it lacks are left out. `owner` is who has this taxonomy."""
        labels = {name.casefold(): label for label, name in enumerate(other.names)}
        lookup = np.array([labels.get(name.casefold(), -1) for name in self.names], int)
        if len(self) and (lookup < 0).all():
            raise UserError(
                f"{owner} has the classes {some(list(self.names))}, but the data set has {some(list(other.names))}. "
                "Use the kind of data that the detector was trained for."
            )
        return lambda boxes: replace(boxes, labels=lookup[boxes.labels])[lookup[boxes.labels] >= 0]

    def labels_of(self, names: Iterable[str], setting: str) -> list[int]:
        """For the class names in a user's `setting`, in any letter case."""
        own = {name: label for label, name in enumerate(self.names) if self.scored[label]}
        labels = {name.casefold(): label for name, label in own.items()} | own
        found = {name: labels.get(name, labels.get(name.casefold(), -1)) for name in names}
        if unknown := [name for name, label in found.items() if label < 0]:
            raise UserError(f"{setting} names {some(unknown)}, but the classes are {some(list(own), 20)}.")
        return list(found.values())

    def __len__(self) -> int:
        return len(self.names)

    @property
    def families(self) -> Ints:
        """A number for each class, which those of one parent share: a detector easily confuses them."""
        keys = [f"{parent}/" if parent else name for name, parent in zip(self.names, self.parents, strict=True)]
        return np.array([keys.index(key) for key in keys], int)

    @property
    def channels(self) -> Mask:
        """(classes, heat maps): the maps on which an object of each class is a peak."""
        groups = list(dict.fromkeys(parent for parent in self.parents if parent))
        member = np.array([[parent == group for group in groups] for parent in self.parents], bool)
        return np.hstack([np.eye(len(self), dtype=bool), member.reshape(len(self), len(groups))])
