"""A BERT encoder as an ONNX graph: one passage's word embeddings in, its unit-length embedding out.

The graph takes no batch. Activations are quantised by their own range, so passages that shared a batch would change
each other's evidence, and a cached answer could differ from a fresh one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from watchman_guard.classifiers.embedded.backbones import HEADS, HIDDEN
from watchman_guard.classifiers.embedded.model import Tensors

_CONTRIB = "com.microsoft"


def encoder_graph(weights: Tensors, layers: int, quantised: bool) -> bytes:
    graph = _Graph(weights, quantised)
    places = weights["embeddings.position_embeddings.weight"] + weights["embeddings.token_type_embeddings.weight"][0]
    length = graph.node("Shape", "words", start=1, end=2)
    positions = graph.node("Slice", graph.constant(places), graph.constant(np.zeros(1, np.int64)), length)
    hidden = graph.add_and_norm("words", positions, "embeddings.LayerNorm")
    for layer in range(layers):
        hidden = graph.layer(hidden, f"encoder.layer.{layer}")
    pooled = graph.node("ReduceMean", hidden, axes=[1], keepdims=0)
    return graph.finish(graph.node("LpNormalization", pooled))


def quantise_rows(matrix: NDArray[Any], limit: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers within ±`limit`, and the scale of each row."""
    scale = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / limit
    return np.rint(matrix / scale[:, None]).astype(np.int8), scale.astype(np.float32)


class _Graph:
    def __init__(self, weights: Tensors, quantised: bool) -> None:
        self._weights = weights
        self._quantised = quantised
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def constant(self, value: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def linear(self, value: str, name: str) -> str:
        weight, bias = self._weights[f"{name}.weight"], self.constant(self._weights[f"{name}.bias"])
        if not self._quantised:
            return self.node("Add", self.node("MatMul", value, self.constant(weight.T)), bias)
        # Seven bits: with eight, x86 processors without VNNI saturate, and would give other answers.
        whole, scale = quantise_rows(weight, 63)
        inputs = (value, self.constant(whole.T), self.constant(scale), "", bias)
        return self.node("DynamicQuantizeMatMul", *inputs, domain=_CONTRIB)

    def add_and_norm(self, value: str, residual: str, name: str) -> str:
        scale, bias = (self.constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self.node("LayerNormalization", self.node("Add", value, residual), scale, bias, epsilon=1e-12)

    def layer(self, hidden: str, name: str) -> str:
        projections = [self.linear(hidden, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        attended = self.node("MultiHeadAttention", *projections, num_heads=HEADS, domain=_CONTRIB)
        attended = self.linear(attended, f"{name}.attention.output.dense")
        hidden = self.add_and_norm(attended, hidden, f"{name}.attention.output.LayerNorm")
        wide = self.node("Gelu", self.linear(hidden, f"{name}.intermediate.dense"), domain=_CONTRIB)
        return self.add_and_norm(self.linear(wide, f"{name}.output.dense"), hidden, f"{name}.output.LayerNorm")

    def finish(self, output: str) -> bytes:
        inputs = [helper.make_tensor_value_info("words", TensorProto.FLOAT, [1, "tokens", HIDDEN])]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, HIDDEN])]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        serialised: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        return serialised
