"""CUDA graphs. A step's kernels are small, so launching them one by one takes longer than running them."""

import gc
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

WARM_UP = 3  # calls in which libraries choose their algorithms and allocate their workspaces


class Replayed:
    """Calls a function of tensors, and on a GPU soon replays its kernels instead. The next call reuses the outputs.

    Whatever else the function reads or writes must stay at its address. It is never recorded if it waits for the host.
    """

    def __init__(self, function: Callable[[list[Tensor]], list[Tensor]]) -> None:
        self._function = function
        self._calls = 0
        self._is_eager = os.environ.get("PENET_CUDA_GRAPHS") == "0"
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        self._calls += 1
        if not inputs[0].is_cuda or self._is_eager or self._calls < WARM_UP:
            return self._function(inputs)
        if self._calls == WARM_UP:
            return self._watched(inputs)
        if self._graph is None:
            self._inputs = [tensor.clone() for tensor in inputs]
            self._graph = torch.cuda.CUDAGraph()
            gc.collect()  # an older graph that was freed during the recording would spoil it
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._outputs = self._function(self._inputs)
        if any(given.shape != own.shape for given, own in zip(inputs, self._inputs, strict=True)):
            return self._function(inputs)
        torch._foreach_copy_(self._inputs, inputs)
        self._graph.replay()
        return self._outputs

    def _watched(self, inputs: list[Tensor]) -> list[Tensor]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                return self._function(inputs)
            finally:
                torch.cuda.set_sync_debug_mode("default")
                self._is_eager = any("called a synchronizing" in str(warning.message) for warning in caught)


class ReplayedLoss:
    """A network's forward and backward pass as one graph. To autograd, and so to DDP, it is a single operation."""

    def __init__(self, network: nn.Module, terms: Callable[[Any, Any], dict[str, Tensor]]) -> None:
        """`terms` takes the network's output and the batch, whose first field is the network's input."""
        self._network = network
        self._terms = terms
        self._trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
        self._replayed = Replayed(self._differentiate)
        self._batch_type: Any = None
        self._names: list[str] = []
        self._used: list[Tensor] = []

    def __call__(self, batch: tuple[Tensor, ...]) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and its terms."""
        self._batch_type = type(batch)
        with _tuning_convolutions():
            loss, terms, *gradients = self._replayed(list(batch))
        return _Differentiated.apply(loss, gradients, *self._used), dict(zip(self._names, terms.clone(), strict=True))

    def _differentiate(self, batch: list[Tensor]) -> list[Tensor]:
        # Stand-ins that share the parameters' memory, but not the hooks that DDP has put on them.
        leaves = {name: parameter.detach().requires_grad_() for name, parameter in self._trained.items()}
        terms = self._terms(torch.func.functional_call(self._network, leaves, batch[0]), self._batch_type(*batch))
        values = torch.stack(list(terms.values()))
        loss = values.sum()
        with torch.autocast(loss.device.type, enabled=False):
            found = torch.autograd.grad(loss, list(leaves.values()), allow_unused=True)
        self._names = list(terms)
        self._used = [p for p, gradient in zip(self._trained.values(), found, strict=True) if gradient is not None]
        return [loss.detach(), values.detach(), *(gradient for gradient in found if gradient is not None)]


@contextmanager
def _tuning_convolutions() -> Iterator[None]:
    """Worth it for crops, which have one size, but not for validation photos, which have many."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = not torch.are_deterministic_algorithms_enabled()
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


class _Differentiated(torch.autograd.Function):
    """A loss whose gradients are known already."""

    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *torch._foreach_mul(context.gradients, scale)
