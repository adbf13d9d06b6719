"""Storing an ONNX graph's weights in 8 bits. It still computes in float32."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MIN_ROUNDED_SIZE = 1024


def round_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of a quarter of the size, with a scale for each index of a tensor's first axis.

    ONNX Runtime folds Cast and Mul on loading. It would run DequantizeLinear at every call.
    """
    nodes, initializers = [], []
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype != np.float32 or values.ndim < 2 or values.size < MIN_ROUNDED_SIZE:
            initializers.append(tensor)
            continue
        other_axes = tuple(range(1, values.ndim))
        scale = np.abs(values).max(axis=other_axes, keepdims=True).clip(min=1e-20) / 127
        initializers += [
            numpy_helper.from_array((values / scale).round().astype(np.int8), f"{name}/int8"),
            numpy_helper.from_array(scale, f"{name}/scale"),
        ]
        nodes += [
            helper.make_node("Cast", [f"{name}/int8"], [f"{name}/float"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}/float", f"{name}/scale"], [name]),
        ]
    old = model.graph
    graph = helper.make_graph([*nodes, *old.node], old.name, old.input, old.output, initializers)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
