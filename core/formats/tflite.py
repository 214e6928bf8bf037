"""Reads a TensorFlow Lite file into a list of operators and their constants.

The schema's package is imported late: it is not one of ComfyUI's own, and the nodes must register without it.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import AvatarTexError

_DTYPES = {0: "<f4", 1: "<f2", 2: "<i4"}  # by the schema's TensorType
_WINDOW = ("Padding", "StrideH", "StrideW", "FusedActivationFunction")
_POOL = ("Pool2DOptions", (*_WINDOW, "FilterHeight", "FilterWidth"))
_OPTIONS = {
    "ADD": ("AddOptions", ("FusedActivationFunction",)),
    "MUL": ("MulOptions", ("FusedActivationFunction",)),
    "CONV_2D": ("Conv2DOptions", _WINDOW),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", _WINDOW),
    "MAX_POOL_2D": _POOL,
    "AVERAGE_POOL_2D": _POOL,
    "CONCATENATION": ("ConcatenationOptions", ("Axis",)),
}
_FLEXBUFFER_OPTIONS = ("Landmarks2TransformMatrix", "TransformTensorBilinear")
_MAX_TENSOR_SIZE = 1 << 24
# What the flatbuffer accessors raise when an offset points at the wrong place.
_DAMAGE = (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True)
class Operator:
    """One step of a graph. Tensors go by number."""

    name: str
    inputs: tuple[int, ...]
    output: int
    shape: tuple[int, ...]  # of the output, for a batch of one
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Graph:
    """A network of one input. Half-precision constants are widened."""

    operators: tuple[Operator, ...]
    constants: dict[int, Tensor]
    input: int
    outputs: dict[str, int]


def read_tflite(path: Path) -> Graph:
    """The main graph of a floating-point model."""
    data = path.read_bytes()
    try:
        return _graph(data)
    except _DAMAGE as error:
        raise AvatarTexError(
            f"{path.name} is damaged or is not a TensorFlow Lite model ({error}). "
            f"Delete it from {path.parent} and get it again."
        ) from error


def _graph(data: bytes) -> Graph:
    import tflite

    if data[4:8] != b"TFL3":
        raise ValueError("its header is wrong")
    model = tflite.Model.GetRootAs(data)
    graph = model.Subgraphs(0)
    names = [_name(model.OperatorCodes(i)) for i in range(model.OperatorCodesLength())]
    (first,) = graph.InputsAsNumpy().tolist()
    known, constants, operators = {first}, {}, []
    for i in range(graph.OperatorsLength()):
        stored = graph.Operators(i)
        name, inputs = names[stored.OpcodeIndex()], tuple(stored.InputsAsNumpy().tolist())
        (output,) = stored.OutputsAsNumpy().tolist()
        if name == "DEQUANTIZE":
            constants[output] = _constant(model, graph.Tensors(inputs[0]))
        else:
            constants |= {n: _constant(model, graph.Tensors(n)) for n in inputs if n not in known}
            known.update(inputs)
            shape = _shape(graph.Tensors(output))
            operators.append(Operator(name, inputs, output, shape, _options(name, stored)))
        known.add(output)
    outputs = {graph.Tensors(n).Name().decode(): n for n in graph.OutputsAsNumpy().tolist()}
    if not known.issuperset(outputs.values()):
        raise ValueError("an output is never computed")
    return Graph(tuple(operators), constants, first, outputs)


def _name(code: Any) -> str:
    import tflite

    return str(code.CustomCode().decode() if code.CustomCode() else tflite.opcode2name(code.BuiltinCode()))


def _shape(tensor: Any) -> tuple[int, ...]:
    shape = tuple(tensor.ShapeAsNumpy().tolist()) if tensor.ShapeLength() else ()
    if len(shape) > 4 or min(shape, default=1) < 1 or np.prod(shape, dtype=float) > _MAX_TENSOR_SIZE:
        raise ValueError("a tensor has an impossible shape")
    return shape


def _constant(model: Any, tensor: Any) -> Tensor:
    values = model.Buffers(tensor.Buffer()).DataAsNumpy().view(_DTYPES[tensor.Type()]).reshape(_shape(tensor))
    if not np.isfinite(values).all():
        raise ValueError("a weight is not a number")
    return torch.from_numpy(values.astype(np.float32 if values.dtype.kind == "f" else np.int64))


def _options(name: str, operator: Any) -> dict[str, Any]:
    import tflite
    from flatbuffers import flexbuffers

    if name in _FLEXBUFFER_OPTIONS:
        return dict(flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes()))
    if name not in _OPTIONS or (table := operator.BuiltinOptions()) is None:
        return {}
    kind, fields = _OPTIONS[name]
    options = getattr(tflite, kind)()
    options.Init(table.Bytes, table.Pos)
    return {field: getattr(options, field)() for field in fields}
