"""The work on every mark, shared among the cores. Each result is cached on its own."""

from collections.abc import Callable

import numpy as np
import shapely

from penet.core import cache
from penet.core.parallel import forked_map
from penet.core.terminal import track
from penet.survey.cameras.camera import Camera, Flight
from penet.survey.clouds.scan import Scan
from penet.survey.georeference.alignment import digest
from penet.survey.isolation.sites import Site
from penet.survey.labelling.finding import Facts, Finding, Request, find, site_of
from penet.survey.labelling.marks import Mark
from penet.survey.labelling.solids import StandIn, build

OUTSIDE = Finding(Facts("it lies outside the cloud"), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(3))


class Search:
    def __init__(self, scan: Scan, cameras: list[Camera], method: str) -> None:
        self.flight = Flight(cameras)
        self._scan = scan
        self._method = method
        self._context = cache.key(scan.key, method, digest(cameras))

    def objects(self, requests: dict[Mark, Request]) -> dict[Mark, Finding]:
        keys = {mark: request.key(self._context) for mark, request in requests.items()}
        return self._each(
            keys, lambda mark: find(requests[mark], self._method, self._scan, self.flight), "Finding objects"
        )

    def stand_ins(
        self, chosen: dict[Mark, StandIn], findings: dict[Mark, Finding], requests: dict[Mark, Request]
    ) -> dict[Mark, Finding]:
        """A mark outside the cloud has no request."""

        def made(mark: Mark) -> Finding:
            request = requests.get(mark)
            site = site_of(request, self._scan) if request else Site(np.zeros((0, 3)), mark.shape, mark.shape)
            return build(chosen[mark], site, findings[mark], self.flight, self._scan.space)

        keys = {
            mark: requests[mark].key(self._context, stand_in)
            if mark in requests
            else cache.key(self._context, stand_in, shapely.to_wkb(mark.shape))
            for mark, stand_in in chosen.items()
        }
        return self._each(keys, made, "Placing what the cloud lacks")

    def _each(self, keys: dict[Mark, str], make: Callable[[Mark], Finding], title: str) -> dict[Mark, Finding]:
        def cached(mark: Mark) -> bytes:
            return cache.remember(keys[mark], lambda: make(mark).to_bytes())

        if missing := [mark for mark, key in keys.items() if not cache.lookup(key)]:
            each = forked_map if self._method == "auto" else map  # Open3D's threads do not survive a fork
            for _ in track(each(lambda mark: bool(cached(mark)), missing), title, len(missing)):
                pass
        return {mark: Finding.from_bytes(cached(mark)) for mark in keys}
