"""Drawings of a survey's geometry: an object's points, and the map."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from penet.core import cache
from penet.core.arrays import Floats, Pixels
from penet.reports.pictures import data_uri
from penet.survey.finding import Finding
from penet.survey.labelling import Labelling, Outcome

PANEL = 240  # pixels
PALETTE = [246, 247, 249, 165, 172, 180, 0, 110, 220]  # background, removed, kept
MAP_WIDTH, MAP_HEIGHT, BORDER = 1400, 520, 30


def _turned(plan: Floats, guide: Floats) -> tuple[Floats, float]:
    """`plan` turned so that the long axis of `guide` is x, and the angle of that axis in degrees."""
    east, north = np.linalg.eigh(np.cov(guide.T))[1][:, -1] if len(guide) > 1 else (1, 0)
    east, north = (east, north) if east >= 0 else (-east, -north)
    return plan @ np.array([[east, -north], [north, east]]), float(np.degrees(np.arctan2(north, east)))


def sketch(finding: Finding) -> str | None:
    """The kept and the removed points from the front, from the side and from above, at one scale."""
    if not len(finding.offsets) + len(finding.removed):
        return None
    return cache.remember(cache.key("sketch", finding.offsets, finding.removed), lambda: _sketch(finding)).decode()


def _sketch(finding: Finding) -> bytes:
    kept = finding.offsets[:: 1 + len(finding.offsets) // 8000]
    points, colours = np.vstack([finding.removed, kept]), np.repeat([1, 2], [len(finding.removed), len(kept)])
    main = slice(len(finding.removed) if len(kept) else 0, None)
    points[:, :2] = _turned(points[:, :2], points[main, :2])[0]
    low, high = np.quantile(points[main], [0, 1] if len(kept) else [0.01, 0.99], axis=0)
    points = (points - (low + high) / 2) * PANEL / max(1.2 * (high - low).max(), (high - low).max() + 3)
    panels = [_panel(points[:, axes], colours) for axes in ([0, 2], [1, 2], [0, 1])]
    picture = Image.fromarray(np.hstack(panels))
    picture.putpalette(PALETTE)
    return data_uri(picture, "png").encode()


def _panel(spots: Floats, colours: Floats) -> Pixels:
    panel = np.zeros((PANEL, PANEL), np.uint8)
    column, row = (spots * (1, -1) + PANEL / 2).T
    shown = (np.minimum(column, row) >= 1) & (np.maximum(column, row) < PANEL - 2)
    for colour in (1, 2):
        x, y = (values[shown & (colours == colour)].astype(int) for values in (column, row))
        for right, down in ((0, 0), (1, 0), (0, 1), (1, 1))[: 1 if colour == 1 else 4]:
            panel[y + down, x + right] = colour
    return panel


@dataclass(frozen=True)
class SiteMap:
    height: float
    cameras: list[tuple[float, ...]]  # where each is, and a step in the direction it looks
    objects: list[tuple[float, ...]]  # in the order of the outcomes
    bar: tuple[float, float]  # metres, and their length on the map
    north: float  # degrees clockwise from up
    width: int = MAP_WIDTH


def site_map(labelling: Labelling, outcomes: list[Outcome]) -> SiteMap:
    """Turned so that a corridor runs across the page. Marks far off are drawn at its edge."""
    positions = np.array([camera.position[:2] for camera in labelling.cameras])
    looks = np.array([camera.rotation[2, :2] / np.linalg.norm(camera.rotation[2]) for camera in labelling.cameras])
    marks = np.array([outcome.mark.shape.centroid.coords[0] for outcome in outcomes])
    guide = np.vstack([positions, list(labelling.labels.places.values())])
    (known, angle), (marks, _), (looks, _) = (_turned(plan, guide) for plan in (guide, marks, looks))
    low, extent = known.min(0), np.ptp(known, axis=0).clip(min=10)
    zoom = float(((np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * BORDER) / extent).min())
    size = np.array([MAP_WIDTH, extent[1] * zoom + 2 * BORDER])

    def placed(plan: Floats) -> Floats:
        return np.asarray(((plan - low - extent / 2) * (zoom, -zoom) + size / 2).clip(8, size - 8))

    metres = 10 ** np.floor(np.log10(MAP_WIDTH / 4 / zoom))
    cameras = np.hstack([placed(known[: len(positions)]), looks * (12, -12)])
    rows = (list(map(tuple, table.round(1).tolist())) for table in (cameras, placed(marks)))
    return SiteMap(round(size[1]), next(rows), next(rows), (float(metres), round(metres * zoom, 1)), round(angle, 1))
