"""A detector applied to many sources: side by side, resumable, shared among ranks, and past unreadable files."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.labelled import LabelledImage
from penet.core.launch import Launch
from penet.core.parallel import threaded_map
from penet.core.terminal import track
from penet.inference.detector import Detector, Found, Photo
from penet.inference.journal import Journal
from penet.inference.sources.base import Source
from penet.inference.sources.files import open_source


class Job:
    """`identity` stands for all that decides the boxes, apart from the files themselves."""

    def __init__(self, detector: Detector, files: dict[str, Path], every: int, identity: str, journal: Journal) -> None:
        self.detector = detector
        self.journal = journal
        self.failures: dict[str, str] = {}  # by name
        self.resumed = 0  # parts that an earlier run had finished
        self._keys: dict[Source, str] = {}
        self._counts: dict[Source, int] = {}
        for name, path in files.items():
            with self._noting(name):
                source = open_source(name, path, detector, every)
                status = path.stat()
                self._counts[source] = source.count()
                stamp = (identity, name, status.st_size, status.st_mtime_ns)
                self._keys[source] = hashlib.sha256(repr(stamp).encode()).hexdigest()[:24]

    @property
    def sources(self) -> list[Source]:
        return list(self._keys)

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except (UserError, FileNotFoundError, PermissionError) as error:
            self.failures[name] = str(error)

    def run(self, launch: Launch) -> dict[Source, list[LabelledImage]]:
        """The results of the sources that could be read. Only the first rank gets them."""
        with closing(self.journal):
            self.resumed = sum(len(self._finished(source)) for source in self._keys)
            self._work(launch.rank, launch.ranks)
            launch.meet()
            if launch.rank:
                return {}
            if launch.ranks > 1:  # what is still missing has failed elsewhere, and now fails here with its cause
                self.journal.reload()
                self._work(0, 1)
        numbers = count(1)
        results = {}
        for source in (source for source in self._keys if source.name not in self.failures):
            images = source.images({part: self.journal[key] for part, key in enumerate(self._finished(source))})
            results[source] = [replace(image, id=next(numbers)) for image in images]
        return results

    def tidy(self) -> None:
        self.journal.keep_only([key for source in self._keys for key in self._finished(source)])

    def _finished(self, source: Source) -> list[str]:
        return list(takewhile(self.journal.__contains__, (f"{self._keys[source]}/{part}" for part in count())))

    def _work(self, rank: int, ranks: int) -> None:
        total = max(1, (sum(self._counts.values()) - self.resumed) // ranks)
        results = threaded_map(self._detect, self._tasks(rank, ranks), self.detector.threads)
        for key, found in track(results, "Detecting", total):
            if found is not None:
                self.journal[key] = found

    def _tasks(self, rank: int, ranks: int) -> Iterator[tuple[Source, str, Photo | None]]:
        def wanted(index: int, key: str, part: int) -> bool:
            return (index + part) % ranks == rank and f"{key}/{part}" not in self.journal

        for index, (source, key) in enumerate(self._keys.items()):
            with self._noting(source.name):
                for part, photo in source.parts(partial(wanted, index, key)):
                    yield source, f"{key}/{part}", photo

    def _detect(self, task: tuple[Source, str, Photo | None]) -> tuple[str, Found | None]:
        source, key, photo = task
        with self._noting(source.name):
            return key, Found(Boxes.empty(), 1) if photo is None else self.detector.detect(photo, source.closer)
        return key, None
