"""StyleGAN2's residual discriminator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import CLAMP, Dense, activate, blur

GROUP = 4  # images that are compared with each other, to catch a generator without variety


class _Conv(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, halve: bool = False, bias: bool = True
    ) -> None:
        super().__init__()
        self.halve = halve
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        weight = (self.weight / math.sqrt(self.weight[0].numel())).to(x.dtype)
        bias, padding = None if self.bias is None else self.bias.to(x.dtype), weight.shape[-1] // 2
        if self.halve:
            x = functional.conv2d(blur(x, padding + 1), weight, bias, stride=2)
        else:
            x = functional.conv2d(x, weight, bias, padding=padding)
        return x if bias is None else activate(x, CLAMP)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, is_first: bool) -> None:
        super().__init__()
        self.fromrgb = _Conv(3, inputs, 1) if is_first else nn.Identity()
        self.conv0 = _Conv(inputs, inputs, 3)
        self.conv1 = _Conv(inputs, outputs, 3, halve=True)
        self.skip = _Conv(inputs, outputs, 1, halve=True, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.fromrgb(x)
        return (self.skip(x) + self.conv1(self.conv0(x))) * math.sqrt(0.5)


class _Verdict(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _Conv(width + 1, width, 3)
        self.fc = Dense(width * 16, width)
        self.out = Dense(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x, group = x.float(), math.gcd(GROUP, len(x))
        variety = (x.unflatten(0, (group, -1)).var(0, correction=0) + 1e-8).sqrt().mean((1, 2, 3))
        x = torch.cat([x, variety.repeat(group)[:, None, None, None].expand(-1, 1, 4, 4)], 1)
        return self.out(activate(self.fc(self.conv(x).flatten(1))))


class Discriminator(nn.Module):
    """`widths` are the channels at 4, 8, 16... pixels."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        for level in range(len(widths) - 1, 0, -1):
            block = _Block(widths[level], widths[level - 1], is_first=level == len(widths) - 1)
            self.add_module(f"b{4 << level}", block)
        self.b4 = _Verdict(widths[0])

    def forward(self, images: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """How real `images` [B,3,S,S] look: logits [B,1]."""
        x = images.to(dtype, memory_format=torch.channels_last)
        for block in self.children():
            x = block(x)
        return x
