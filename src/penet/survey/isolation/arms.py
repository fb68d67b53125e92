"""Which spokes of a mast are arms.

An arm is unbroken and ends in the air, and a long one carries a load. A wire goes on, and is thinner. A twig has others
all around it.
"""

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.isolation.spokes import BURIED, CELL, FIRST_RING, FREE, HALF_WIDTH, Spoke

THICK = 0.45  # metres above and below an arm's line
HANGING = 1.5  # metres by which a load may hang below it
LOAD = 0.6  # metres of height that make a signal or a sign
UNLOADED = 4.6  # metres that an arm may reach with no load
THINNEST = 0.2  # of the mast's points for each metre, that an arm has
CLEAR = 0.8  # metres of air around it
CLUTTER = 0.3  # of its own points, that others may have in that air
OPEN = 0.7  # of its outer half that has air on both sides
SHORT = 4  # rings
BARE = 6  # rings; a longer arm that holds neither a lamp nor a wire is twice as stout


class Member:
    """The points along a spoke. Its masks are over these; what it returns are indices of all the points."""

    def __init__(self, spoke: Spoke, local: Floats, wire: Mask, link: float) -> None:
        rings, across, above = spoke.place(local)
        self._gains = spoke.gains
        self._near = np.flatnonzero((rings >= -1) & (rings < len(spoke.gains) + 2) & (across < 1))
        self._rings = rings[self._near]
        self._above = above[self._near]
        self._wire = wire[self._near]
        across = across[self._near]
        self._in_plane = across < HALF_WIDTH
        self._on_line = self._in_plane & (np.abs(self._above) < THICK) & (self._rings >= 0)
        beside = (across > 1.3 * HALF_WIDTH) & (np.abs(self._above) < CLEAR)
        over_or_under = (np.abs(self._above - 1.1) < 0.3) | (np.abs(self._above + HANGING + 0.6) < 0.4)
        self._own = self._counts(self._on_line)
        self._clutter = self._counts((beside | (self._in_plane & over_or_under)) & ~self._wire)
        self._is_clear = self._clutter <= CLUTTER * self._own
        self._length = _unbroken(spoke.gains, link)

    def _counts(self, which: Mask) -> Ints:
        return np.bincount(self._rings[which & (self._rings >= 0)], minlength=len(self._gains) + 2)

    @property
    def line(self) -> Ints:
        return self._near[self._on_line]

    def is_wire(self, density: float) -> bool:
        """Of one that is no arm. A scan may lose a wire after a few metres."""
        free = int((self._gains == FREE).sum())
        return free * CELL > UNLOADED or (min(free, self._length) > BARE and not self._is_stout(self._length, density))

    def plane(self, length: int) -> Ints:
        """What lies above and below its first rings, such as its struts."""
        return self._near[self._in_plane & (self._rings <= length)]

    def arm(self, length: int) -> Ints:
        """Its first rings, with what hangs from them."""
        own = self._on_line.copy()
        if _metres(length) > UNLOADED:
            below = (self._above < 0) & (self._above > -HANGING)
            own |= self._in_plane & below & ~self._wire & (self._rings > length / 2)
        own &= (self._rings < length) | ((self._rings == length) & ~self._wire)
        return self._near[own]

    def arm_length(self, density: float, reach: float) -> int:
        """In rings; 0 if it is no arm. The mast has `density` points a metre."""
        length = self._length
        outer = slice(length // 2, length)
        if length < 2 or _metres(length) > reach - 1.5:
            return 0
        if _metres(length) > UNLOADED:
            return self._loaded_length()
        if self._is_clear[outer].mean() < 0.5 or (self._gains[outer] == FREE).mean() < OPEN:
            return 0
        tip = slice(max(0, length - 3), length + 2)
        is_open = length > SHORT or self._is_clear[:length].all()
        ends_in_air = self._clutter[tip].sum() <= CLUTTER * self._own[tip].sum()
        return length if is_open and ends_in_air and self._is_stout(length, density) else 0

    def starts_as_arm(self, density: float) -> bool:
        """Whether it leaves the mast as an arm does: stout, and through the open air."""
        length = int(np.r_[self._is_clear[: self._length] & (self._gains[: self._length] == FREE), False].argmin())
        return length >= SHORT and self._is_stout(length, density)

    def is_like_boom(self, density: float, reach: float) -> bool:
        """Of a wire: whether it ends within reach, and is nearly as stout as the mast."""
        length = self._length
        ends = UNLOADED < _metres(length) < reach - 1.5 and self._is_clear[:length].mean() >= OPEN
        return bool(ends and self._own[:length].mean() > 3 * THINNEST * CELL * density)

    def _is_stout(self, length: int, density: float) -> bool:
        """Against the mast, and against whatever goes on beyond these rings."""
        further = self._own[length:-2][(self._gains[length:] == FREE) & (self._own[length:-2] > 0)][:12]
        least = 2 * further.mean() if len(further) >= 4 else 0
        own = self._own[:length]
        has_lamp = own[-3:].max() >= max(1.5 * np.median(own), np.median(own) + 2)
        holds_wire = self._counts(self._wire & ~self._in_plane & (np.abs(self._above) < CLEAR))[
            length - 2 : length + 2
        ].any()
        share = THINNEST if length <= BARE or has_lamp or holds_wire else 2 * THINNEST
        return bool(own.mean() >= max(share * CELL * density, least))

    def _loaded_length(self) -> int:
        """To its last load that hangs in the open, and on from there while it is as stout as before."""
        for ring in range(self._length, BARE, -1):
            outer = slice(ring // 2, ring + 3)
            is_open = (
                self._is_clear[outer].mean() >= OPEN and self._clutter[outer].sum() <= CLUTTER * self._own[outer].sum()
            )
            if is_open and self._is_clear[ring] and _height(self._above[self._in_plane & (self._rings == ring)]) > LOAD:
                stout = self._own[ring + 1 : self._length] >= 0.5 * np.median(self._own[: ring + 1])
                stout &= self._is_clear[ring + 1 : self._length]
                return ring + 1 + int(np.r_[stout, False].argmin())
        return 0


def _metres(length: int) -> float:
    return (FIRST_RING + length) * CELL


def _unbroken(gains: Floats, link: float) -> int:
    """The rings up to the first gap, or to where it runs into a crown."""
    length = gap = buried = free = 0
    for ring, gain in enumerate(gains.tolist()):
        gap = gap + 1 if gain < BURIED else 0
        buried = buried + 1 if gain == BURIED else 0
        if gap > max(1, link // CELL) or min(buried, free) > SHORT:
            break
        if gain > BURIED:
            length = ring + 1
            free += gain == FREE
    return length


def _height(above: Floats) -> float:
    """Of the unbroken run of points at a spoke's own level."""
    levels = np.sort(above)
    runs = np.split(levels, np.flatnonzero(np.diff(levels) > 0.4) + 1)
    return max((float(np.ptp(run)) for run in runs if len(run) and run[0] < THICK and run[-1] > -THICK), default=0)
