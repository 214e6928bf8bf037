"""VGG features, for the perceptual loss and for LPIPS."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet
_WIDTH = 64  # of the first layer, in every published VGG


class Vgg(nn.Module):
    """The convolutions of a VGG. `shapes` gives (outputs, inputs) by torchvision's layer numbers."""

    def __init__(self, shapes: Mapping[int, tuple[int, int]]) -> None:
        super().__init__()
        self.features = nn.ModuleDict(
            {str(number): nn.Conv2d(shapes[number][1], shapes[number][0], 3) for number in sorted(shapes)}
        )

    @property
    def name(self) -> str:
        width, depth = len(next(self.parameters())), len(self.features) + 3
        return f"VGG-{depth}" + ("" if width == _WIDTH else f" of width {width}")

    def forward(self, images: Tensor, stages: int, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """For `images` [B,H,W,3], the unit-length features [B,h,w,C] before each of the first poolings."""
        x = ((images - images.new_tensor(_MEAN)) / images.new_tensor(_DEVIATION)).movedim(-1, 1).to(dtype)
        found = []
        for number, layer in self.features.items():
            weight, bias = (parameter.to(dtype) for parameter in layer.parameters())
            x = functional.conv2d(x, weight, bias, padding=1).relu_()
            if str(int(number) + 2) not in self.features:  # a pooling layer took the next number
                features = x.movedim(1, -1).float()
                found.append(features * (features.square().sum(-1, keepdim=True) + 1e-8).rsqrt())
                if len(found) == stages:
                    break
                x = functional.max_pool2d(x, 2)
        return found
