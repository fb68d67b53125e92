"""Tables as text: the CSV that we write, and rows of numbers as data sets publish them or spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.core.errors import UserError, reading


def to_csv(columns: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Text stays text: a spreadsheet would run a cell that starts like a formula."""
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    for row in chain([columns], rows):
        writer.writerow(f"'{v}" if isinstance(v, str) and v.startswith(tuple("=+-@\t\r")) else v for v in row)
    return content.getvalue()


def table(rows: list[dict[str, Any]], columns: Iterable[str]) -> str:
    return to_csv(columns, (row.values() for row in rows))


def numbered_fields(path: Path, what: str) -> list[tuple[int, list[str]]]:
    """Each line that holds something, by its number."""
    with reading(path, what):
        text = path.read_text(encoding="utf-8-sig").replace('"', "")
    if ";" in text and (doubt := re.search(r"(^|;)[1-9]\.\d{3}[;,]", text, re.MULTILINE)):
        number = text.count("\n", 0, doubt.end()) + 1
        raise UserError(f"{path}, line {number}: a point may mark thousands or decimals. Save it with no such marks.")
    if ";" in text or re.search(r"\d\t[-\d]", text):  # between semicolons or tabs, a comma is a decimal mark
        text = re.sub(r"[;\t]", ",", text.replace(",", "."))
    lines = enumerate((line.strip().rstrip(", \t") for line in text.splitlines()), 1)
    return [(number, line.split("," if "," in line else None)) for number, line in lines if line]


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    layout: str
    lines: list[int]
    values: Floats

    @classmethod
    def read(cls, path: Path, what: str, layout: str, least: int) -> Table:
        """The first `least` fields of each row. The others that `layout` names may be absent."""
        rows, most = numbered_fields(path, what), layout.count(",") + 1
        table = cls(path, layout, [number for number, _ in rows], np.zeros((len(rows), least)))
        table.require(np.array([least <= len(row) <= most for _, row in rows], bool), f"{most} fields are expected")
        for index, (_, row) in enumerate(rows):
            try:
                table.values[index] = row[:least]
            except ValueError:
                table.values[index] = np.nan
        table.require(np.abs(table.values).max(1, initial=0) < 1e9, "a field is not a number")
        return table

    def require(self, good: Mask, cause: str) -> None:
        if not good.all():
            raise UserError(f"{self.path}, line {self.lines[int(good.argmin())]}: {cause}. A row is {self.layout}.")

    def boxes(self, column: int) -> Floats:
        """xyxy from left, top, width and height."""
        corners, lengths = self.values[:, column : column + 2], self.values[:, column + 2 : column + 4]
        self.require(lengths.min(1) >= 0, "a size is negative")
        return np.hstack([corners, corners + lengths])

    def whole_numbers(self, column: int, name: str, allowed: range) -> Ints:
        values = self.values[:, column]
        good = (values == values.round()) & (values >= allowed.start) & (values < allowed.stop)
        self.require(good, f"{name} {values[~good][:1].sum():g} is not one of {allowed.start} to {allowed.stop - 1}")
        return values.astype(int)
