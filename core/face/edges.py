"""Moves the borders of coarse masks onto the edges in the picture."""

import math

import torch
from torch import Tensor

from ..pixels import blur

_RINGS = ((0.15, 6), (0.35, 10), (0.65, 12), (1.0, 14))  # radius as a share of the reach, and samples
_CHUNK = 8192


def snap_to_edges(shares: Tensor, image: Tensor, reach: float, rounds: int = 2) -> Tensor:
    """Sharpens `shares` [H,W,K], which sum to 1, against `image` [H,W,3].

    A doubtful pixel goes to the class whose sure pixels within `reach` look most like it. Where the
    classes look alike, it keeps its shares.
    """
    height, width, classes = shares.shape
    prior = (0.85 * shares + 0.15 * blur(shares, reach / 4)).reshape(-1, classes)
    doubtful = (prior.amax(1) < 0.985).nonzero()[:, 0]
    offsets = _ring_offsets(reach).to(shares.device)
    colours = opponent_colours(image).reshape(-1, 3)
    chunks = []
    for pixels in doubtful.split(_CHUNK):
        columns = (pixels[:, None] % width + offsets[:, 0]).clamp(0, width - 1)
        near = (pixels[:, None] // width + offsets[:, 1]).clamp(0, height - 1) * width + columns
        distance = (_rows(colours, near) - colours[pixels, None]).square() @ colours.new_ones(3)
        chunks.append((pixels, near, (1 + distance / 0.04**2) ** -2))
    result = shares.reshape(-1, classes).clone()
    for _ in range(rounds):
        sureness = result.square().square()
        for pixels, near, likeness in chunks:
            votes = _rows(sureness, near)
            alike, present = (torch.stack([likeness, torch.ones_like(likeness)], 1) @ votes).unbind(1)
            posterior = prior[pixels] * (alike / (present + 0.3) + 2e-4) ** 1.5
            result[pixels] = posterior / posterior.sum(1, keepdim=True)
    return result.view_as(shares)


def _rows(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(*index.shape, table.shape[1])


def _ring_offsets(reach: float) -> Tensor:
    """Whole-pixel (x, y) steps [N,2], symmetric so that no border drifts."""
    angles = [(share * reach, 2 * math.pi * i / count) for share, count in _RINGS for i in range(count)]
    return torch.tensor([[round(r * math.cos(a)), round(r * math.sin(a))] for r, a in angles])


def opponent_colours(image: Tensor) -> Tensor:
    """Brightness and two colour axes. Colour counts for more, since shading changes brightness."""
    axes = [[0.25, 0.35, 0.15], [1.1, -1.1, 0.0], [0.4, 0.4, -0.8]]
    return image.clamp(min=0) ** 0.8 @ image.new_tensor(axes).T
