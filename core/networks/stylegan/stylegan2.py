"""StyleGAN2's synthesis network (Karras et al. 2020), with skip connections."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import CLAMP, Dense, activate, blur, clamped, demodulation, per_channel

Noise = Literal["const", "none"] | torch.Generator  # a generator draws fresh noise, on its own device


class _Conv(nn.Module):
    noise_const: Tensor

    def __init__(self, inputs: int, outputs: int, w_dim: int, size: int, clamp: float | None) -> None:
        super().__init__()
        self.size, self.clamp = size, clamp
        self.affine = Dense(w_dim, inputs, bias=1)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.register_buffer("noise_const", torch.randn(size, size))

    def forward(self, x: Tensor, w: Tensor, noise: Noise, pointwise: bool) -> Tensor:
        # Scaling the activations in place of the weights lets the batch share one convolution.
        styles = self.affine(w)
        x = x * per_channel(styles, x)
        offset = self.bias[:, None, None]
        if pointwise:
            x = functional.conv2d(x, self.weight.sum((2, 3), keepdim=True).to(x.dtype))
        else:
            x = self._convolve(x)
            offset = offset + self._noise(noise, len(x)) * self.noise_strength
        x = torch.addcmul(offset.to(x.dtype), x, per_channel(demodulation(self.weight, styles), x))
        return activate(x, self.clamp)

    def _convolve(self, x: Tensor) -> Tensor:
        weight = self.weight.to(x.dtype)
        if x.shape[-1] == self.size:
            return functional.conv2d(x, weight, padding=1)
        return blur(functional.conv_transpose2d(x, weight.transpose(0, 1), stride=2), 1, gain=4)

    def _noise(self, noise: Noise, count: int) -> Tensor | float:
        if isinstance(noise, torch.Generator):
            fresh = torch.randn(count, 1, self.size, self.size, generator=noise, device=noise.device)
            return fresh.to(self.bias.device)
        return self.noise_const if noise == "const" else 0.0


class _ToRgb(nn.Module):
    def __init__(self, inputs: int, w_dim: int, clamp: float | None) -> None:
        super().__init__()
        self.clamp = clamp
        self.affine = Dense(w_dim, inputs, bias=1)
        self.weight = nn.Parameter(torch.randn(3, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        weight = self.weight[:, :, 0, 0].T * self.affine(w)[..., None] / math.sqrt(x.shape[1])  # [B,C,3]
        colours = x.movedim(1, -1).flatten(1, 2) @ weight.to(x.dtype)
        colours = clamped(colours.float() + self.bias, self.clamp)
        return colours.unflatten(1, x.shape[2:]).movedim(-1, 1)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, w_dim: int, size: int, clamp: float | None) -> None:
        super().__init__()
        if size == 4:
            self.const = nn.Parameter(torch.randn(outputs, 4, 4))
        else:
            self.conv0 = _Conv(inputs, outputs, w_dim, size, clamp)
        self.conv1 = _Conv(outputs, outputs, w_dim, size, clamp)
        self.torgb = _ToRgb(outputs, w_dim, clamp)


class Synthesis2(nn.Module):
    """`widths` are the channels at 4, 8, 16... pixels."""

    def __init__(self, w_dim: int, widths: Sequence[int], clamp: float | None = CLAMP) -> None:
        super().__init__()
        self.size, self.rows, self.clamp = 2 << len(widths), 2 * len(widths), clamp
        self.blocks = [
            _Block(inputs, outputs, w_dim, 4 << level, clamp)
            for level, (inputs, outputs) in enumerate(zip([0, *widths], widths, strict=False))
        ]
        for block in self.blocks:
            self.add_module(f"b{block.conv1.size}", block)

    def forward(
        self, ws: Tensor, dtype: torch.dtype = torch.float32, noise: Noise = "const", size: int | None = None
    ) -> Tensor:
        """Codes `ws` [B,rows,W] as float32 images, convolved in `dtype`.

        A smaller `size` gives a draft. Stopping early would lose the colours, which the last blocks
        decide, so those still run: without upsampling, each kernel summed to one tap, which is what
        it does to a smooth input.
        """
        first, *others = self.blocks
        x = first.const.to(dtype).expand(len(ws), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        x = first.conv1(x, ws[:, 0], noise, False)
        image = first.torgb(x, ws[:, 1])
        for level, block in enumerate(others, 1):
            pointwise = block.conv1.size > (size or self.size)
            x = block.conv0(x, ws[:, 2 * level - 1], noise, pointwise)
            x = block.conv1(x, ws[:, 2 * level], noise, pointwise)
            image = (image if pointwise else _doubled(image)) + block.torgb(x, ws[:, 2 * level + 1])
        return image


def _doubled(image: Tensor) -> Tensor:
    """Bilinear upsampling that fades into zeros at the border."""
    padded = functional.pad(image, [1] * 4)
    return functional.interpolate(padded, scale_factor=2, mode="bilinear")[..., 2:-2, 2:-2]
