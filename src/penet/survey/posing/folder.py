"""A folder of geotagged photos as a project."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from pyproj import Proj
from scipy.spatial.transform import Rotation

from penet.core import cache
from penet.core.arrays import Floats
from penet.core.errors import UserError, some
from penet.core.images import find_images
from penet.core.terminal import track
from penet.geo.frames import WGS84, Frame, convert, parse_frame
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.cameras.project import Project
from penet.survey.posing.lenses import UNKNOWN
from penet.survey.posing.tags import NO_HEADING, Tags, read_tags

FURTHEST = 200e3  # metres from the middle of the flight; one UTM zone must hold it


def read(folder: Path) -> Project:
    tags, notes = _read_all(folder)
    frame, tagged = _on_map(tags, folder)
    origin = np.mean([camera.position for camera in tagged], 0).round()

    def solved() -> bytes:
        from penet.survey.posing.mapping import solve  # pycolmap is slow to import

        return solve([replace(camera, position=camera.position - origin) for camera in tagged], folder).to_bytes()

    key = cache.key("poses", *(folder / name for name in tags))
    with np.load(io.BytesIO(cache.remember(key, solved))) as saved:
        solution = dict(saved)
    cameras = _posed(tagged, solution, origin)
    if alone := [camera.photo for camera in cameras if camera.guess]:
        notes.append(
            f"{len(alone)} of {len(cameras)} photos match no others, and have only their tags: {some(alone, 8)}."
        )
    if blind := [name for name, own in tags.items() if own.guess.focal >= UNKNOWN]:
        notes.append(f"The tags of {some(blind)} do not settle the focal length, so heights are rough.")
    accuracies = solution["accuracies"] if len(solution["members"]) else [own.guess.plan for own in tags.values()]
    ties = solution["ties"] + origin
    return Project(cameras, frame, notes=notes, photos=folder, ties=ties, accuracy=float(np.median(accuracies)))


def _read_all(folder: Path) -> tuple[dict[str, Tags], list[str]]:
    """The tags of the photos that have a position, and notes on the others."""
    tags, unplaced, broken = {}, [], []
    for name, path in track(find_images(folder).items(), "Reading tags"):
        try:
            own = read_tags(path)
        except UserError:  # a card holds half-written photos after a crash or a flat battery
            broken.append(name)
            continue
        if own:
            tags[name] = own
        else:
            unplaced.append(name)
    if not tags:
        raise UserError(
            f"cameras={folder} holds no cameras that penet reads, and none of its photos has a GPS position and height "
            f"({some(unplaced + broken)}). Give the photos as the drone saved them, or a photogrammetry project."
        )
    causes = {"No GPS position": unplaced, "Not readable": broken}
    return tags, [f"{cause}, so left out: {', '.join(names)}." for cause, names in causes.items() if names]


def _on_map(tags: dict[str, Tags], folder: Path) -> tuple[Frame, list[Camera]]:
    """In the UTM zone of the flight. Photos of one camera at one zoom share a `Lens`."""
    places = np.array([own.place for own in tags.values()])
    east, north, _ = places[np.argsort(places[:, 0])[len(places) // 2]]
    frame = parse_frame(f"EPSG:{(32601 if north >= 0 else 32701) + int((east + 180) // 6) % 60}", folder)
    positions = convert(places, WGS84, frame)
    is_near = np.linalg.norm(positions[:, :2] - np.median(positions[:, :2], 0), axis=1) < FURTHEST
    if far := [name for name, near in zip(tags, is_near, strict=True) if not near]:
        raise UserError(
            f"cameras={folder}: {some(far)} lie over {FURTHEST / 1000:.0f} km from the middle of the flight. "
            "Give the photos of one site."
        )
    convergences = Proj(frame.crs).get_factors(places[:, 0], places[:, 1]).meridian_convergence
    to_true_north = Rotation.from_euler("z", -np.reshape(convergences, (-1, 1)), degrees=True).as_matrix()
    lenses: dict[tuple[str, Lens], Lens] = {}
    cameras = []
    for (name, own), turn, position in zip(tags.items(), to_true_north, positions, strict=True):
        lens = lenses.setdefault((own.body, own.lens), own.lens)
        cameras.append(Camera(name, lens, own.rotation @ turn, position, None, own.guess, own.above_take_off))
    return frame, cameras


def _posed(tagged: list[Camera], solution: Mapping[str, Floats], origin: Floats) -> list[Camera]:
    """The photos that did not match learn their lens from those that did, and how far this flight's tags are off."""
    matched: dict[int, Camera] = {}
    refined: dict[int, Lens] = {}
    errors = [(0.0, 0.0)]  # in plan and in heading
    columns = (solution[name] for name in ("members", "rotations", "positions", "lenses"))
    for index, rotation, position, (focal, k1, k2) in zip(*columns, strict=True):
        camera = tagged[index]
        lens = camera.lens
        if np.isfinite(focal):
            lens = replace(lens, focal=(float(focal * max(lens.size)),) * 2, radial=(float(k1), float(k2), 0))
        refined.setdefault(id(camera.lens), lens)
        matched[index] = replace(camera, lens=lens, rotation=rotation, position=position + origin, guess=None)
        if camera.guess and camera.guess.heading < np.radians(NO_HEADING):
            turn = Rotation.from_matrix(camera.rotation.T @ rotation).as_rotvec()[2]
            errors.append((float(np.linalg.norm((position + origin - camera.position)[:2]) / 2**0.5), turn))
    plan, heading = np.sqrt(np.mean(np.square(errors), 0)).tolist()

    def alone(camera: Camera) -> Camera:
        assert camera.guess
        guess = camera.guess._replace(plan=max(camera.guess.plan, plan), heading=max(camera.guess.heading, heading))
        return replace(camera, lens=refined.get(id(camera.lens), camera.lens), guess=guess)

    return [matched.get(index) or alone(camera) for index, camera in enumerate(tagged)]
