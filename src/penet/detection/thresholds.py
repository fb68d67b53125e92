"""Which detections are sure enough to be shown, counted and put on a map."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, TypeAdapter

from penet.core.arrays import Floats, Mask
from penet.core.boxes import Boxes
from penet.core.settings import Share, listed
from penet.core.taxonomy import Taxonomy
from penet.detection.fusion import one_class_each

SAME_OBJECT = 0.7  # the IoU above which `one_class_each` takes two boxes for one object
SHOW_SCORE = 0.3  # for a checkpoint that holds no threshold of its own
HIGHEST_SHOW_SCORE = 0.4  # easy validation photos allow a higher one, which would hide objects in harder ones


def _scores(value: object) -> float | dict[str, float] | None:
    if isinstance(value, str) and ":" in value:
        value = {name.strip(): score for name, _, score in (item.rpartition(":") for item in listed(value))}
    try:
        return TypeAdapter[float | dict[str, float] | None](Share | dict[str, Share] | None).validate_python(value)
    except ValueError:
        raise ValueError("give a score from 0 to 1, or one for each class, as in 'car:0.4,bus:0.2'") from None


ShowScore = Annotated[float | dict[str, float] | None, BeforeValidator(_scores)]


def overridden(
    taxonomy: Taxonomy, thresholds: Mapping[str, float], general: float, given: ShowScore
) -> tuple[dict[str, float], float]:
    """Each class's threshold and the general one, once the user's `show_score` has had its say."""
    least = least_scores(taxonomy.names, thresholds, general)
    if isinstance(given, dict):
        for name, score in given.items():
            least[taxonomy.labels_of([name], "show_score")] = score
    elif given is not None:
        least[:] = general = given
    rows = zip(taxonomy.names, least.tolist(), taxonomy.scored, strict=True)
    return {name: score for name, score, scored in rows if scored}, general


def general_threshold(best_f1: float | None) -> float:
    """For the classes that have none of their own, from the score with the best F1 in validation."""
    return min(best_f1 or SHOW_SCORE, HIGHEST_SHOW_SCORE)


def least_scores(names: Sequence[str], thresholds: Mapping[str, float], default: float) -> Floats:
    """A threshold for each label, from those by class name in any letter case. `default` serves the other classes."""
    folded = {name.casefold(): score for name, score in thresholds.items()}
    return np.array([thresholds.get(name, folded.get(name.casefold(), default)) for name in names], float)


def is_sure(boxes: Boxes, least: Floats) -> Mask:
    """Those of one photo's boxes that reach their class's score. An object with several classes keeps its likeliest."""
    numbered = Boxes(boxes.xyxy, np.arange(len(boxes)), boxes.scores)
    sure = np.zeros(len(boxes), bool)
    sure[one_class_each(numbered[boxes.confidence >= least[boxes.labels]]).labels] = True
    return sure


def of_classes[Kind: Boxes](boxes: Kind, wanted: Mask, least: Floats) -> Kind:
    """Those of the `wanted` labels, less the objects that count as another class: so no class's count changes."""
    if wanted.all():
        return boxes
    return boxes[wanted[boxes.labels] & (is_sure(boxes, least) | (boxes.confidence < least[boxes.labels]))]
