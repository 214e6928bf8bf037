"""The part of a picture round one head."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..pixels import pixel_centres, sample
from .crop import Square, shrink


@dataclass(frozen=True)
class Window:
    """The part of the picture that the masks cover."""

    box: tuple[int, int, int, int]  # left, top, right, bottom
    side: float  # of the head's square, which the picture's edges may cut
    extent: tuple[int, int]  # the picture's width and height

    @classmethod
    def around(cls, head: Square, image: Tensor) -> "Window":
        height, width = image.shape[:2]
        left, top, right, bottom = (
            round(c + sign * head.side / 2) for sign in (-1, 1) for c in (head.x, head.y)
        )
        box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if min(box[2] - box[0], box[3] - box[1]) < head.side / 8:
            raise AvatarTexError("The face lies mostly outside the picture. Check the landmarks or pins.")
        return cls(box, head.side, (width, height))

    def size(self, across: float) -> tuple[int, int]:
        """(height, width) at `across` pixels for the head's square."""
        left, top, right, bottom = self.box
        return math.ceil((bottom - top) * across / self.side), math.ceil((right - left) * across / self.side)

    def positions(self, size: tuple[int, int], device: torch.device) -> Tensor:
        """Where each pixel of a mask of `size` lies in the picture: [h,w,2]."""
        corner, far = torch.tensor(self.box, device=device).view(2, 2)
        return pixel_centres(size, device) / corner.new_tensor(size[::-1]) * (far - corner) + corner

    def take(self, layer: Tensor, size: tuple[int, int]) -> Tensor:
        """The window of `layer` [H,W,C], which covers the picture at any resolution: [*size,C]."""
        scale = layer.new_tensor([layer.shape[1] / self.extent[0], layer.shape[0] / self.extent[1]])
        corner, far = layer.new_tensor(self.box).view(2, 2) * scale
        (left, top), (right, bottom) = corner.floor().long().tolist(), far.ceil().long().tolist()
        part = layer[top:bottom, left:right]
        if (layer.shape[1], layer.shape[0]) == self.extent:
            return shrink(part, size)
        uv = (self.positions(size, layer.device) * scale - corner.floor()) / layer.new_tensor(
            part.shape[1::-1]
        )
        return sample(shrink(part, (min(len(part), size[0] * 2), min(part.shape[1], size[1] * 2))), uv)
