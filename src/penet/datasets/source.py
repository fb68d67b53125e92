"""What every kind of data set offers."""

from abc import abstractmethod
from typing import Literal

from penet.core.labelled import LabelSet
from penet.core.settings import Frozen

Split = Literal["train", "val", "test", "all"]


class Source(Frozen):
    """The `data.*` settings of one kind of data set."""

    @abstractmethod
    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        """Every image that is stored together with `split`, which predictions may cover too; and `split` alone."""

    def load(self, split: Split) -> LabelSet:
        return self.load_with_siblings(split)[1]

    def load_for_training(self, split: Split) -> LabelSet:
        """Unlike scoring, training needs the photos, and may do with some of them."""
        return self.load(split)
