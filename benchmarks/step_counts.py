"""What a training step asks of the host: operations, waits for the device, and trouble for torch.compile.

python benchmarks/step_counts.py VISDRONE_ROOT [recipe.KEY=VALUE ...]

An operation is a call into torch from Python or from autograd, other than a view. A GPU replays most of them in CUDA
graphs, each of which takes two: copying its inputs, and its launch. A CPU is made to take the same path, to count both.
"""

import sys
import warnings
from collections import Counter
from unittest.mock import patch

import torch
from lightning import Callback, Trainer
from torch._dynamo.testing import CompileCounter
from torch.utils._python_dispatch import TorchDispatchMode, is_in_torch_dispatch_mode

from penet import Recipe
from penet.data_modules import VisDroneDataModule
from penet.models import FPEN
from penet.models.graphs import Replayed, ReplayedLoss
from penet.models.hardware import best_device, fast_dtype

WARM_UP, STEPS = 10, 10
WAITS = {"_local_scalar_dense", "nonzero", "masked_select"}  # each would wait for a GPU, if its input were there


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()
        self.place = "outside"

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if not function.is_view and function.namespace == "aten":
            self.counts[self.place] += 1
            self.counts["waits"] += name in WAITS and args[0].device.type == best_device().type
        return function(*args, **kwargs or {})

    def around(self, call):
        def counted(replayed, inputs):
            self.counts["outside"] += 2 * is_in_torch_dispatch_mode()
            self.place = "inside"
            outputs = call(replayed, inputs)
            self.place = "outside"
            return outputs

        return counted


class Counted(Callback):
    """From the start of a batch to the start of the next."""

    def __init__(self):
        self.mode = Counting()

    def on_train_batch_start(self, trainer, module, *_):
        module._replayed = module._replayed or (None, ReplayedLoss(module.network, module.loss_terms))
        if trainer.global_step == WARM_UP:
            self.mode.__enter__()
        if trainer.global_step == WARM_UP + STEPS:
            self.mode.__exit__(None, None, None)


def count(data, recipe):
    mixed = fast_dtype(best_device()) == torch.bfloat16
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    settings = {"devices": 1, "limit_val_batches": 0, "precision": "bf16-mixed" if mixed else "32-true", **quiet}
    module, counted = FPEN(data.spec, recipe, pretrained=False), Counted()
    with patch.object(Replayed, "__call__", counted.mode.around(Replayed.__call__)):
        Trainer(max_steps=WARM_UP + STEPS + 1, callbacks=[counted], **settings).fit(module, data)
    return module, {name: counted.mode.counts[name] / STEPS for name in ("outside", "inside", "waits")}


def compilations(module, data):
    """Graphs that torch.compile makes of the network and the loss over several batches. One means no break."""
    torch._dynamo.reset()
    counter = CompileCounter()
    step = torch.compile(lambda batch: sum(module.loss_terms(module(batch.images), batch).values()), backend=counter)
    for _, batch in zip(range(3), data.train_dataloader(), strict=False):
        step(batch)
    return counter.frame_count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    changes = dict(word.removeprefix("recipe.").split("=") for word in sys.argv[2:])
    for name in ("fast", "accurate"):
        recipe = Recipe.preset(name, **{"batch_size": 2, "mrm": False} | changes)
        data = VisDroneDataModule("fpen", recipe, workers=1, root=sys.argv[1])
        module, counts = count(data, recipe)
        print(
            f"{name}: {counts['outside']:.0f} operations a step outside graphs and {counts['inside']:.0f} run within; "
            f"{counts['waits']:.1f} waits; {compilations(module.cpu(), data)} compiled graph"
        )
