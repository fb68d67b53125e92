"""Which points hang together."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.clouds.voxels import cubes, tree_of


class Links:
    """A graph of the points within `reach` of each other. One point stands for each small cube."""

    def __init__(self, points: Floats, reach: float) -> None:
        first, self._cube = cubes(points, reach / 2.5)
        hubs = points[first]
        a, b = tree_of(hubs).query_pairs(reach, output_type="ndarray").T
        self._pairs, self._steps, self._count = (a, b), hubs[a] - hubs[b], len(hubs)
        self._lengths = np.sqrt(np.einsum("ij,ij->i", self._steps, self._steps)) + 1e-6

    def _graph(self, tolls: Floats | float = 1) -> Any:
        return coo_array((self._lengths * tolls, self._pairs), (self._count,) * 2).tocsr()

    def alignment(self, direction: Floats) -> Floats:
        """For each link: 1 along `direction`, 0 across it."""
        return np.asarray((self._steps @ direction / self._lengths) ** 2)

    def parts(self) -> Ints:
        return np.asarray(connected_components(self._graph(), directed=False)[1][self._cube])

    def distances(self, seeds: Mask, tolls: Floats | float = 1) -> Floats:
        """Along the links to the nearest seed, each length times its toll. Infinite where no link leads there."""
        if not seeds.any():
            return np.full(len(seeds), np.inf)
        found = dijkstra(self._graph(tolls), directed=False, indices=np.unique(self._cube[seeds]), min_only=True)
        return np.asarray(found[self._cube])
