"""DataLoaders, whose workers work in a plain script and in a default container."""

import gc
import os
import shutil
import sys
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from penet.data_modules.photos import Photos
from penet.data_modules.stream import CropDataset

SHARED_MEMORY = "/dev/shm"
# Forked workers share the labels, and do not run the user's script again as Python's default ones do.
_START = "fork" if sys.platform == "linux" else None


def crop_loader(crops: CropDataset, batch_size: int, workers: int, pinned: bool) -> DataLoader[Any]:
    """Tensors travel from the workers through shared memory. Where that is too small, arrays go through a pipe."""
    if not workers:
        return DataLoader(crops, batch_size, pin_memory=pinned)
    batch_bytes = batch_size * sum(part.nbytes for part in next(crops.stream()))
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 2))
    fits = _START is None or shutil.disk_usage(SHARED_MEMORY).free > 3 * ranks * workers * batch_bytes
    return DataLoader(
        crops,
        batch_size,
        collate_fn=None if fits else _Arrays,
        pin_memory=pinned,
        persistent_workers=True,  # they keep their decoded photos between epochs
        **_processes(workers),
    )


def photo_loader(photos: Photos, workers: int) -> DataLoader[Any]:
    return DataLoader(photos, None, collate_fn=_as_it_is, **_processes(min(workers, 4)))


def _processes(workers: int) -> dict[str, Any]:
    if not workers:
        return {}
    gc.collect()  # or a forked worker might free an earlier run's GPU objects, which it cannot
    return {"num_workers": workers, "multiprocessing_context": _START}


class _Arrays:
    """A batch that is pickled whole. It becomes tensors when Lightning moves it to its device."""

    def __init__(self, crops: list[Any]) -> None:
        self._batch = type(crops[0])(*map(np.stack, zip(*crops, strict=True)))

    def to(self, device: torch.device, **_: object) -> Any:
        return type(self._batch)(*(torch.from_numpy(part).to(device) for part in self._batch))


def _as_it_is(photo: Any) -> Any:
    return photo
