"""Drawings of an object's points."""

import numpy as np
from PIL import Image

from penet.core import cache
from penet.core.arrays import Floats, Pixels
from penet.reports.pictures import data_uri
from penet.survey.labelling.finding import Finding

PANEL = 240  # pixels
PALETTE = [246, 247, 249, 165, 172, 180, 0, 110, 220]  # background, removed, kept


def sketch(finding: Finding) -> str | None:
    """The kept and the removed points from the front, from the side and from above, at one scale."""
    if not len(finding.offsets) + len(finding.removed):
        return None
    return cache.remember(cache.key("sketch", finding.offsets, finding.removed), lambda: _sketch(finding)).decode()


def _sketch(finding: Finding) -> bytes:
    kept = finding.offsets[:: 1 + len(finding.offsets) // 8000]
    points, colours = np.vstack([finding.removed, kept]), np.repeat([1, 2], [len(finding.removed), len(kept)])
    main = slice(len(finding.removed) if len(kept) else 0, None)
    points[:, :2] = _turned_along(points[:, :2], points[main, :2])
    low, high = np.quantile(points[main], [0, 1] if len(kept) else [0.01, 0.99], axis=0)
    points = (points - (low + high) / 2) * PANEL / max(1.2 * (high - low).max(), (high - low).max() + 3)
    panels = [_panel(points[:, axes], colours) for axes in ([0, 2], [1, 2], [0, 1])]
    picture = Image.fromarray(np.hstack(panels))
    picture.putpalette(PALETTE)
    return data_uri(picture, "png").encode()


def _turned_along(plan: Floats, guide: Floats) -> Floats:
    """`plan` turned so that the long axis of `guide` is x."""
    east, north = np.linalg.eigh(np.cov(guide.T))[1][:, -1] if len(guide) > 1 else (1, 0)
    east, north = (east, north) if east >= 0 else (-east, -north)
    return np.asarray(plan @ np.array([[east, -north], [north, east]]))


def _panel(spots: Floats, colours: Floats) -> Pixels:
    panel = np.zeros((PANEL, PANEL), np.uint8)
    column, row = (spots * (1, -1) + PANEL / 2).T
    shown = (np.minimum(column, row) >= 1) & (np.maximum(column, row) < PANEL - 2)
    for colour in (1, 2):
        x, y = (values[shown & (colours == colour)].astype(int) for values in (column, row))
        for right, down in ((0, 0), (1, 0), (0, 1), (1, 1))[: 1 if colour == 1 else 4]:
            panel[y + down, x + right] = colour
    return panel
