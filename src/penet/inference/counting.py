"""The counts of `penet predict`, by class, image and zone: their files, and what is printed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.arrays import Ints
from penet.core.files import write_text
from penet.core.labelled import LabelledImage
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import MOST_ROWS, print_table
from penet.formats.tables import to_csv

MOST_CLASSES = 6  # that a printed line names


@dataclass(frozen=True, eq=False)
class Counts:
    """Objects by class in each of some places."""

    kind: str  # of place: "image" or "zone"
    places: list[str]
    classes: list[str]
    table: Ints  # (places, classes)
    facts: Mapping[str, Sequence[object]]  # further columns

    @classmethod
    def of_images(cls, images: Sequence[LabelledImage], taxonomy: Taxonomy) -> Counts:
        table = np.array([np.bincount(image.boxes.labels, minlength=len(taxonomy)) for image in images])
        classes = np.compress(taxonomy.scored, taxonomy.names).tolist()
        return cls("image", [image.name for image in images], classes, table[:, list(taxonomy.scored)], {})

    def write(self, path: Path) -> None:
        """A row for each place, with a column for each class."""
        own = [self.kind, *self.facts, "total"]
        columns = own + [f"{name} (class)" if name in own else name for name in self.classes]
        starts = zip(self.places, *self.facts.values(), self.table.sum(1).tolist(), strict=True)
        rows = ([*start, *row.tolist()] for start, row in zip(starts, self.table, strict=True))
        write_text(path, to_csv(columns, rows))

    def totals(self, thresholds: Mapping[str, float]) -> list[dict[str, Any]]:
        """A row for each class."""
        totals = zip(self.classes, self.table.sum(0).tolist(), strict=True)
        return [{"class": name, "count": count, "threshold": thresholds[name]} for name, count in totals]

    def show(self, file: Path) -> None:
        rows = [
            {self.kind: place, "total": int(row.sum()), "by class": self._words(row)}
            for place, row in zip(self.places[:MOST_ROWS], self.table, strict=False)
        ]
        print_table(rows, file, len(self.places))

    def _words(self, row: Ints) -> str:
        labels = np.argsort(-row, kind="stable")[: np.count_nonzero(row)]
        words = [f"{row[label]} {self.classes[label]}" for label in labels[:MOST_CLASSES]]
        rest = int(row[labels[MOST_CLASSES:]].sum())
        return ", ".join(words + [f"{rest} of other classes"] * bool(rest))
