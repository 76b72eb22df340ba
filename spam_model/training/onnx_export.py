"""A Keras network as the bytes of an ONNX graph, the same bytes for the same weights."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper


def to_onnx(network: Any) -> bytes:
    network(np.ones((1, 2), np.int32))  # Keras exports only what it has seen run
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "deep.onnx")
        network.export(str(path), format="onnx", verbose=False)
        return _canonical(onnx.load(path)).SerializeToString()


def _canonical(model: onnx.ModelProto) -> onnx.ModelProto:
    """tf2onnx names and orders nodes differently in each run. Number them from the output back."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    names = {"": "", graph.input[0].name: "words"}
    nodes, tensors = [], []

    def rename(name: str) -> str:
        if name in names:
            return names[name]
        if name in constants:
            tensors.append(constants[name])
            constants[name].name = names[name] = f"t{len(names)}"
        else:
            node = makers[name]
            node.input[:] = [rename(source) for source in node.input]
            node.output[:] = [names.setdefault(made, f"t{len(names)}") for made in node.output]
            node.ClearField("name")
            nodes.append(node)
        return names[name]

    logit = helper.make_tensor_value_info(
        rename(graph.output[0].name), onnx.TensorProto.FLOAT, [1, 1]
    )
    words = helper.make_tensor_value_info("words", onnx.TensorProto.INT32, [1, "steps"])
    return helper.make_model(
        helper.make_graph(nodes, "deep", [words], [logit], tensors),
        opset_imports=[opset for opset in model.opset_import if not opset.domain],
        ir_version=model.ir_version,
    )
