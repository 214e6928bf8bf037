"""Moves the lids' landmarks onto the real edges of the lids, where a mesh has them."""

import math

import numpy as np
import torch
from torch import Tensor

from ..face import numbering
from ..render.camera import Camera
from ..render.surface import Drawing
from .surface import Surface

_SIZE, _HALF = 240, 0.04  # pixels and metres
_RAYS = 72
_STEP = 0.0012  # metres nearer within two pixels: the edge of a lid, not a slope


def lid_edges(skin: Surface, landmarks: Tensor, side: str) -> Tensor | None:
    """Places [16,3] for one eye's ring of `landmarks` [N,3], on an upright head's `skin` without eyeballs.

    None unless the skin has an opening there. The landmark network guesses badly at empty or huge eyes.
    """
    ring = landmarks[numbering.EYE[side]]
    if (rough := _outline(skin, ring.mean(0))) is None:
        return None
    if (outline := _outline(skin, (rough.amax(0) + rough.amin(0)) / 2)) is None:  # from its own middle
        return None
    width, height, _ = outline.amax(0) - outline.amin(0)
    if not 0.6 < width / (ring[:, 0].max() - ring[:, 0].min()) < 2 or not 0.002 < height < width:
        return None

    outline = outline.roll(-int(outline[:, 0].argmax()), 0)
    turn = int(outline[:, 0].argmin())
    halves = outline[: turn + 1], torch.cat([outline[turn:], outline[:1]])
    share = (ring[:, 0] - ring[:, 0].min()) / (ring[:, 0].max() - ring[:, 0].min())
    x = outline[turn, 0] + share * width
    upper, lower = (_at(half, x) for half in halves)
    return torch.where(torch.arange(len(ring))[:, None] < len(numbering.UPPER_LID[side]), upper, lower)


def _outline(skin: Surface, centre: Tensor) -> Tensor | None:
    """The first step towards the viewer along each ray from `centre`, anticlockwise: [N,3]."""
    near = (skin.vertices - centre)[:, :2].abs().amax(1) < 1.5 * _HALF
    if not near.any():
        return None
    camera = Camera.orbit(centre, _HALF, (_SIZE, _SIZE), perspective=False)
    drawing = Drawing(skin.keeping(near[skin.triangles].any(1)), camera)
    angle = torch.arange(_RAYS)[:, None] * 2 * math.pi / _RAYS
    way = torch.nn.functional.normalize(torch.stack([angle.cos(), -0.5 * angle.sin()], -1), dim=-1)
    column, row = (_SIZE / 2 + way * torch.arange(_SIZE // 2)[:, None]).long().clamp(max=_SIZE - 1).unbind(-1)
    depth = drawing.fragments.depth.clamp(max=1.03)[row, column]  # through an empty eye, all is equally far
    steps = (depth[:, :-2] - depth[:, 2:] > _STEP) & (depth[:, 2:] < 1.02)
    found, first = steps.any(1), steps.int().argmax(1, keepdim=True) + 2
    points = drawing.positions[row.gather(1, first), column.gather(1, first)][:, 0]

    # A ray that slips out by a corner stops at the nose or a brow, much farther than its neighbours.
    radius = first[:, 0].float().where(found, torch.nan)
    around = torch.stack([radius.roll(turn) for turn in range(-4, 5)]).nanmedian(0).values
    found &= (radius - around).abs() < 0.25 * around
    behind = depth[:, 0] > depth.gather(1, first)[:, 0] + 2 * _STEP
    return points[found] if (found & behind).float().mean() > 0.7 else None


def _at(curve: Tensor, x: Tensor) -> Tensor:
    curve = curve[curve[:, 0].argsort()]
    return torch.stack([torch.from_numpy(np.interp(x, curve[:, 0], axis)) for axis in curve.T], 1).float()
