"""StyleGAN3's synthesis network (Karras et al. 2021), for the -T and -R configurations.

It is only ever read from a snapshot, which holds the filters, so none are designed here.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .layers import Dense, activate, clamped, demodulation, per_channel

_RECOMPUTE_FROM = 128  # pixels. Larger layers are run again in the backward pass, to save memory.
_CHANNELS_AT_ONCE = 16  # upsampled together, the channels of one 1024 px layer take gigabytes


@dataclass(frozen=True)
class InputShape:
    channels: int
    size: int
    rate: float  # samples across the picture
    bandwidth: float


@dataclass(frozen=True)
class LayerShape:
    weight: tuple[int, ...]  # [O,I,k,k]
    up: int
    down: int
    up_filter: tuple[int, ...] | None
    down_filter: tuple[int, ...] | None  # two axes in the -R configuration
    padding: tuple[int, int]  # before and after, along each axis; may be negative
    clamp: float | None

    def sizes(self, size: int) -> tuple[int, int]:
        """The upsampled size and the output's, for an input of `size`."""
        upsampled = (
            (size + self.weight[-1] - 1) * self.up + sum(self.padding) - (self.up_filter or [1])[0] + 1
        )
        return upsampled, (upsampled - (self.down_filter or [1])[0]) // self.down + 1


class _Input(nn.Module):
    """Plane waves, turned and moved by the first row of the code."""

    transform: Tensor
    freqs: Tensor
    phases: Tensor

    def __init__(self, w_dim: int, shape: InputShape) -> None:
        super().__init__()
        self.shape = shape
        self.affine = Dense(w_dim, 4)
        self.weight = nn.Parameter(torch.zeros(shape.channels, shape.channels))
        self.register_buffer("transform", torch.eye(3))
        self.register_buffer("freqs", torch.zeros(shape.channels, 2))
        self.register_buffer("phases", torch.zeros(shape.channels))

    def forward(self, w: Tensor) -> Tensor:
        shape, pose = self.shape, self.affine(w)
        cos, sin, x, y = (pose / pose[:, :2].norm(dim=1, keepdim=True)).unbind(1)
        rigid = torch.stack([cos, -sin, sin * y - cos * x, sin, cos, -sin * x - cos * y], 1).view(-1, 2, 3)
        waves = self.freqs @ rigid @ self.transform  # [B,C,3]: two frequencies and a phase
        excess = (waves[..., :2].norm(dim=2) - shape.bandwidth) / (shape.rate / 2 - shape.bandwidth)
        axis = (torch.arange(shape.size, device=w.device) + 0.5 - shape.size / 2) / shape.rate
        points = functional.pad(torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1), (0, 1), value=1)
        features = torch.sin(2 * math.pi * (torch.einsum("yxk,bck->byxc", points, waves) + self.phases))
        features = features * (1 - excess).clamp(0, 1)[:, None, None]
        return (features @ self.weight.T / math.sqrt(shape.channels)).movedim(-1, 1)


class _Layer(nn.Module):
    magnitude_ema: Tensor
    up_filter: Tensor | None
    down_filter: Tensor | None

    def __init__(self, w_dim: int, shape: LayerShape, is_last: bool) -> None:
        super().__init__()
        self.shape, self.is_last = shape, is_last
        self.affine = Dense(w_dim, shape.weight[1])
        self.weight = nn.Parameter(torch.zeros(shape.weight))
        self.bias = nn.Parameter(torch.zeros(shape.weight[0]))
        self.register_buffer("magnitude_ema", torch.ones(()))
        for name, size in (("up_filter", shape.up_filter), ("down_filter", shape.down_filter)):
            self.register_buffer(name, None if size is None else torch.zeros(size))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        weight: Tensor = self.weight
        styles, gain = self.affine(w), self.magnitude_ema.rsqrt()
        if self.is_last:
            styles = styles / math.sqrt(weight[0].numel())
        else:
            weight = weight * weight.square().mean((1, 2, 3), keepdim=True).rsqrt()
            styles = styles * styles.square().mean(1, keepdim=True).rsqrt()
            gain = gain * demodulation(weight, styles)
        x = functional.conv2d(x * per_channel(styles, x), weight.to(x.dtype), padding=weight.shape[-1] - 1)
        x = torch.addcmul(per_channel(self.bias, x), x, per_channel(gain, x))
        bend, clamp = clamped if self.is_last else activate, self.shape.clamp
        parts = x.split(_CHANNELS_AT_ONCE, 1)
        return torch.cat([self._downsample(bend(self._upsample(part), clamp)) for part in parts], 1)

    def _upsample(self, x: Tensor) -> Tensor:
        up, (before, after), taps = self.shape.up, self.shape.padding, 1
        if self.up_filter is not None:
            taps = len(self.up_filter)
            row = (self.up_filter * up).to(x.dtype).repeat(x.shape[1], 1, 1, 1)
            x = functional.conv_transpose2d(x, row, stride=(1, up), groups=len(row))
            x = functional.conv_transpose2d(x, row.mT, stride=(up, 1), groups=len(row))
        return functional.pad(x, [before - taps + 1, after - taps + up] * 2)

    def _downsample(self, x: Tensor) -> Tensor:
        if self.down_filter is None:
            return x
        down, kernel = self.shape.down, self.down_filter.to(x.dtype).repeat(x.shape[1], 1, 1, 1).flip(2, 3)
        if self.down_filter.ndim == 2:
            return functional.conv2d(x, kernel, stride=down, groups=len(kernel))
        x = functional.conv2d(x, kernel, stride=(1, down), groups=len(kernel))
        return functional.conv2d(x, kernel.mT, stride=(down, 1), groups=len(kernel))


class Synthesis3(nn.Module):
    def __init__(self, w_dim: int, start: InputShape, layers: Mapping[str, LayerShape], scale: float) -> None:
        super().__init__()
        self.rows, self.scale, self.size = len(layers) + 1, scale, start.size
        self.input = _Input(w_dim, start)
        for index, (name, shape) in enumerate(layers.items(), 1):
            self.add_module(name, _Layer(w_dim, shape, is_last=index == len(layers)))
            self.size = shape.sizes(self.size)[1]

    def forward(self, ws: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Codes `ws` [B,rows,W] as float32 images, convolved in `dtype`."""
        x = self.input(ws[:, 0]).to(dtype)
        for layer, w in zip(list(self.children())[1:], ws.unbind(1)[1:], strict=True):
            if x.requires_grad and x.shape[-1] >= _RECOMPUTE_FROM:
                x = checkpoint(layer, x, w, use_reentrant=False)
            else:
                x = layer(x, w)
        return x.float() * self.scale
