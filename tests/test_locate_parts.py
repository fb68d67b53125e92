"""An object that is made of second boxes on a part of another."""

import numpy as np
import pytest

from penet.survey.locating.located import Located
from penet.survey.locating.parts import A_PART, without_parts


def car(foot, views, label=0):
    return Located(label, np.array(foot, float), 1.5, (4.4, 1.8, 90), 0.5, 0.1, np.arange(views), (), None)


@pytest.mark.parametrize(
    ("other", "is_often_missed", "rejected"),
    [
        (car((1.6, 0.2, 0), 4), True, A_PART),
        (car((0.2, 1.6, 0), 4), True, None),  # beside it
        (car((1.6, 0.2, 3), 4), True, None),  # above it
        (car((1.6, 0.2, 0), 15), True, None),
        (car((1.6, 0.2, 0), 4, label=1), True, None),
        (car((1.6, 0.2, 0), 4), False, None),
    ],
)
def test_only_a_weak_object_inside_a_surer_one_of_its_class_is_rejected(other, is_often_missed, rejected):
    objects = without_parts([car((0, 0, 0), 20), other], np.array([False, is_often_missed]))
    assert [found.rejected for found in objects] == [None, rejected]
