"""What both generators and the discriminator are made of.

Weights are stored at unit variance and scaled when used, so that one learning rate suits them all.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

CLAMP = 256.0  # keeps activations in range at half precision


def activate(x: Tensor, clamp: float | None = None) -> Tensor:
    return clamped(functional.leaky_relu(x, 0.2) * math.sqrt(2), clamp)


def clamped(x: Tensor, clamp: float | None) -> Tensor:
    return x if clamp is None else functional.hardtanh(x, -clamp, clamp)


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    """`values` [...,C] shaped and typed to combine with `like` [B,C,H,W]."""
    return values[..., None, None].to(like.dtype)


def demodulation(weight: Tensor, styles: Tensor) -> Tensor:
    """The factors [B,O] that give `weight` [O,I,k,k], scaled by `styles` [B,I], rows of unit length."""
    return (styles.square() @ weight.square().sum((2, 3)).T + 1e-8).rsqrt()


class _Blur(torch.autograd.Function):
    """Its own adjoint. Autograd's second derivative of a depthwise filter loops over the channels."""

    @staticmethod
    def forward(context: Any, x: Tensor, padding: int, gain: float) -> Tensor:
        context.padding, context.gain = padding, gain
        taps = x.new_tensor([1, 3, 3, 1]) / 8
        kernel = (torch.outer(taps, taps) * gain).repeat(x.shape[1], 1, 1, 1)
        return functional.conv2d(x, kernel, padding=padding, groups=x.shape[1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return blur(gradient, 3 - context.padding, context.gain), None, None


def blur(x: Tensor, padding: int, gain: float = 1) -> Tensor:
    """Filters `x` [B,C,H,W] with (1, 3, 3, 1) along both axes."""
    return _Blur.apply(x, padding, gain)


class Dense(nn.Module):
    """A linear layer. `rate` scales how fast it learns."""

    def __init__(self, inputs: int, outputs: int, rate: float = 1, bias: float = 0) -> None:
        super().__init__()
        self.rate = rate
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full((outputs,), float(bias)))

    def forward(self, x: Tensor) -> Tensor:
        gain = self.rate / math.sqrt(self.weight.shape[1])
        return torch.addmm(self.bias, x, self.weight.T, beta=self.rate, alpha=gain)


class Mapping(nn.Module):
    """From z [B,Z] to w [B,W], through layers of `widths`, Z first."""

    w_avg: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.z_dim, self.w_dim = widths[0], widths[-1]
        for index, (inputs, outputs) in enumerate(pairwise(widths)):
            self.add_module(f"fc{index}", Dense(inputs, outputs, rate=0.01))
        self.register_buffer("w_avg", torch.zeros(self.w_dim))

    def forward(self, z: Tensor) -> Tensor:
        x = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.children():
            x = activate(layer(x))
        return x
