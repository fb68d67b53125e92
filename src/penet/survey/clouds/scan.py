"""One pass over a cloud of any size, kept in the cache: the space it fills, and its points near the marks.

Points are filed by square of the map, so a later run reads a moved or new mark's points without that pass.
"""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from penet.core import cache
from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import grown
from penet.core.files import atomic
from penet.core.parallel import forked_map, workers
from penet.core.terminal import track
from penet.geo.frames import Frame, convert
from penet.survey import clouds
from penet.survey.clouds import Tile, parts
from penet.survey.clouds.occupancy import FRACTION, Occupancy, fixed_point, from_fixed_point
from penet.survey.clouds.parts import Block

SLACK = 2.0  # metres filed beyond what was asked for, into which a mark may move
_SQUARE = FRACTION + 2  # a square is 4 m a side: the low bits of x and y are the place within it
_WITHIN = (1 << _SQUARE) - 1
_SIEVE = 10  # low bits of a square's column and row, by which most points are dropped without a search
_SMALL = 2_000_000  # bytes of a cloud that is not worth sharing out
_Extents = dict[tuple[int, int], Floats]  # the box around each block of each tile
_SLICE = 62_500  # points; work on so few stays in the processor's cache


@dataclass(frozen=True, eq=False)
class _Shelf:
    """What one pass filed. Each worker wrote a file of its own."""

    files: list[Path]
    covered: Ints  # the squares of which it holds every point
    runs: Ints  # (4, N), by square: the square, the file, the first record and the count

    def read(self, square: int) -> Ints:
        own, pieces = slice(*np.searchsorted(self.runs[0], [square, square + 1])), []
        for index, runs in groupby(self.runs[1:, own].T.tolist(), itemgetter(0)):
            with self.files[index].open("rb", buffering=0) as file:
                for _, start, count in runs:
                    file.seek(8 * start)
                    pieces.append(file.read(8 * count))
        return np.frombuffer(b"".join(pieces), np.int64)


class Scan:
    def __init__(self, tiles: list[Tile], frame: Frame, origin: Floats) -> None:
        self._tiles, self._frame, self._origin = tiles, frame, origin
        self.key = cache.key(
            "scan", parts.BLOCK, frame, origin, *(p for tile in tiles for p in (tile.path, tile.frame))
        )
        self._shelves = [shelf for path in sorted(cache.folder().glob(f"{self.key}.*.npz")) if (shelf := _shelf(path))]
        self._space: Occupancy | None = None
        self._extents: _Extents = {}
        if path := cache.lookup(f"{self.key}-space.npz"):
            with np.load(path) as saved:
                self._space = Occupancy(origin, saved["keys"], saved["masks"])
                self._extents = dict(zip(map(tuple, saved["blocks"].tolist()), saved["extents"], strict=True))

    @property
    def space(self) -> Occupancy:
        assert self._space is not None, "gather comes first"
        return self._space

    def gather(self, boxes: Floats) -> None:
        """Have the points in these boxes at hand. Only the blocks that hold missing ones are read."""
        covered = np.concatenate([np.zeros(0, int), *(shelf.covered for shelf in self._shelves)])
        missing = np.array([box for box in boxes if not np.isin(self._squares_in(box), covered).all()]).reshape(-1, 4)
        if not len(missing) and self._space is not None:
            return
        boxes = grown(missing, SLACK)
        wanted = np.setdiff1d(np.concatenate([np.zeros(0, int), *map(self._squares_in, boxes)]), covered)
        name, size = f"{self.key}.{uuid.uuid4().hex[:8]}", sum(tile.path.stat().st_size for tile in self._tiles)
        shares = workers() if size > _SMALL and all(tile.shareable for tile in self._tiles) else 1
        files = [f"{name}.{share}.bin" for share in range(shares)]
        with cache.writing() as scratch:
            sift = partial(self._sift, grown(boxes, 4), wanted, [scratch / file for file in files])
            runs, spaces, extents = zip(*forked_map(sift, range(len(files))), strict=True)
            if self._space is None:
                self._space = space = Occupancy.union([part for share in spaces for part in share])
                self._extents = {block: extent for share in extents for block, extent in share.items()}
                blocks: Any = {"blocks": list(self._extents), "extents": list(self._extents.values())}
                np.savez(scratch / f"{self.key}-space.npz", keys=space.keys, masks=space.masks, **blocks)
            table = np.hstack(runs)
            table = table.take(np.argsort(table[0], kind="stable"), 1)
            np.savez(scratch / f"{name}.npz", files=len(files), covered=wanted, runs=table)
        self._shelves.append(_Shelf([cache.folder() / file for file in files], wanted, table))

    def points_in(self, box: Floats) -> tuple[Floats, Mask]:
        """At least the points in a box that was gathered, and which of them the cloud classes as ground."""
        squares, records = self._squares_in(box), []
        for square in squares.tolist():
            shelf = next(s for s in self._shelves if square in s.covered[np.searchsorted(s.covered, square) :][:1])
            # Sorted, so that no result depends on the order or the tiling of the cloud.
            records.append(np.sort(shelf.read(square)))
        return _unpacked(np.concatenate(records), np.repeat(squares, list(map(len, records))), self._origin)

    def _squares_in(self, box: Floats) -> Ints:
        corners = np.column_stack([np.reshape(box, (2, 2)), [0, 0]])
        (x1, x2), (y1, y2), _ = (fixed_point(corners, self._origin) >> _SQUARE).tolist()
        return _square_keys(np.arange(x1, x2 + 1)[:, None], np.arange(y1, y2 + 1)).ravel()

    def _blocks(self, boxes: Floats, share: int, shares: int) -> Iterator[tuple[tuple[int, int], Block]]:
        """One worker's blocks, in metres: on the first pass of all, and after that of those that reach into a box."""
        touching = {
            block
            for block, extent in self._extents.items()
            if ((boxes[:, :2] <= extent[2:]) & (boxes[:, 2:] >= extent[:2])).all(1).any()
        }

        def is_wanted(index: int, number: int) -> bool:
            return (index + number) % shares == share and (self._space is None or (index, number) in touching)

        for index in range(len(self._tiles)) if self._space is None else sorted({index for index, _ in touching}):
            tile = self._tiles[index]
            for block in clouds.read_blocks(tile.path, partial(is_wanted, index)):
                yield (index, block.number), replace(block, points=convert(block.points, tile.frame, self._frame))

    def _sift(
        self, boxes: Floats, wanted: Ints, files: list[Path], share: int
    ) -> tuple[Ints, list[Occupancy], _Extents]:
        """One worker's part of a pass. It writes the points of the wanted squares, and returns their runs."""
        picker, runs, extents = _Picker(wanted), [np.zeros((2, 0), int)], {}
        filled: list[Occupancy] = []
        blocks = self._blocks(boxes, share, len(files))
        with atomic(files[share]) as scratch, scratch.open("wb") as file:
            for place, block in blocks if share else track(blocks, "Reading the cloud"):
                ranks, records = [], []
                for part in (slice(start, start + _SLICE) for start in range(0, len(block.points), _SLICE)):
                    fixed = fixed_point(block.points[part], self._origin)
                    index, rank = picker.pick(fixed)
                    ranks.append(rank)
                    records.append(
                        _packed(fixed.take(index, 1), block.ground is not None and block.ground[part][index])
                    )
                    if self._space is None:
                        filled.append(Occupancy.of(fixed, self._origin))
                ranked, (x, y, _) = np.concatenate(ranks), block.points.T
                file.write(np.concatenate(records)[np.argsort(ranked, kind="stable")].data)
                counts = np.bincount(ranked, minlength=len(wanted))
                runs.append(np.array([wanted, counts])[:, counts > 0])
                extents[place] = np.array([x.min(), y.min(), x.max(), y.max()])
                if filled and sum(len(part) for part in filled) > 2 * len(filled[0]) + 1_000_000:
                    filled = [Occupancy.union(filled)]
        squares, counts = np.hstack(runs)
        table = np.array([squares, np.full_like(squares, share), counts.cumsum() - counts, counts])
        return table, filled and [Occupancy.union(filled)], extents


class _Picker:
    """Finds the points that lie in the wanted squares."""

    def __init__(self, wanted: Ints) -> None:
        self._wanted = wanted
        self._ranks = np.zeros(1 << 2 * _SIEVE, np.min_scalar_type(len(wanted)))  # short integers sort in linear time
        self._ranks[self._slot(wanted >> 32, wanted)] = np.arange(1, len(wanted) + 1)

    @staticmethod
    def _slot(columns: Ints, rows: Ints) -> Ints:
        return (columns & (1 << _SIEVE) - 1) << _SIEVE | rows & (1 << _SIEVE) - 1

    def pick(self, fixed: Ints) -> tuple[Ints, Ints]:
        """Their indices, and the place of their squares among the wanted ones."""
        columns, rows = fixed[:2] >> _SQUARE
        guesses = self._ranks.take(self._slot(columns, rows))
        index = np.flatnonzero(guesses)
        squares, ranks = _square_keys(columns.take(index), rows.take(index)), guesses.take(index) - 1
        if (wrong := self._wanted.take(ranks) != squares).any():  # squares 4 km apart share a slot
            ranks[wrong] = np.searchsorted(self._wanted, squares[wrong]).clip(max=len(self._wanted) - 1)
            right = self._wanted.take(ranks) == squares
            return index[right], ranks[right]
        return index, ranks


def _square_keys(columns: Ints, rows: Ints) -> Ints:
    return columns.astype(np.int64) << 32 | rows


def _packed(fixed: Ints, ground: Mask | bool) -> Ints:
    """A point in 8 bytes: its place within its square, whether it is ground, and its height."""
    x, y, z = fixed
    return np.asarray((((x & _WITHIN) << _SQUARE | y & _WITHIN) << 1 | ground).astype(np.int64) << 32 | z)


def _unpacked(records: Ints, squares: Ints, origin: Floats) -> tuple[Floats, Mask]:
    x = squares >> 32 << _SQUARE | records >> 33 + _SQUARE
    y = (squares & 0xFFFFFFFF) << _SQUARE | records >> 33 & _WITHIN
    return from_fixed_point(np.array([x, y, records & 0xFFFFFFFF]), origin), (records & 1 << 32) != 0


def _shelf(index: Path) -> _Shelf | None:
    """None if part of it has been pruned."""
    if not cache.lookup(index.name):
        return None
    with np.load(index) as saved:
        files = [index.with_suffix(f".{share}.bin") for share in range(saved["files"])]
        return _Shelf(files, saved["covered"], saved["runs"]) if all(cache.lookup(f.name) for f in files) else None
