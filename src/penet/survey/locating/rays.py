"""Placing a box by its ray, where no other photo can fix its place: they do not overlap, or have only their tags."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.clouds.occupancy import VOXEL, Occupancy
from penet.survey.locating.located import Ballot, Located
from penet.survey.locating.seeds import LEAST_PARALLAX
from penet.survey.locating.sightings import Sightings, unit
from penet.survey.locating.surfaces import CLOUD
from penet.survey.locating.terrain import LEAST_DIP, MIDDLE, Terrain
from penet.survey.locating.tracks import LEAST_SHARE

GATE = 2.5  # standard deviations within which two places are one object's
NEIGHBOURS = 16  # places with which each is compared
TIED = 20  # boxes of located objects, with which a photo that has only tags counts as posed
FURTHEST = 250.0  # metres for which a ray is followed through the cloud
VAGUEST = 0.1  # of its distance: a posed photo's lone box that is less certain is on the horizon, or off the survey
AGREEING = 0.15  # of the boxes: if fewer join, things move or the photos match badly, and each box is placed
FALSE = 0.03  # of the boxes: if more go unconfirmed, lone ones at the rim of a block of photos are not believed
NO_GROUND = "its ray meets no known ground"


class _Drops(NamedTuple):
    """Where the rays of some boxes end."""

    boxes: Ints
    feet: Floats
    sigmas: Floats  # metres in plan
    depths: Floats  # NaN for a ray that does not end
    surfaces: np.ndarray  # their names

    def where(self, which: Mask) -> _Drops:
        return _Drops._make(values[which] for values in self)


@dataclass(eq=False)
class _Group:
    photos: set[int]
    place: Floats
    variance: float  # of that place, if the photos' errors were independent
    spread: float  # the variance of its best member's
    drops: list[int]
    found: Located | None = None


def place_by_rays(
    given: Sightings, seen: Sightings, objects: list[Located], terrain: Terrain, is_sure: Mask, least_views: int
) -> list[Located]:
    """The `objects`, with the boxes that are left over added to them or as new ones. `seen` has the refined poses."""
    kept = [found for found in objects if not found.rejected]
    used = np.zeros(len(seen), bool)
    used[np.concatenate([np.zeros(0, int), *(found.views for found in kept)])] = True
    counts = np.bincount(seen.photo[used], minlength=len(seen.eyes))
    is_loose = ~given.posed & (counts < np.maximum(TIED, 0.6 * np.diff(seen.starts)))
    if not seen.is_surveyed and used[is_sure].sum() < AGREEING * is_sure.sum():
        is_loose[:] = True
    drops = _dropped(seen, given.guesses, np.flatnonzero(~used), terrain)
    loose, ballot = is_loose[seen.photo[drops.boxes]], Ballot(seen)
    lost = drops.boxes[loose & np.isnan(drops.depths) & is_sure[drops.boxes]]
    clear = ~loose & (drops.sigmas < VAGUEST * drops.depths)
    lone = drops.where(clear)
    is_refuted = _could_be_fixed(seen, seen.photo[lone.boxes], lone.feet, 0.6 * lone.depths * seen.span[lone.boxes])
    if (is_refuted & seen.whole[lone.boxes]).sum() > FALSE * used.sum():
        is_refuted |= _overlapped(seen, terrain)[seen.photo[lone.boxes]]
    clear[clear] = ~is_refuted
    drops = drops.where(clear | (loose & np.isfinite(drops.depths)))
    groups = _joined(seen, drops, kept)
    new = [group for group in groups if not group.found]
    for index, group in enumerate(groups[: len(kept)]):
        if group.drops:
            kept[index] = replace(kept[index], views=np.r_[kept[index].views, drops.boxes[group.drops]])
    best = np.array([min(group.drops, key=drops.sigmas.__getitem__) for group in new], int)
    places = np.reshape([group.place for group in new], (-1, 3))
    sizes = (drops.depths * seen.span[drops.boxes])[best]
    framed = seen.photos_showing(places, 1.2 * drops.depths[best] + sizes, -drops.sigmas[best] - sizes / 2)[0]
    for group, drop, chances in zip(new, best.tolist(), np.bincount(framed, minlength=len(new)).tolist(), strict=True):
        label, score, views = ballot(drops.boxes[group.drops])
        is_few = len(views) < max(min(least_views, chances), LEAST_SHARE * chances)
        if (len(views) > 1 or is_sure[views[0]]) and (is_loose[seen.photo[views]].any() or not is_few):
            flags = {
                f"placed by its ray on the {drops.surfaces[drop]}": True,
                "posed by tags": not given.posed[seen.photo[views]].any(),
                "missed in most photos": len(views) < 0.4 * chances,
                "cut by the frame": not seen.whole[views].any(),
            }
            named = tuple(flag for flag, holds in flags.items() if holds)
            kept.append(Located(label, group.place, np.nan, None, score, float(drops.sigmas[drop]), views, named, None))
    for label, score, views in map(ballot, lost[:, None]):  # listed where the camera was
        kept.append(Located(label, seen.origins[views[0]], np.nan, None, score, np.nan, views, (), NO_GROUND))
    used[drops.boxes] = True
    return kept + [found for found in objects if found.rejected and not used[found.views].all()]


def _dropped(seen: Sightings, guesses: Floats, boxes: Ints, terrain: Terrain) -> _Drops:
    origins, rays, span = seen.origins[boxes], seen.rays[boxes], seen.span[boxes]
    dips, aside = np.maximum(-rays[:, 2], LEAST_DIP), np.linalg.norm(rays[:, :2], axis=1)
    tall = _tallness(seen, boxes, dips, aside)
    depths, ground = terrain.meet(origins, rays, tall / 2)
    feet = np.column_stack([(origins + rays * depths[:, None])[:, :2], ground.level])
    vagueness, names = np.hypot(ground.sigma, MIDDLE * span * depths), ground.name
    if terrain.space is not None:
        hits = _first_hits(terrain.space, origins, rays, np.fmin(depths, FURTHEST))
        middles = origins + rays * hits[:, None]
        below = terrain.at(np.nan_to_num(middles)).level
        is_aloft = middles[:, 2] - below > 1 + 1.5 * span * hits  # on a mast or a wall, and not the top of a tree
        feet[is_aloft] = (middles - np.outer(tall * hits / 2, (0, 0, 1)))[is_aloft]
        depths, names = np.where(is_aloft, hits, depths), np.where(is_aloft, CLOUD, names)
        dips = np.where(is_aloft, dips.clip(0.7), dips)
        vagueness = np.where(is_aloft, np.hypot(0.5, span * hits / 2), vagueness)
    plan, height, tilt, heading, focal = guesses[seen.photo[boxes]].T
    turns = np.hypot(tilt, focal * np.linalg.norm(seen.spots[boxes], axis=1) * dips)
    slide = np.hypot(height, vagueness) * aside / dips
    edge = np.where(seen.whole[boxes], 0.05, 0.4) * span * depths
    parts = plan, plan, tilt * depths, turns * depths / dips, heading * aside * depths, slide, edge
    return _Drops(boxes, feet, np.linalg.norm(parts, axis=0), depths, names)


def _tallness(seen: Sightings, boxes: Ints, dips: Floats, aside: Floats) -> Floats:
    """An object's height over its distance. From the side, a box is taller than wide by the height that shows."""
    rays, span = seen.rays[boxes], seen.span[boxes]
    normals = seen.normals[boxes, :2]
    extents = 2 * np.abs(np.einsum("nej,nj->ne", normals, rays))
    upright = np.abs(normals[..., 2]).argmax(1)
    up, across = (extents[np.arange(len(boxes)), side] for side in (upright, 1 - upright))
    shown, usual = (aside / (0.7 * across + 1e-9)) ** 2, (0.3 * span) ** -2  # the weights of the two estimates
    height = ((up - across * dips) / aside.clip(1e-6) * shown + 2 * MIDDLE * span * usual) / (shown + usual)
    return np.asarray(height.clip(0, 2 * span))


def _first_hits(space: Occupancy, origins: Floats, rays: Floats, ends: Floats) -> Floats:
    """How far each ray runs before it is in something solid; NaN if not before its end."""
    hits, solid = np.full(len(rays), np.nan), space.solid()
    if len(solid) and len(rays):
        starts = ((origins[:, 2] - solid.top()) / np.maximum(-rays[:, 2], 1e-9)).clip(1)
        live = np.arange(len(rays))
        for step in np.arange(0, FURTHEST, 0.8 * VOXEL).tolist():
            if not len(live := live[starts[live] + step < ends[live]]):
                break
            held = solid.holds(origins[live] + rays[live] * (starts[live, None] + step))
            hits[live[held]] = starts[live[held]] + step
            live = live[~held]
    return hits


def _could_be_fixed(seen: Sightings, photos: Ints, places: Floats, margins: Floats) -> Mask:
    """Whether another posed photo has each place in frame from another side."""
    lines = places - seen.eyes[photos]
    row, other = seen.photos_showing(places, 1.5 * np.linalg.norm(lines, axis=1), -margins)
    cosines = (unit(lines)[row] * unit(places[row] - seen.eyes[other])).sum(1)
    return np.bincount(row[seen.posed[other] & (cosines < np.cos(2 * LEAST_PARALLAX))], minlength=len(places)) > 0


def _overlapped(seen: Sightings, terrain: Terrain) -> Mask:
    """The photos whose middle another shows."""
    depths = np.nan_to_num(terrain.meet(seen.eyes, seen.bases[:, 2], np.zeros(len(seen.eyes)))[0], nan=1)
    middles = seen.eyes + seen.bases[:, 2] * depths[:, None]
    return _could_be_fixed(seen, np.arange(len(middles)), middles, 0 * depths)


def _joined(seen: Sightings, drops: _Drops, objects: list[Located]) -> list[_Group]:
    """The nearest places first, with at most one box of a photo in a group. The groups of `objects` come first."""
    if not len(drops.boxes):
        return []
    groups = [_Group(set(seen.photo[o.views].tolist()), o.foot, 1e-6, o.uncertainty**2, [], o) for o in objects]
    sizes = drops.depths * seen.span[drops.boxes]
    for index, (box, foot, sigma) in enumerate(zip(drops.boxes.tolist(), drops.feet, drops.sigmas, strict=True)):
        groups.append(_Group({int(seen.photo[box])}, foot, sigma**2, sigma**2 / 2 + (0.2 * sizes[index]) ** 2, [index]))
    boxes = np.array([*(found.views[0] for found in objects), *drops.boxes], int)
    places = np.array([group.place for group in groups])
    scales = np.log(np.linalg.norm(places - seen.origins[boxes], axis=1) * seen.span[boxes])
    keys = np.column_stack([places * (1, 1, 0.3), 1e6 * seen.family[boxes]])
    distances, near = KDTree(keys).query(keys[len(objects) :], list(range(1, 1 + min(NEIGHBOURS, len(keys)))))
    own, spreads = np.arange(len(objects), len(keys))[:, None], np.array([group.spread for group in groups])
    unlike = np.abs(scales[own] - scales[near]) * (seen.whole[boxes[own]] & seen.whole[boxes[near]])
    costs = distances**2 / (spreads[own] + spreads[near])
    row, column = np.nonzero((costs < GATE**2) & (unlike < 0.9) & (near != own))
    order = np.argsort((costs + (unlike / 0.5) ** 2)[row, column], kind="stable")
    homes = list(groups)
    for a, b in zip(own[row[order], 0].tolist(), near[row, column][order].tolist(), strict=True):
        host, guest = (homes[b], homes[a]) if homes[b].found else (homes[a], homes[b])
        if guest.found or not host.photos.isdisjoint(guest.photos):
            continue
        if ((host.place - guest.place)[:2] ** 2).sum() < GATE**2 * (host.spread + guest.spread):
            host.place = host.place + (guest.place - host.place) * host.variance / (host.variance + guest.variance)
            host.variance = 1 / (1 / host.variance + 1 / guest.variance)
            host.spread = min(host.spread, guest.spread)
            host.photos |= guest.photos
            host.drops += guest.drops
            for drop in guest.drops:
                homes[len(objects) + drop] = host
    return list(dict.fromkeys(homes))
