"""Runs the TensorFlow Lite graphs of MediaPipe's face models in torch, on batches, channels last."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from ..devices import moved
from ..formats.tflite import Graph, Operator, read_tflite
from ..pixels import pixel_centres

_VALID_PADDING, _FUSED_RELU = 1, 1


def load_graph(path: Path, device: torch.device | str) -> Graph:
    """Reads a model and puts its weights on `device`."""
    graph = read_tflite(path)
    # Paddings and sizes are read as numbers, so they stay on the CPU.
    weights = {n: value for n, value in graph.constants.items() if value.is_floating_point()}
    graph.constants.update(moved(weights, device))
    return graph


def run_graph(graph: Graph, images: Tensor) -> dict[str, Tensor]:
    """The outputs by name, for `images` [B,H,W,3]."""
    values = {**graph.constants, graph.input: images}
    last_use = {n: op for op in graph.operators for n in op.inputs if n not in graph.outputs.values()}
    for op in graph.operators:
        result = _OPERATORS[op.name](op, *(values[n] for n in op.inputs))
        values[op.output] = (
            result.relu() if op.options.get("FusedActivationFunction") == _FUSED_RELU else result
        )
        for n in op.inputs:
            if last_use.get(n) is op:
                values.pop(n, None)
    return {name: values[n] for name, n in graph.outputs.items()}


def _planes(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def _pixels(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _stride(op: Operator) -> tuple[int, int]:
    return op.options["StrideH"], op.options["StrideW"]


def _convolve(op: Operator, x: Tensor, weight: Tensor, bias: Tensor, groups: int) -> Tensor:
    """`weight` is [out,in,h,w]. TensorFlow puts an odd pixel of padding at the far end."""
    rows, columns = (
        max((op.shape[axis + 1] - 1) * _stride(op)[axis] + weight.shape[axis + 2] - x.shape[axis + 1], 0)
        for axis in (0, 1)
    )
    if rows % 2 or columns % 2:
        x = functional.pad(x, (0, 0, 0, columns % 2, 0, rows % 2))
    return _pixels(
        functional.conv2d(_planes(x), weight, bias, _stride(op), (rows // 2, columns // 2), 1, groups)
    )


def _conv(op: Operator, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.shape[1:3] == (1, 1) and _stride(op) == (1, 1):
        return functional.linear(x, weight[:, 0, 0], bias)
    return _convolve(op, x, _planes(weight), bias, 1)


def _pool(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(op: Operator, x: Tensor) -> Tensor:
        window = op.options["FilterHeight"], op.options["FilterWidth"]
        return _pixels(
            pool(_planes(x), window, _stride(op), ceil_mode=op.options["Padding"] != _VALID_PADDING)
        )

    return run


def _crop_matrix(op: Operator, landmarks: Tensor) -> Tensor:
    """The map [B,4,4] from the pixels of a level crop round some of `landmarks` [B,N,3] to theirs."""
    options, xy = op.options, landmarks[..., :2]
    along = functional.normalize(xy[:, options["right_rotation_idx"]] - xy[:, options["left_rotation_idx"]])
    axes = torch.stack([along, along.flip(-1) * along.new_tensor([-1, 1])], -1)
    level = xy[:, options["subset_idxs"]] @ axes
    low, high = level.amin(1), level.amax(1)
    extent = (high - low) * xy.new_tensor([options["scale_x"], options["scale_y"]])
    matrix = torch.eye(4, device=xy.device).repeat(len(xy), 1, 1)
    size = xy.new_tensor([options["output_width"], options["output_height"]])
    matrix[:, :2, :2] = axes * (extent / size)[:, None]
    matrix[:, :2, 3:] = axes @ ((low + high - extent) / 2)[..., None]
    return matrix


def _transform(points: Tensor, matrix: Tensor) -> Tensor:
    return points @ matrix[:, :2, :2].mT + matrix[:, None, :2, 3]


def _crop_features(op: Operator, x: Tensor, matrix: Tensor) -> Tensor:
    size = op.options["output_height"], op.options["output_width"]
    xy = _transform(pixel_centres(size, x.device).flatten(0, 1), matrix) - 0.5
    grid = (xy / xy.new_tensor([x.shape[2] - 1, x.shape[1] - 1]) * 2 - 1).unflatten(1, size)
    inside = (grid.abs() <= 1).all(-1, keepdim=True)
    return _pixels(functional.grid_sample(_planes(x), grid, align_corners=True)) * inside


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "ADD": lambda op, a, b: a + b,
    "MUL": lambda op, a, b: a * b,
    "RELU": lambda op, x: x.relu(),
    "PRELU": lambda op, x, slope: _pixels(functional.prelu(_planes(x), slope.flatten())),
    "HARD_SWISH": lambda op, x: functional.hardswish(x),
    "LOGISTIC": lambda op, x: x.sigmoid(),
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": lambda op, x, w, bias: _convolve(op, x, w.permute(3, 0, 1, 2), bias, x.shape[-1]),
    "MAX_POOL_2D": _pool(functional.max_pool2d),
    "AVERAGE_POOL_2D": _pool(functional.avg_pool2d),
    "PAD": lambda op, x, widths: functional.pad(x, widths.flip(0).flatten().tolist()),
    "RESHAPE": lambda op, x, *_: x.reshape(len(x), *op.shape[1:]),
    "STRIDED_SLICE": lambda op, x, *_: x.reshape(len(x), *op.shape[1:]),  # these models slice nothing off
    "CONCATENATION": lambda op, *xs: torch.cat(xs, op.options["Axis"]),
    "RESIZE_BILINEAR": lambda op, x, _: _pixels(
        functional.interpolate(_planes(x), op.shape[1:3], mode="bilinear")
    ),
    "Convolution2DTransposeBias": lambda op, x, w, bias: _pixels(
        functional.conv_transpose2d(_planes(x), w.permute(3, 0, 1, 2), bias, op.shape[1] // x.shape[1])
    ),
    "Landmarks2TransformMatrix": _crop_matrix,
    "TransformTensorBilinear": _crop_features,
    "TransformLandmarks": lambda op, points, matrix: _transform(points, matrix),
}
