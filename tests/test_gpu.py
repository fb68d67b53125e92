"""What only a GPU can show. `make bench-gpu` runs these."""

import numpy as np
import pytest
import torch

from penet import Detector
from penet.datasets.visdrone import VisDrone
from penet.models.graphs import Replayed

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize(
    "more", [[], ["trainer.precision=16-mixed"], ["recipe.accumulate=2", "recipe.optimizer=adamw"]]
)
def test_training_learns_resumes_and_predicts(penet, squares, tiny, load, tmp_path, more):
    words = "train", "fpen", f"data.root={squares}", *tiny, "recipe.learning_rate=0.01", "logger.mode=disabled", *more
    for steps in (50, 400):
        penet(*words, f"steps={steps}", "devices=1", "trainer.workers=2", out=tmp_path)
    assert load(tmp_path / "metrics.json")["AP50"] > 80
    paths = [image.path for image in VisDrone(root=squares).load("val").images]
    first = [Detector.load(tmp_path / "best.ckpt")(path) for path in paths]  # each before any graph is recorded
    for found, expected in zip(Detector.load(tmp_path / "best.ckpt", many=True).map(paths * 3), first * 3, strict=True):
        np.testing.assert_allclose(np.sort(found.xyxy[:4], 0), np.sort(expected.xyxy[:4], 0), atol=0.5)


def test_only_a_function_that_never_waits_for_the_host_is_replayed():
    for function, expected_calls in ((lambda x: x + 1, 4), (lambda x: x + float(x[0] * 0 + 1), 9)):
        calls = []
        replayed = Replayed(lambda inputs, f=function, calls=calls: calls.append(1) or [f(inputs[0])])
        assert [float(replayed([torch.full((2,), n, device="cuda")])[0][1]) for n in range(9)] == [*range(1, 10)]
        assert len(calls) == expected_calls
