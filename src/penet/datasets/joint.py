"""Several sets as one. Classes are joined by name; what a set does not label is neither taught nor scored in it."""

import re
from dataclasses import replace

import numpy as np

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.core.settings import defaults
from penet.core.taxonomy import Taxonomy
from penet.datasets.kinds import kind
from penet.datasets.source import NamedSource, Split
from penet.usage import options

_KINDS = [name for name in options("data") if "root" in defaults(f"data/{name}")]


class Joint(NamedSource):
    sets: str

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        labels = join([source.load(split) for source in self._sources()])
        return labels, labels

    def load_for_training(self, split: Split) -> LabelSet:
        return join([source.load_for_training(split) for source in self._sources()])

    def _sources(self) -> list[NamedSource]:
        sources = []
        for entry in re.split(rf",\s*(?=(?:{'|'.join(_KINDS)})(?:[:,]|$))", self.sets.strip("[]")):
            name, colon, root = entry.partition(":")
            if name not in _KINDS or (colon and not root.strip()):
                raise UserError(f"data.sets: {entry} is not KIND:ROOT. The kinds are {', '.join(_KINDS)}.")
            sources.append(kind(name)(**({"root": root} if root else {})).following(self._held_out))
        return sources


def join(sets: list[LabelSet]) -> LabelSet:
    """The first set keeps its ids, and has the say where sets give a class different parents."""
    classes: dict[str, tuple[str, str | None, bool]] = {}
    for own in (labels.taxonomy for labels in sets):
        for name, parent, scored in zip(own.names, own.parents, own.scored, strict=True):
            known = classes.get(name.casefold(), (name, None, False))
            classes[name.casefold()] = known[0], known[1] or parent, known[2] or scored
    names, parents, scored_classes = zip(*classes.values(), strict=True)
    ids = sets[0].taxonomy.ids
    ids += tuple(range(max(ids) + 1, max(ids) + 1 + len(names) - len(ids)))
    images: list[LabelledImage] = []
    for labels in sets:
        lookup = np.array([*(list(classes).index(name.casefold()) for name in labels.taxonomy.names), ANY_CLASS])
        unlabelled = tuple(sorted(set(range(len(names))) - set(lookup.tolist())))
        for image in labels.images:
            boxes, ignored = (Boxes(part.xyxy, lookup[part.labels]) for part in (image.boxes, image.ignored))
            images.append(replace(image, id=len(images) + 1, boxes=boxes, ignored=ignored, unlabelled=unlabelled))
    taxonomy = with_general_classes(Taxonomy(names, ids, parents, scored_classes))
    return LabelSet(taxonomy, tuple(images), resolution=_resolution(sets))


def _resolution(sets: list[LabelSet]) -> float | None:
    """That of the middling object, among the sets that state one."""
    known = [labels for labels in sets if labels.resolution]
    weights = [1 + sum(len(image.boxes) for image in labels.images) for labels in known]
    values = np.array([labels.resolution for labels in known], float)
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf")) if known else None


def with_general_classes(taxonomy: Taxonomy) -> Taxonomy:
    """A class that has the name of a parent, such as one set's "vehicles", teaches that parent and is not reported."""
    own = list(zip(taxonomy.names, taxonomy.parents, strict=True))
    groups = {parent.casefold(): parent for name, parent in own if parent and parent.casefold() != name.casefold()}
    return replace(
        taxonomy,
        parents=tuple(groups.get(name.casefold(), parent) for name, parent in own),
        scored=tuple(
            s and name.casefold() not in groups for name, s in zip(taxonomy.names, taxonomy.scored, strict=True)
        ),
    )
