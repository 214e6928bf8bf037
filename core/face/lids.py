"""Moves the lids of a drawn eye onto the edge of its white and iris."""

import torch
from torch import Tensor
from torch.nn import functional

from ..pixels import sample, smoothstep
from .crop import Square, cut
from .edges import opponent_colours

_SIZE = 96
_BETWEEN = 3  # rays for each landmark
_STEPS = 33
_REACH = 0.2  # of the eye's width, inwards and outwards


def snap_lids(image: Tensor, ring: Tensor) -> Tensor:
    """The outline `ring` [N,2] of one eye in `image` [H,W,3], refined. A shut eye stays as it is.

    Colours well inside the outline stand for the eyeball, and those well outside for lashes and skin.
    Along each normal, the lid goes where the one gives way to the other.
    """
    square = Square.around(ring, 0, 1 + 3 * _REACH)
    crop = opponent_colours(cut(image, square, _SIZE, ring.device))
    outline = square.from_image(ring)
    share = torch.arange(_BETWEEN, device=ring.device)[:, None] / _BETWEEN
    starts = outline[:, None].lerp(outline.roll(-1, 0)[:, None], share).flatten(0, 1)
    tangents = functional.normalize(starts.roll(-_BETWEEN, 0) - starts.roll(_BETWEEN, 0))
    normals = tangents.flip(1) * ring.new_tensor([1, -1])
    normals = normals * (normals * (starts - starts.mean(0))).sum().sign()
    width = 1 / (1 + 3 * _REACH)
    height = 2 * ((starts - starts.mean(0)) * normals).sum(1).amin()
    steps = torch.linspace(-_REACH, _REACH, _STEPS, device=ring.device) * width
    colours = sample(crop, starts[:, None] + normals[:, None] * steps[:, None])
    inside = sample(
        crop, starts[:, None].lerp(starts.mean(0), ring.new_tensor([0.15, 0.25, 0.4, 0.6])[:, None])
    )
    outside = colours[:, (steps > 0.055 * width)]
    ball, lid = _likeness(colours, inside), _likeness(colours, outside)
    # Lashes are as dark as an iris, so dark pixels never draw the lid outwards.
    light = smoothstep(0.45, 0.7, colours[..., 0] / inside[..., 0].quantile(0.9).clamp(min=0.05))
    evidence = (ball - lid) / (ball + lid + 1e-3)
    gains = (
        torch.where(evidence > 0, evidence * light, evidence).cumsum(1)
        - 0.5 * (steps / (0.05 * width)).square()
    )
    moves = (gains * 2).softmax(1) @ (steps + (steps[1] - steps[0]) / 2)
    moves = moves.maximum(moves * 0.3)  # a white that is as pale as the skin must not be cut off
    # A median drops single rays that ran along a lash or a highlight.
    moves = torch.stack([moves.roll(n) for n in range(-2, 3)]).median(0).values
    moves = (moves.roll(1) + moves + moves.roll(-1)) / 3 * smoothstep(0.12, 0.25, height / width)
    return square.to_image((starts + normals * moves[:, None])[::_BETWEEN])


def _likeness(colours: Tensor, known: Tensor) -> Tensor:
    """How much `colours` [R,S,3] resemble the `known` [R,K,3] of the rays nearby: [R,S]."""
    near = torch.cat([known.roll(n, 0) for n in range(-6, 7)], 1)
    return ((1 + (torch.cdist(colours, near) / 0.06).square()) ** -2).mean(-1)
