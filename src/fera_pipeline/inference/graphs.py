"""Joining ONNX graphs, and converting them between float32 and int8."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from fera_pipeline.models.outputs import MAX_INTENSITY, Outputs


class GraphBuilder:
    """Collects nodes and whole graphs into one graph. Its methods return the names of values."""

    def __init__(self, template: onnx.ModelProto) -> None:
        self._template, self._graph = template, helper.make_graph([], "fera_pipeline", [], [])

    def add_constant(self, values: object, dtype: type = np.float32) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def add_node(self, operator: str, *inputs: str, name: str = "", **attributes: object) -> str:
        name = name or f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_slice(self, value: str, start: int, stop: int, axis: int) -> str:
        bounds = ([bound] for bound in (start, stop or 2**31, axis))
        return self.add_node(
            "Slice", value, *(self.add_constant(bound, np.int64) for bound in bounds)
        )

    def add_edge_padding(self, rows: str, before: int, after: int) -> str:
        """Extend (frames, features) `rows` by copies of the first and the last."""
        return self.add_node(
            "Pad", rows, self.add_constant([before, 0, after, 0], np.int64), mode="edge"
        )

    def add_input(self, name: str, shape: Sequence[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.UINT8, shape))
        return name

    def add_graph(self, model: onnx.ModelProto, *inputs: str) -> str:
        graph = compose.add_prefix_graph(model.graph, f"part_{len(self._graph.node)}/")
        for value, graph_input in zip(inputs, graph.input, strict=True):
            self.add_node("Identity", value, name=graph_input.name)
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        return graph.output[0].name

    def _add_output(self, value: str, name: str, width: int) -> None:
        self.add_node("Identity", value, name=name)
        shape = ["scored_frames", width]
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def build_model(self, raw: str, outputs: Outputs, label_count: int) -> onnx.ModelProto:
        """Append `Outputs.postprocess_outputs`, with probabilities instead of log-odds."""
        logits = self.add_slice(raw, 0, label_count, 1)
        if outputs.per_person_baseline:
            mean = self.add_node("ReduceMean", logits, self.add_constant([0], np.int64))
            logits = self.add_node("Sub", logits, mean)
        if outputs.calibration:
            slope, offset = map(self.add_constant, zip(*outputs.calibration, strict=True))
            logits = self.add_node("Add", self.add_node("Mul", logits, slope), offset)
        probabilities = self.add_node("Softmax" if outputs.exclusive else "Sigmoid", logits)
        self._add_output(probabilities, "probabilities", label_count)
        if outputs.intensities:
            limits = map(self.add_constant, (0, MAX_INTENSITY))
            intensities = self.add_node("Clip", self.add_slice(raw, label_count, 0, 1), *limits)
            self._add_output(intensities, "intensities", len(outputs.intensities))
        opsets = [opset for opset in self._template.opset_import if not opset.domain]
        return helper.make_model(
            self._graph, opset_imports=opsets, ir_version=self._template.ir_version
        )


def is_quantised(model: onnx.ModelProto) -> bool:
    return any(node.op_type == "QuantizeLinear" for node in model.graph.node)


def convert_to_float(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the graph without quantisation, with its int8 weights dequantised."""
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in tensors:
            integers, scale = (tensors[name] for name in node.input[:2])
            tensors[node.output[0]] = (integers.T * scale).T.astype(np.float32)
        elif node.op_type == "Cast" and node.input[0].endswith("/int8"):  # from `round_weights`
            tensors[node.output[0]] = tensors[node.input[0]].astype(np.float32)
        elif node.op_type == "Mul" and all(name in tensors for name in node.input):
            tensors[node.output[0]] = np.multiply(*(tensors[name] for name in node.input))
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            # The quantiser drops a ReLU, since a range that starts at zero clips alike.
            is_relu = node.op_type == "QuantizeLinear" and tensors[node.input[2]] == 0
            nodes.append(
                helper.make_node("Relu" if is_relu else "Identity", node.input[:1], node.output)
            )
        else:
            nodes.append(node)
    return _rebuild_model(model, nodes, tensors)


def _rebuild_model(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], tensors: dict[str, np.ndarray]
) -> onnx.ModelProto:
    used_names = {name for node in nodes for name in node.input}
    initializers = [
        numpy_helper.from_array(array, name)
        for name, array in tensors.items()
        if name in used_names
    ]
    graph = helper.make_graph(
        nodes, model.graph.name, model.graph.input, model.graph.output, initializers
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
