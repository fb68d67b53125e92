"""A stretch of double track along x, built from rods and balls. Metres; z is up."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints

CLASSES = ("gate", "pole")
TRACKS = (-2.2, 2.2)  # y of each track's middle
SPAN = 30.0  # between supports
WIRE_HEIGHTS = (5.6, 6.9)  # contact wire and messenger
HALF_WIDTH = 26.0  # of the strip that has vegetation and a cloud
STREET = 19.0  # y of the row of lamps
UP = np.array([0.0, 0, 1])
CLUTTER = -1  # the owner of rods that belong to no asset


@dataclass(frozen=True)
class Asset:
    name: str
    mark: Any  # as a surveyor would draw it: a point near a pole's foot, a loose polygon around a gate
    place: tuple[float, float]  # where it truly stands


@dataclass(frozen=True, eq=False)
class Scene:
    """A rod is a cylinder; with both ends in one place it is a ball."""

    length: float
    slope: Floats  # the ground's rise for each metre of x and y
    assets: list[Asset]
    ends: Floats  # (N, 2, 3)
    radii: Floats
    colours: Floats  # RGB
    owners: Ints  # an index into `assets`, or CLUTTER

    def ground(self, plan: Floats) -> Floats:
        return plan @ self.slope

    def surface(self, which: Any, density: float, rng: np.random.Generator) -> Floats:
        """Random points on the chosen rods, `density` to a square metre. Even a wire gets a row of them."""
        start, axis, radii = self.ends[which, 0], np.diff(self.ends[which], axis=1)[:, 0], self.radii[which]
        lengths = np.linalg.norm(axis, axis=1)
        area = np.where(lengths > 0, 2 * np.pi * radii * lengths, np.pi * radii**2)  # foliage is porous
        rod = np.repeat(np.arange(len(radii)), rng.poisson(np.maximum(density * area, 1.5 * density**0.5 * lengths)))
        unit = (axis / np.maximum(lengths, 1e-9)[:, None])[rod]
        outward = rng.normal(size=(len(rod), 3))
        outward -= unit * (outward * unit).sum(1, keepdims=True)
        outward *= (radii[rod] / np.linalg.norm(outward, axis=1))[:, None]
        return np.asarray(start[rod] + axis[rod] * rng.random((len(rod), 1)) + outward)


def build_scene(length: float, rng: np.random.Generator, cluttered: bool = False, lamps: bool = False) -> Scene:
    builder = _Builder(rng)
    stations = np.arange(SPAN / 2, length, SPAN)
    for number, x in enumerate(stations):
        if number % 3 == 1:
            builder.gate(x + rng.uniform(-3, 3))
        else:
            for side in (-1, 1):
                builder.pole(x + side * rng.uniform(3, 7), side)
    if lamps:
        builder.street(length)
    if cluttered:
        builder.catenary(length)
        builder.growth()
    else:
        builder.wires(length)
    for _ in range(round(length / 5)):
        builder.tree(rng.uniform(-10, length + 10), rng.choice([-1, 1]) * rng.uniform(9.5, HALF_WIDTH - 3))
    for _ in range(round(length / 2.5)):
        builder.bush(rng.uniform(-10, length + 10), rng.choice([-1, 1]) * rng.uniform(7.2, HALF_WIDTH - 2))
    ends, radii, colours, owners = map(np.array, zip(*builder.rods, strict=True))
    slope = rng.uniform(-1, 1, 2) * (0.01, 0.03)
    ends[..., 2] += ends[..., :2] @ slope
    return Scene(length, slope, builder.assets, ends, radii, colours, owners)


class _Builder:
    """Collects rods, with heights above the ground."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.assets: list[Asset] = []
        self.rods: list[tuple[Floats, float, Floats, int]] = []

    def rod(self, start: Any, end: Any, radius: float, colour: Floats, owner: int = CLUTTER) -> None:
        """In pieces of about a metre, so that each can be drawn straight and at one depth."""
        joints = np.linspace(start, end, 2 + int(np.linalg.norm(np.subtract(end, start)) / 1.2))
        self.rods += [(joints[i : i + 2], radius, colour, owner) for i in range(len(joints) - 1)]

    def paint(self) -> Floats:
        paints = [(200, 200, 195), (165, 170, 178), (215, 205, 150), (70, 90, 110)]
        return np.asarray(self.rng.choice(paints) * self.rng.uniform(0.85, 1.1))

    def pole(self, x: float, side: int) -> None:
        rng, owner, paint = self.rng, len(self.assets), self.paint()
        y, track = side * rng.uniform(5.0, 5.8), TRACKS[side > 0]
        low, high = WIRE_HEIGHTS
        self.rod((x, y, 0), (x, y, rng.uniform(7.8, 9.8)), rng.uniform(0.14, 0.2), paint, owner)
        for at_mast, at_wire in ((high + 0.3, high), (low - 0.4, high), (low + 0.1, low)):
            self.rod((x, y, at_mast), (x, track, at_wire), 0.055, paint, owner)
        self.assets.append(Asset("pole", shapely.Point(rng.normal((x, y), 0.12)), (x, y)))

    def gate(self, x: float) -> None:
        rng, owner, paint = self.rng, len(self.assets), self.paint()
        left, right, top = -rng.uniform(5.0, 6.2), rng.uniform(5.0, 6.2), rng.uniform(8.4, 9.4)
        for y in (left, right):
            self.rod((x, y, 0), (x, y, top), 0.2, paint, owner)
        for z in (top, top - 0.9):
            self.rod((x, left, z), (x, right, z), 0.09, paint, owner)
        joints = [(x, y, top - 0.9 * (index % 2)) for index, y in enumerate(np.linspace(left, right, 13))]
        for start, end in pairwise(joints):
            self.rod(start, end, 0.045, paint, owner)
        for track in TRACKS:
            self.rod((x, track, top - 0.9), (x, track, WIRE_HEIGHTS[0]), 0.05, paint, owner)
        self.assets.append(
            Asset("gate", shapely.box(x - 0.8, left - 0.7, x + 0.8, right + 0.7), (x, (left + right) / 2))
        )

    def street(self, length: float) -> None:
        """Lamps, signal masts and utility poles in turn. Cables hang between the utility poles."""
        rng, held = self.rng, []
        for number, x in enumerate(np.arange(8, length, SPAN / 2)):
            foot = np.array([x + rng.uniform(-2, 2), STREET + rng.uniform(-1, 1), 0])
            turn = rng.normal(-np.pi / 2, 0.4)
            out = np.array([np.cos(turn), np.sin(turn), 0])
            axis = np.array([*rng.normal(0, 0.015, 2), 1])
            self.assets.append(Asset("pole", shapely.Point(rng.normal(foot[:2], 0.12)), (foot[0], foot[1])))
            if number % 3 == 0:
                self.lamp(foot, axis, out)
            elif number % 3 == 1:
                self.signal(foot, axis, out)
            else:
                held.append(self.utility_pole(foot, axis, out))
        along = np.linspace(0, 1, 13)[:, None]
        for here, there in pairwise([held[0] - (45, 0, 0), *held, held[-1] + (45, 0, 0)] if held else []):
            for start, end in zip(here, there, strict=True):
                for ends in pairwise(start + along * (end - start) - along * (1 - along) * (0, 0, 2.4)):
                    self.rod(*ends, 0.012, np.array([55.0, 50, 48]))

    def part(self, start: Floats, end: Floats, radius: float) -> None:
        """Of the newest asset."""
        self.rod(start, end, radius, np.array([165.0, 170, 178]), len(self.assets) - 1)

    def lamp_arm(self, root: Floats, out: Floats) -> None:
        """It curves up and out, and ends in a lantern."""
        reach, rise = self.rng.uniform((1.2, 0.3), (3.6, 1.3))
        joints = [root + reach * share * out + rise * (1 - (1 - share) ** 2) * UP for share in np.linspace(0, 1, 5)]
        for ends in pairwise(joints):
            self.part(*ends, 0.04)
        self.part(joints[-1], joints[-1] + 0.6 * out, 0.13)

    def lamp(self, foot: Floats, axis: Floats, out: Floats) -> None:
        top = foot + self.rng.uniform(6, 10) * axis
        self.part(foot, top, self.rng.uniform(0.07, 0.11))
        for side in (1, -1)[: 1 + (self.rng.random() < 0.3)]:
            self.lamp_arm(top, side * out)

    def signal(self, foot: Floats, axis: Floats, out: Floats) -> None:
        """A long arm with heads hung from it. Some masts have a second, at a right angle."""
        height = self.rng.uniform(6, 7)
        self.part(foot, foot + height * axis, 0.14)
        for direction in (out, np.cross(out, UP))[: 1 + (self.rng.random() < 0.3)]:
            root, reach = foot + (height - 0.5) * axis, self.rng.uniform(4.5, 10)
            arm = reach * (direction + self.rng.uniform(0, 0.06) * UP)
            self.part(root, root + arm, 0.07)
            for share in (0.55, 0.97):
                self.part(root + share * arm + 0.1 * UP, root + share * arm - 0.9 * UP, 0.16)

    def utility_pole(self, foot: Floats, axis: Floats, out: Floats) -> Floats:
        """With a cross-arm, and on some a lamp. Returns the places that hold cables."""
        height, half = self.rng.uniform((9, 0.9), (12, 1.4))
        self.part(foot, foot + height * axis, 0.14)
        tips = foot + (height - 0.3) * axis + np.outer((-half, half), (0, 1, 0))
        self.part(tips[0], tips[1], 0.06)
        if self.rng.random() < 0.6:
            self.lamp_arm(foot + 7 * axis, out)
        return np.vstack([tips, foot + 6 * axis + (0, 0.16, 0)])

    def wires(self, length: float) -> None:
        for track, height in product(TRACKS, WIRE_HEIGHTS):
            self.rod((-30, track, height), (length + 30, track, height), 0.015, np.array([55.0, 50, 48]))

    def catenary(self, length: float) -> None:
        """A zigzag contact wire hung by droppers from a sagging messenger, and a feeder along the masts."""
        dark, xs = np.array([55.0, 50, 48]), np.arange(-30.0, length + 30)
        along = (xs / SPAN - 0.5) % 1
        zigzag, sagging = (
            0.25 * np.abs((xs / SPAN - 0.5) % 2 * 2 - 2) - 0.25,
            WIRE_HEIGHTS[1] - 3.6 * along * (1 - along),
        )
        for track in TRACKS:
            contact, messenger = (np.column_stack([xs, track + zigzag, z + 0 * xs]) for z in (WIRE_HEIGHTS[0], sagging))
            for start, end in (
                *pairwise(contact),
                *pairwise(messenger),
                *zip(contact[::5], messenger[::5], strict=True),
            ):
                self.rod(start, end, 0.012, dark)
            self.rod((-30, np.sign(track) * 5.4, 7.7), (length + 30, np.sign(track) * 5.4, 7.7), 0.015, dark)

    def growth(self) -> None:
        """At each support, a tree whose crown may touch it and a bush at its foot."""
        for asset in self.assets:
            x, y = shapely.get_coordinates(asset.mark)[0]
            (bearing, turn), distance = self.rng.uniform(0, np.pi, 2), self.rng.uniform(2.2, 4.5)
            self.tree(x + distance * np.cos(bearing), y + np.sign(y) * distance * np.sin(bearing))
            self.bush(x + 1.2 * np.cos(2 * turn), y + 1.2 * np.sin(2 * turn))

    def tree(self, x: float, y: float) -> None:
        height, spread = self.rng.uniform(5, 12), self.rng.uniform(1.4, 2.8)
        self.rod((x, y, 0), (x, y, height - spread), self.rng.uniform(0.1, 0.22), np.array([95.0, 75, 55]))
        self.foliage((x, y, height - spread), spread, 45)

    def bush(self, x: float, y: float) -> None:
        spread = self.rng.uniform(0.5, 1.1)
        self.foliage((x, y, 0.7 * spread), spread, 10)

    def foliage(self, middle: tuple[float, float, float], spread: float, clumps: int) -> None:
        green = self.rng.uniform((50, 85, 35), (105, 130, 65))
        for offset in self.rng.normal(0, 0.42, (clumps, 3)).clip(-0.8, 0.8):
            point = middle + offset * spread
            light = 1 + 0.4 * offset[2] + self.rng.normal(0, 0.1)
            self.rod(point, point, spread * self.rng.uniform(0.2, 0.4), green * light)
