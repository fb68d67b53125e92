"""What every kind of data set offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self

from penet.core.labelled import HeldOut, LabelSet
from penet.core.settings import Frozen, defaults, explained

Split = Literal["train", "val", "test", "all"]


class Source(ABC):
    """A data set. One of your own needs only `load`."""

    paper_chips: ClassVar[int] = 10  # the most chips in a photo under `recipe=paper`

    @abstractmethod
    def load(self, split: Split) -> LabelSet:
        """The photos of one split, with their boxes. Every split has the same taxonomy."""

    def load_for_training(self, split: Split) -> LabelSet:
        """Unlike scoring, training needs the photos, and may do with some of them."""
        return self.load(split)

    def following(self, held_out: HeldOut) -> Self:
        """This set, divided as it was for a network that has been trained. Most sets have only one division."""
        return self


class NamedSource(Source, Frozen):
    """A kind that `data=` names. Its fields are its `data.*` settings, and conf/data/<name>.yaml has their defaults."""

    name: str
    has_ids: ClassVar[bool] = True  # whether a number in a results list is an image id, not a file's stem
    _held_out: HeldOut = ()

    def __init__(self, /, **given: Any) -> None:
        values = {**defaults(f"data/{type(self).__name__.lower()}"), **given}
        with explained(values, "data."):
            super().__init__(**values)

    @abstractmethod
    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        """Every image that is stored together with `split`, which predictions may cover too; and `split` alone."""

    def load(self, split: Split) -> LabelSet:
        return self.load_with_siblings(split)[1]

    def following(self, held_out: HeldOut) -> Self:
        source = self.model_copy()
        source._held_out = held_out
        return source
