"""Turned square crops, cut at a cost that does not depend on the size of the picture."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..pixels import pixel_centres, resize, sample


@dataclass(frozen=True)
class Square:
    """A square in a picture, in pixels. `angle` turns its x axis towards the picture's y axis."""

    x: float
    y: float
    side: float
    angle: float = 0.0
    mirrored: bool = False

    @classmethod
    def around(cls, points: Tensor, angle: float, margin: float) -> "Square":
        """The square at `angle` that is `margin` times as large as `points` [N,2] need."""
        unit = cls(0, 0, 1, angle)
        low, high = unit.from_image(points).aminmax(dim=0)
        x, y = unit.to_image((low + high) / 2).tolist()
        return cls(x, y, float((high - low).max()) * margin, angle)

    def scaled(self, factor: float) -> "Square":
        return replace(self, side=self.side * factor)

    def to_image(self, uv: Tensor) -> Tensor:
        """From 0..1 across the square [...,2] to pixels of the picture."""
        return (uv - 0.5) @ uv.new_tensor(self._axes()) * self.side + uv.new_tensor([self.x, self.y])

    def from_image(self, xy: Tensor) -> Tensor:
        """From pixels of the picture [...,2] to 0..1 across the square."""
        return (xy - xy.new_tensor([self.x, self.y])) @ xy.new_tensor(self._axes()).T / self.side + 0.5

    def _axes(self) -> list[list[float]]:
        cos, sin, sign = math.cos(self.angle), math.sin(self.angle), -1 if self.mirrored else 1
        return [[cos * sign, sin * sign], [-sin, cos]]


def shrink(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Scales `image` [H,W,C] to (height, width), reading at most four rows and columns for each."""
    height, width = image.shape[:2]
    if height > 4 * size[0] and width > 4 * size[1]:
        rows, columns = (
            ((torch.arange(4 * count, device=image.device) + 0.5) * (length / (4 * count))).long()
            for count, length in zip(size, (height, width), strict=True)
        )
        image = image[rows[:, None], columns]
    return resize(image, size)


def cut(
    image: Tensor, square: Square, size: int, device: torch.device, outside: float | None = None
) -> Tensor:
    """`square` of `image` [H,W,C] as [size,size,C] on `device`.

    Beyond the picture it is `outside`, or else the colour of the nearest edge.
    """
    height, width = image.shape[:2]
    step = square.side / size
    reach = square.side / 2 * (abs(math.cos(square.angle)) + abs(math.sin(square.angle))) + step + 1
    left, right = _span(square.x, reach, width)
    top, bottom = _span(square.y, reach, height)
    part = image[top:bottom, left:right]
    if step > 1.5:  # sampling adds its own blur, so the filter stops short of the final size
        part = shrink(part, (math.ceil(part.shape[0] * 1.5 / step), math.ceil(part.shape[1] * 1.5 / step)))
    xy = square.to_image(pixel_centres((size, size), device) / size)
    crop = sample(
        part.to(device), (xy - xy.new_tensor([left, top])) / xy.new_tensor([right - left, bottom - top])
    )
    if outside is None:
        return crop
    return crop.where(((xy >= 0) & (xy <= xy.new_tensor([width, height]))).all(-1, keepdim=True), outside)


def _span(centre: float, reach: float, length: int) -> tuple[int, int]:
    start = min(max(math.floor(centre - reach), 0), length - 1)
    return start, min(max(math.ceil(centre + reach), start + 1), length)
