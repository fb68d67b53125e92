"""From boxes to objects: first those on the terrain, then any others, then the boxes that rays must place."""

from dataclasses import replace

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.survey.locating.hulls import stances
from penet.survey.locating.located import Ballot, Located, raised
from penet.survey.locating.parts import without_parts
from penet.survey.locating.poses import refined
from penet.survey.locating.rays import place_by_rays
from penet.survey.locating.sightings import Sightings
from penet.survey.locating.surfaces import CLOUD
from penet.survey.locating.terrain import Terrain, level_of
from penet.survey.locating.tracks import LEAST_SHARE, Tracker, Tracks

LEAST_VIEWS, SURE_VIEWS = 3, 5
ALOFT_SHARE = 0.6  # of the photos that have it in frame must show an object that is off the ground
CROWD = 200  # boxes in a photo
KNOWN = 1.5  # metres: ground whose standard deviation is less gives a foot its height
NOWHERE = Terrain()
UNDER_THE_GROUND = "its views meet under the ground"
IN_THE_AIR = "its views meet in the air, where the cloud has nothing"


def locate(
    given: Sightings, least_views: int | None, terrain: Terrain = NOWHERE, is_sure: Mask | None = None
) -> list[Located]:
    """With those that were rejected. A box that no other confirms counts only if it `is_sure`."""
    if not len(given):
        return []
    seen, levelled = refined(given, terrain)
    tracks = _tracks(seen, levelled)
    for _ in range(2):  # too few boxes for a pattern still show how well the poses agree
        blur = Tracker(seen).blur(tracks[tracks.stand_on(levelled)])
        if blur > max(1.2 * seen.blur, float(np.median(seen.pixel))):
            seen = replace(seen, blur=blur)
            tracks = _tracks(seen, levelled)
    objects = _judged(seen, tracks, levelled, least_views)
    objects = [
        found if given.posed[seen.photo[found.views]].any() else replace(found, flags=(*found.flags, "posed by tags"))
        for found in objects
    ]
    is_sure = np.ones(len(seen), bool) if is_sure is None else is_sure
    return place_by_rays(given, seen, objects, terrain, is_sure, least_views or LEAST_VIEWS)


def _tracks(seen: Sightings, terrain: Terrain) -> Tracks:
    tracker, free = Tracker(seen), seen.posed[seen.photo]
    sure = tracker.settled(tracker.follow(free, terrain, SURE_VIEWS)[0], free, terrain)
    # Few photos cannot tell one row from the next. So the level of the surest objects guides the search for the rest.
    guide = NOWHERE.plus(level_of(sure.centre, sure.size))
    if not terrain.surfaces and np.median(np.diff(seen.starts)) > CROWD and sure.counts.sum() < 0.2 * len(seen):
        return sure[sure.counts > ALOFT_SHARE * sure.chances]  # so many rays meet anywhere, and these agree on no level
    if guide.surfaces:
        more, doubtful = tracker.follow(free, guide, most_cuts=1)
        is_shown = (doubtful.counts >= doubtful.chances / 2) & (doubtful.count_of(seen.whole) > 0)
        doubtful = doubtful[is_shown & _is_level(doubtful, guide)]
        sure += more + doubtful[doubtful.claim(free, guide)]
    more, doubtful = tracker.follow(free, terrain)
    sure += more
    doubtful = doubtful[_is_level(doubtful, guide)]
    others = Tracks.empty()
    if terrain.surfaces:  # not everything stands on the ground, nor is the ground known everywhere
        others, _ = tracker.follow(free.copy(), NOWHERE)
        possible = ~np.any(list(_impossible(others, terrain).values()), 0)
        possible |= others.counts >= np.maximum(SURE_VIEWS, 0.5 * others.chances)  # to be rejected, but no chance
        free[others[possible].rows[1]] = False
        sure, others = sure + others[possible], others[~possible]
    doubtful = doubtful[doubtful.claim(free, terrain)]
    return tracker.merged(sure + doubtful) + others[others.claim(free, terrain)]


def _is_level(tracks: Tracks, guide: Terrain) -> Mask:
    return guide.at(tracks.centre).surprise(tracks.centre, tracks.size) < 3


def _impossible(tracks: Tracks, terrain: Terrain) -> dict[str, Mask]:
    ground, z = terrain.measured().at(tracks.centre), tracks.centre[:, 2]
    is_off = ~tracks.stand_on(terrain)
    least = np.where(z < terrain.at(tracks.centre).level, SURE_VIEWS, tracks.chances.clip(LEAST_VIEWS, LEAST_VIEWS + 1))
    return {
        UNDER_THE_GROUND: z + tracks.size / 2 < ground.level - 1 - 3 * ground.sigma,
        IN_THE_AIR: is_off & (z > ground.level) & (ground.name == CLOUD) & (ground.sigma < 0.5),
        "it would be off the ground, and too few photos show it": is_off
        & (tracks.counts < np.maximum(least, ALOFT_SHARE * tracks.chances)),
    }


def _judged(seen: Sightings, tracks: Tracks, terrain: Terrain, least_views: int | None) -> list[Located]:
    counts, chances, size = tracks.counts, tracks.chances, tracks.size
    uncertainty = np.sqrt((tracks.covariance[:, 0, 0] + tracks.covariance[:, 1, 1]) * tracks.disagreement.clip(1))
    is_on = tracks.stand_on(terrain)
    # Known ground confirms two views as a third would.
    is_held = is_on & (terrain.at(tracks.centre).sigma < np.maximum(KNOWN, 0.05 * tracks.reach)) & (chances <= 4)
    least = np.where(is_held, 2, LEAST_VIEWS) if least_views is None else np.where(chances > 2, max(least_views, 3), 2)
    # Pairs that many other photos deny show how often two rays meet by chance.
    if ((counts == 2) & (chances >= SURE_VIEWS)).sum() > max(3, 0.1 * (counts > 2).sum()):
        is_chance = counts == 2
    else:
        is_chance = np.zeros(len(tracks), bool)
    rejections = _impossible(tracks, terrain) | {
        "only {} of the {} photos that have it in frame show it": (counts < np.minimum(least, chances))
        | (counts < LEAST_SHARE * chances),
        "only two photos show it, and among so many stray boxes that may be chance": is_chance & (least_views != 2),
        "its views are too alike to fix its place": uncertainty > np.maximum(0.5 * size, 2 * seen.blur * tracks.reach),
    }
    # Close to the cameras few photos overlap, so there a chance meeting of rays has nothing to contradict it.
    sure = (counts >= SURE_VIEWS) & ~np.any(list(rejections.values()), 0)
    owner, members = tracks.rows
    ranges = np.bincount(owner, np.linalg.norm(seen.origins[members] - tracks.centre[owner], axis=1)) / counts
    if sure.sum() >= 3:
        is_near = ~sure & (ranges < 0.8 * np.quantile(ranges[sure], 0.1)) & ~(is_on & bool(terrain.surfaces))
        rejections["few photos show it, and it would be much nearer to them than the other objects are"] = is_near
    feet, heights, footprints = stances(seen, tracks)
    feet, heights, grounding = _grounded(
        _slid(seen, tracks, feet, terrain), heights, np.nan_to_num(footprints[:, 0]), uncertainty, terrain
    )
    flags = {
        "few views": counts < 4,
        "missed in most photos": counts < 0.4 * chances,
        "views disagree": tracks.disagreement > 2.5,
        "uncertain place": uncertainty > np.maximum(1, 0.15 * size),
    }
    objects, ballot = [], Ballot(seen)
    for index, (own_flags, reasons) in enumerate(zip(raised(flags | grounding), raised(rejections), strict=True)):
        label, score, views = ballot(tracks.members[index])
        length, width, heading = footprints[index].tolist()
        found = Located(
            label=label,
            foot=feet[index],
            height=float(heights[index]),
            footprint=(length, width, heading) if length >= 0 else None,
            score=score,
            uncertainty=float(uncertainty[index]),
            views=views,
            flags=own_flags,
            rejected=reasons[0].format(counts[index], chances[index]) if reasons else None,
        )
        objects.append(found)
    return without_parts(objects, counts < 0.5 * chances)


def _slid(seen: Sightings, tracks: Tracks, feet: Floats, terrain: Terrain) -> Floats:
    """Down their rays toward the ground, as far as rough poses leave their distance in doubt.

    Never up: such poses also swell a hull, and points on low plants raise the ground.
    """
    ground, (rays, spread) = terrain.measured().at(feet), tracks.bundle(seen)
    doubt = (seen.blur * tracks.reach / spread) ** 2
    above = (feet[:, 2] - ground.level).clip(0)
    variance = doubt + ground.sigma**2 + (0.3 * tracks.size) ** 2
    drop = np.where(above**2 < 9 * variance, above * doubt / variance, 0)
    return np.asarray(feet + rays * (drop / (-rays[:, 2]).clip(0.5))[:, None])


def _grounded(
    feet: Floats, heights: Floats, lengths: Floats, uncertainty: Floats, terrain: Terrain
) -> tuple[Floats, Floats, dict[str, Mask]]:
    """A foot that is near the ground is put on it, and one that is under it always."""
    ground = terrain.measured().at(feet)
    slack = 1 + 0.5 * np.maximum(heights, lengths) + 3 * uncertainty + 2 * ground.sigma
    above = feet[:, 2] - ground.level
    is_known = ground.sigma < KNOWN
    is_put = np.where(is_known, np.abs(above) < slack, (above < -ground.sigma) & (above > -slack))
    flags = {
        "not on the ground": above > slack,
        "outside the cloud": ((ground.sigma > 1) | (ground.name != CLOUD)) & (terrain.space is not None),
    }
    feet = np.column_stack([feet[:, :2], np.where(is_put, ground.level, feet[:, 2])])
    return feet, np.where(is_put & (heights + above > 0), heights + above, heights), flags
