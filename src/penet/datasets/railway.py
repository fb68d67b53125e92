"""A survey with marks as a data set: labelled on first use, cached, and split by place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from penet.core.labelled import LabelSet
from penet.core.terminal import console
from penet.datasets.source import NamedSource, Split
from penet.datasets.splits import TestShare, ValShare, by_place, select
from penet.survey.labelling.settings import Survey

if TYPE_CHECKING:
    from penet.survey.labelling.pipeline import Labelling


class SplitSurvey(Survey):
    val_share: ValShare
    test_share: TestShare

    def label(self, edited: Sequence[Path] = ()) -> Labelling:
        from penet.survey.labelling.pipeline import label_survey

        labelling = label_survey(self, edited)
        return replace(labelling, labels=by_place(labelling.labels, self.val_share, self.test_share))


class Railway(SplitSurvey, NamedSource):
    @cached_property
    def labelling(self) -> Labelling:
        labelling = self.label()
        console.print(labelling.summary())
        return labelling

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        return self.labelling.labels, select(self.labelling.labels, split)
