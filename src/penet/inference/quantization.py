"""An ONNX graph's convolutions in int8, from input ranges that were measured in training."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from penet.core.arrays import Floats, Ints

WEIGHT_LEVELS = 126  # the rest is kept spare for `_rounded`


def _reach(weights: Floats, paired: bool) -> Floats:
    """For each filter, the largest value that must fit into int8."""
    if paired and weights.shape[1] % 2:  # then any two weights might be a pair
        weights = 2 * weights
    elif paired:
        weights = np.hstack([weights, weights[:, ::2] + weights[:, 1::2]])
    return np.asarray(np.maximum(np.abs(weights).max((1, 2, 3)), 1e-12))


def _rounded(weights: Floats) -> Ints:
    """Each kernel keeps its sum, as neighbouring inputs are alike: its most doubtful weights round the other way."""
    kernels = weights.reshape(-1, weights.shape[2] * weights.shape[3])
    errors = kernels - kernels.round()
    lack = errors.sum(1, keepdims=True).round()
    doubt = (-errors * np.sign(lack)).argsort(1).argsort(1)
    return np.asarray((kernels.round() + np.sign(lack) * (doubt < np.abs(lack))).reshape(weights.shape), np.int8)


def quantized(graph_bytes: bytes, ranges: list[list[float]], paired: bool = False) -> bytes | None:
    """The last convolution, the head, stays in floating point. None if `ranges` are not of this graph.

    Without VNNI, x86 adds the products of two neighbouring channels in 16 bits. With `paired`, the weights are
    just so much coarser that this cannot overflow.
    """
    model = onnx.load_from_string(graph_bytes)
    graph = model.graph
    nodes = list[onnx.NodeProto]()
    weights = {tensor.name: tensor for tensor in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    if len(convolutions) != len(ranges) or any(node.input[1] not in weights for node in convolutions):
        return None
    spans = {node.input[0]: span for node, span in zip(convolutions[:-1], ranges, strict=False)}
    for node in (node for node in graph.node if node.op_type == "MaxPool" and node.output[0] in spans):
        spans.setdefault(node.input[0], spans[node.output[0]])  # so that it pools in int8 too

    def constants(name: str, *values: Any) -> list[str]:
        tensors = [numpy_helper.from_array(np.asarray(value), f"{name}/{n}") for n, value in enumerate(values)]
        graph.initializer.extend(tensors)
        return [tensor.name for tensor in tensors]

    for node in convolutions[:-1]:
        graph.initializer.remove(tensor := weights[node.input[1]])
        values = numpy_helper.to_array(tensor)
        scale = _reach(values, paired) / np.float32(WEIGHT_LEVELS)
        counts = _rounded(values / scale[:, None, None, None])
        inputs = constants(tensor.name, counts, scale, np.zeros(len(scale), np.int8))
        nodes.append(helper.make_node("DequantizeLinear", inputs, [tensor.name], axis=0))
    for node in graph.node:
        nodes.append(node)
        # Shortcuts read the same int8 tensor as the convolutions, so that no floating-point copy is kept.
        if (name := node.output[0]) in spans:
            low = min(spans[name][0], 0)
            high = max(spans[name][1], 1e-6)
            steps = constants(name, np.float32((high - low) / 255), np.uint8(round(255 * -low / (high - low))))
            node.output[0] = f"{name}/exact"
            nodes.append(helper.make_node("QuantizeLinear", [node.output[0], *steps], [f"{name}/counts"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{name}/counts", *steps], [name]))
    result = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return bytes(
        helper.make_model(result, opset_imports=model.opset_import, ir_version=model.ir_version).SerializeToString()
    )
