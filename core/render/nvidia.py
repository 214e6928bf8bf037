"""The nvdiffrast back end of the rasteriser."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor


@cache
def serves(device: torch.device) -> bool:
    """Whether nvdiffrast draws on `device`. AMD's cards are called "cuda" too, but it cannot."""
    if device.type != "cuda" or torch.version.hip is not None or find_spec("nvdiffrast") is None:
        return False
    try:
        # It is compiled against one torch, and releases before 0.3.3 take only multiples of 8 pixels.
        rasterize(torch.eye(3, device=device)[None], (9, 9), False)
    except (ImportError, OSError, RuntimeError) as error:
        logging.warning("nvdiffrast is installed but does not work (%s). AvatarTex draws with torch.", error)
        return False
    return True


@cache
def _context(device: torch.device) -> Any:
    return import_module("nvdiffrast.torch").RasterizeCudaContext(device)


def rasterize(corners: Tensor, size: tuple[int, int], perspective: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The face, weights and depth of `raster.Fragments`, for `corners` [F,3,3] in pixels."""
    drawable = corners.isfinite().flatten(1).all(1)
    if perspective:
        drawable &= (corners[..., 2] > 0).all(1)
    faces = drawable.nonzero()[:, 0]
    if not len(faces):  # nvdiffrast refuses an empty mesh
        nothing = torch.full(size, -1, device=corners.device)
        return nothing, corners.new_zeros(*size, 3), corners.new_full(size, torch.inf)

    clip = _clip_space(corners[faces].flatten(0, 1).float(), size, perspective)
    indices = torch.arange(len(clip), dtype=torch.int32, device=clip.device).view(-1, 3)
    drawn, _ = import_module("nvdiffrast.torch").rasterize(_context(clip.device), clip[None], indices, size)
    first, second, _, number = drawn[0].unbind(-1)
    covered, face = number > 0, faces[(number.long() - 1).clamp(min=0)]
    weights = torch.stack([first, second, (1 - first - second).clamp(min=0)], -1) * covered[..., None]
    depth = (corners[..., 2][face] * weights).sum(-1)
    return face.masked_fill(~covered, -1), weights, depth.masked_fill(~covered, torch.inf)


def _clip_space(points: Tensor, size: tuple[int, int], perspective: bool) -> Tensor:
    """Pixels and depth [N,3] as OpenGL clip positions [N,4]. Its row 0 is y = -1, so y keeps its sign."""
    x, y, depth = points.unbind(1)
    # What grows with depth and is linear over the picture, stretched to just inside the clip planes.
    z = -1 / depth if perspective else depth
    z = (z - z.min()) / (z.max() - z.min()).clamp(min=1e-12) * 1.8 - 0.9
    clip = torch.stack([x * 2 / size[1] - 1, y * 2 / size[0] - 1, z, torch.ones_like(z)], 1)
    return clip * depth[:, None] if perspective else clip
