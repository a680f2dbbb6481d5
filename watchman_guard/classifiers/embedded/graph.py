"""A BERT or MPNet encoder as an ONNX graph: one passage's word embeddings in, its unit-length embedding out.

The graph takes no batch. Activations are quantised by their own range, so passages that shared a batch would change
each other's evidence, and a cached answer could differ from a fresh one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from watchman_guard.classifiers.embedded.backbones import HEADS, POSITIONS, Backbone
from watchman_guard.classifiers.embedded.model import Tensors

_CONTRIB = "com.microsoft"
_PLACES = "embeddings.position_embeddings.weight"
_BLOCK = 128
_SMOOTHING = 0.7


def encoder_graph(weights: Tensors, backbone: Backbone, quantised: bool) -> bytes:
    graph = (_Mpnet if backbone.is_mpnet else _Bert)(weights, quantised)
    norm = "embeddings.LayerNorm"
    hidden = graph.add_and_norm("words", graph.first(graph.places()), norm)
    for layer in range(backbone.layers):
        hidden, norm = graph.layer(hidden, norm, f"encoder.layer.{layer}")
    pooled = graph.node("ReduceMean", hidden, axes=[1], keepdims=0)
    return graph.finish(graph.node("LpNormalization", pooled))


def quantise_rows(matrix: NDArray[Any], limit: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers within ±`limit`, and the scale of each row."""
    scale = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / limit
    return np.rint(matrix / scale[:, None]).astype(np.int8), scale.astype(np.float32)


class _Bert:
    ATTENTION: tuple[str, ...] = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
    EPSILON = 1e-12

    def __init__(self, weights: Tensors, quantised: bool) -> None:
        self._weights = weights
        self._quantised = quantised
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []
        self._length = self.node("Shape", "words", start=1, end=2)
        self._attention_extras: tuple[str, ...] = ()

    def constant(self, value: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def first(self, table: NDArray[Any]) -> str:
        """A row of `table` for each token of the passage."""
        return self.node("Slice", self.constant(table), self.constant(np.zeros(1, np.int64)), self._length)

    def places(self) -> NDArray[Any]:
        places: NDArray[Any] = self._weights[_PLACES] + self._weights["embeddings.token_type_embeddings.weight"][0]
        return places

    def linear(self, value: str, name: str, columns: NDArray[Any] | float = 1.0) -> str:
        weight, bias = self._weights[f"{name}.weight"] * columns, self.constant(self._weights[f"{name}.bias"])
        if not self._quantised:
            return self.node("Add", self.node("MatMul", value, self.constant(weight.T)), bias)
        # Seven bits: with eight, x86 processors without VNNI saturate, and would give other answers.
        whole, scale = quantise_rows(weight, 63)
        inputs = (value, self.constant(whole.T), self.constant(scale), "", bias)
        return self.node("DynamicQuantizeMatMul", *inputs, domain=_CONTRIB)

    def after_norm(self, value: str, norm: str, *names: str) -> list[str]:
        """Linear layers that read the output of the layer norm `norm`."""
        return [self.linear(value, name) for name in names]

    def narrow(self, wide: str, name: str) -> str:
        return self.linear(wide, name)

    def add_and_norm(self, value: str, residual: str, name: str) -> str:
        scale, bias = (self.constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self.node("LayerNormalization", self.node("Add", value, residual), scale, bias, epsilon=self.EPSILON)

    def layer(self, hidden: str, norm: str, name: str) -> tuple[str, str]:
        """The layer's output, and the name of the layer norm that gave it."""
        *projections, output, middle = (f"{name}.attention.{part}" for part in self.ATTENTION)
        inputs = (*self.after_norm(hidden, norm, *projections), *self._attention_extras)
        attended = self.node("MultiHeadAttention", *inputs, num_heads=HEADS, domain=_CONTRIB)
        hidden = self.add_and_norm(self.linear(attended, output), hidden, middle)
        wide = self.node("Gelu", *self.after_norm(hidden, middle, f"{name}.intermediate.dense"), domain=_CONTRIB)
        last = f"{name}.output.LayerNorm"
        return self.add_and_norm(self.narrow(wide, f"{name}.output.dense"), hidden, last), last

    def finish(self, output: str) -> bytes:
        width = self._weights[_PLACES].shape[1]
        inputs = [helper.make_tensor_value_info("words", TensorProto.FLOAT, [1, "tokens", width])]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, width])]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        serialised: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        return serialised


class _Mpnet(_Bert):
    """Its attention is biased by distance. A few of its activations dwarf the rest, which one scale would flatten."""

    ATTENTION = ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")
    EPSILON = 1e-5

    def __init__(self, weights: Tensors, quantised: bool) -> None:
        super().__init__(weights, quantised)
        behind = np.arange(1 - POSITIONS, POSITIONS)
        distance = np.abs(behind)
        far = np.minimum(15, 8 + (2 * np.log2(np.maximum(distance, 1) / 8)).astype(int))
        biases = weights["encoder.relative_attention_bias.weight"][
            np.where(distance < 8, distance, far) + 16 * (behind < 0)
        ]
        places = np.arange(POSITIONS)
        offsets = self.node("Sub", self.first(places[:, None] + POSITIONS - 1), self.first(places))
        self._attention_extras = ("", "", self.node("Gather", self.constant(biases.T[None]), offsets, axis=2))

    def places(self) -> NDArray[Any]:
        return self._weights[_PLACES][2:]

    def after_norm(self, value: str, norm: str, *names: str) -> list[str]:
        """The channels that the norm makes large are shrunk, and their weights grown to match."""
        sizes = (np.abs(self._weights[f"{norm}.weight"]) + np.abs(self._weights[f"{norm}.bias"])) ** _SMOOTHING
        even = self.node("Div", value, self.constant(sizes))
        return [self.linear(even, name, sizes) for name in names]

    def narrow(self, wide: str, name: str) -> str:
        """Each block of each token has a scale of its own."""
        if not self._quantised:
            return self.linear(wide, name)
        weight = self._weights[f"{name}.weight"]
        outputs, width = weight.shape
        whole, scales = quantise_rows(weight.reshape(-1, _BLOCK), 127)
        blocks = (whole.astype(np.int16) + 128).astype(np.uint8).reshape(outputs, -1, _BLOCK)
        inputs = (self.constant(blocks), self.constant(scales.reshape(outputs, -1)), "", "")
        settings = {"K": width, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        bias = self.constant(self._weights[f"{name}.bias"])
        return self.node("MatMulNBits", wide, *inputs, bias, domain=_CONTRIB, **settings)
