"""Straight hair for an unseen scalp: long strands, combed back, in the contrast of the hair that was seen."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from ..pixels import blur, resize, sample
from .grain import Swatch

_ROUND, _LONG = 0.7, 0.3  # metres across the strands of a whole head, and along them
_BANDS = ((0.0006, 0.018), (0.0016, 0.035), (0.005, 0.06))  # a strand's width and length, in metres
_TILE = (96, 2048)
_SHADES = 64
_CONTRAST = 0.62  # hair that lies flat has less than the locks in a picture


@dataclass(frozen=True, eq=False)
class Strands:
    """They run like meridians, from a pole over the forehead to one inside the neck."""

    centre: Tensor  # [3] between the poles
    axes: Tensor  # [3,3] sideways, up and back, towards the first pole
    tile: Tensor  # [h,w,1] ranks in 0..1
    waves: Tensor  # [h,w,1] how far locks stray sideways
    shades: Tensor  # [K,1,3] the detail of each rank

    def at(self, points: Tensor, near: Tensor) -> Tensor:
        """The detail [N,3] at surface `points` [N,3]."""
        x, y, z = (normalize(points - self.centre, dim=1) @ self.axes.T).unbind(1)
        place = torch.stack([torch.atan2(x, y) / math.tau + 0.5, z.clamp(-1, 1).acos() / math.pi], 1)
        place[:, :1] += sample(self.waves, place)
        return sample(self.shades, sample(self.tile, place).expand(-1, 2))


def strands(source: Swatch, bridge: Tensor, size: int, random: torch.Generator) -> Strands:
    """For a head whose nose starts at `bridge` [3], and a texture of `size` px."""
    centre = bridge - bridge.new_tensor([0, 0.015, 0.06])

    def noise(width: float, length: float, shape: tuple[int, int]) -> Tensor:
        cells = torch.randn(1, 1, round(_LONG / length) + 1, round(_ROUND / width), generator=random)
        return interpolate(cells.to(centre.device), shape, mode="bicubic")[0, 0, ..., None]

    grey, inside = source.detail.mean(-1, keepdim=True), source.detail[..., 0] != 0
    tile, finer = centre.new_zeros(*_TILE, 1), grey
    for width, length in _BANDS:
        coarser = blur(grey, max(width * source.pixels_per_metre * 0.7, 0.5))
        # The finest strands are always there, though a soft picture does not show them.
        tile += noise(width, length, _TILE) * (
            (finer - coarser)[inside].abs().median() + 0.012 * (width == _BANDS[0][0]) + 0.004
        )
        finer = coarser
    tile = tile / tile.std()
    ranks = 0.5 + 0.5 * torch.erf(resize(tile, (_TILE[0], min(_TILE[1], 3 * size // 2))) / math.sqrt(2))

    details = source.detail[inside]
    details = details[:: 1 + len(details) // 20_000]
    ordered = details[details.sum(1).argsort()].T[None]
    shades = torch.nn.functional.adaptive_avg_pool1d(ordered, _SHADES)[0].T[1:-1, None] * _CONTRAST
    axes = centre.new_tensor([[1, 0, 0], [0, 0.447, -0.894], [0, 0.894, 0.447]])
    return Strands(centre, axes, ranks, noise(0.018, 0.035, (64, 128)) * 0.003, shades - shades.mean(0))
