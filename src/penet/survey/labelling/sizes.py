"""The heights and widths that a user states for objects: in a mark's fields, or by class in the settings."""

from pathlib import Path

import numpy as np

from penet.core.errors import UserError, some
from penet.geo.features import Feature
from penet.survey.labelling.finding import Finding
from penet.survey.labelling.marks import Mark
from penet.survey.labelling.quality import ENOUGH_POINTS
from penet.survey.labelling.settings import EVERY_CLASS, LARGEST_SIZE, SizeFields

AT_GROUND = 2.5  # metres between a field's value and the level of the ground, if it is an elevation
LEAST_WITNESSES = 3  # objects in the cloud, to show that a field holds something else than their heights


def stated_sizes(
    marks: list[Mark], fields: SizeFields, setting: str, path: Path
) -> tuple[dict[Mark, float], list[str]]:
    """By `setting`, which is height or width: the marks' own values, and notes.

    Many layers have a field of that name with another meaning, so it is passed over unless it was asked for.
    """
    name = getattr(fields, f"{setting}_field")
    rows = {mark: mark.feature for mark in marks if mark.feature}
    if name not in (None, setting) and not any(layer.column(name) for layer in {row.layer for row in rows.values()}):
        raise UserError(f"{path} has no field {name!r}. Set {setting}_field= to the one that holds each {setting}.")
    classes = {mark.name.casefold() for mark in marks}
    if unknown := [name for name in getattr(fields, setting) if name not in {EVERY_CLASS, *classes}]:
        raise UserError(f"{setting}= names {some(unknown)}, but the classes of {path} are {some(sorted(classes), 12)}.")
    try:
        return {mark: size for mark, row in rows.items() if (size := _metres(row, name)) is not None}, []
    except UserError as error:
        if name != setting:
            raise
        return {}, [f"No {setting} was taken from the marks. {error}"]


def _metres(row: Feature, field: str | None) -> float | None:
    size = row.number(field)
    if size is not None and not 0 <= size <= LARGEST_SIZE:
        raise UserError(f"{row.where}: {size:g} in the field {field!r} is no size from 0 to {LARGEST_SIZE:.0f} m.")
    return size


def with_classes(
    own: dict[Mark, float], findings: dict[Mark, Finding], by_class: dict[str, float]
) -> dict[Mark, float]:
    """One number for every class is not meant for the objects that the cloud has, if they are of several classes."""
    is_single = len({mark.name for mark in findings}) == 1
    sizes = {}
    for mark, finding in findings.items():
        is_lacking = is_single or len(finding.offsets) < ENOUGH_POINTS
        sizes[mark] = by_class.get(mark.name.casefold(), by_class.get(EVERY_CLASS) if is_lacking else None)
    return {mark: size for mark, size in sizes.items() if size is not None} | own


def are_elevations(heights: dict[Mark, float], findings: dict[Mark, Finding]) -> bool:
    """A GNSS receiver's `height` is that of the ground: on the cloud's datum, or else far above what stands there."""
    shown = {mark: findings[mark] for mark in heights if findings[mark].facts.density}
    at_ground = [
        abs(heights[mark] - found.anchor[2]) < AT_GROUND < found.anchor[2]
        and not (len(found.offsets) and abs(heights[mark] / np.ptp(found.offsets[:, 2]) - 1) < 0.2)
        for mark, found in shown.items()
    ]
    tops = {mark: np.ptp(found.offsets[:, 2]) for mark, found in shown.items() if len(found.offsets)}
    above = [heights[mark] > 2.5 * top for mark, top in tops.items() if top > 1 and not shown[mark].facts.doubts]
    return len(shown) >= LEAST_WITNESSES and (
        sum(at_ground) > 0.9 * len(shown) or (len(above) >= LEAST_WITNESSES and all(above))
    )
