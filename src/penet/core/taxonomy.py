"""Class names, their ids in files, and their parents."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from penet.core.arrays import Mask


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
    def flat(cls, names: Iterable[str]) -> "Taxonomy":
        """Classes with no parents, numbered from 1."""
        names = tuple(names)
        return cls(names, tuple(range(1, len(names) + 1)), (None,) * len(names), (True,) * len(names))

    @classmethod
    def from_lists(cls, lists: dict[str, list[Any]]) -> "Taxonomy":
        return cls(**{field: tuple(values) for field, values in lists.items()})

    def to_lists(self) -> dict[str, list[Any]]:
        return {field: list(values) for field, values in asdict(self).items()}

    def __len__(self) -> int:
        return len(self.names)

    @property
    def channels(self) -> Mask:
        """(classes, heat maps): the maps on which an object of each class is a peak."""
        groups = list(dict.fromkeys(parent for parent in self.parents if parent))
        member = np.array([[parent == group for group in groups] for parent in self.parents], bool)
        return np.hstack([np.eye(len(self), dtype=bool), member.reshape(len(self), len(groups))])
