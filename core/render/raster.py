"""The rasteriser. In plain torch, triangles become rows and rows become pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from . import nvidia

_PIXELS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Fragments:
    """The nearest triangle at the centre of each pixel."""

    face: Tensor  # [H,W] long, -1 where empty
    weights: Tensor  # [H,W,3] barycentric and perspective-correct, 0 where empty
    depth: Tensor  # [H,W], inf where empty

    @property
    def covered(self) -> Tensor:
        return self.face >= 0

    def interpolate(self, corners: Tensor) -> Tensor:
        """Blends values at the triangles' `corners` [F,3,C] into a picture [H,W,C], 0 where empty."""
        face = self.face.clamp(min=0).flatten()
        weights = self.weights.reshape(-1, 3)
        values = corners[:, 0].index_select(0, face) * weights[:, :1]
        for corner in (1, 2):
            values = values.addcmul(corners[:, corner].index_select(0, face), weights[:, corner, None])
        return values.view(*self.face.shape, values.shape[-1])


def rasterize(corners: Tensor, size: tuple[int, int], perspective: bool = False) -> Fragments:
    """Draws triangles, both sides, into a (height, width) picture.

    `corners` [F,3,3] holds (x, y) in pixels and depth, as `Camera.project` gives them. Triangles
    that reach behind a perspective camera are left out. On CUDA it uses nvdiffrast, if installed.
    """
    corners = corners.detach()
    if nvidia.serves(corners.device):
        return Fragments(*nvidia.rasterize(corners, size, perspective))
    return _rasterize_spans(corners, size, perspective)


def rasterize_uv(uvs: Tensor, size: int) -> Fragments:
    """Draws triangles into a square texture by their `uvs` [F,3,2]."""
    return rasterize(torch.nn.functional.pad(uvs * size, (0, 1)), (size, size))


def _rasterize_spans(corners: Tensor, size: tuple[int, int], perspective: bool) -> Fragments:
    height, width = size
    planes = _planes(corners, perspective)
    drawable = planes.isfinite().flatten(1).all(1)
    if perspective:
        drawable &= (corners[..., 2] > 0).all(1)
    faces = drawable.nonzero()[:, 0]
    owner, row, left, length = _spans(corners[faces, :, :2], size)
    owner = faces[owner]

    # Nearness (1 / depth, or -depth) is linear along a span.
    origin = corners[owner, 0, :2]
    local = torch.stack(
        [left + 0.5 - origin[:, 0], row + 0.5 - origin[:, 1], torch.ones_like(origin[:, 0])], 1
    )
    span_planes = planes[owner]
    start, step = (span_planes * local[:, None]).sum(-1), span_planes[..., 0].contiguous()
    first_pixel = row * width + left

    nearness = corners.new_full((height * width,), -torch.inf)
    face = torch.full((height * width,), -1, device=corners.device)
    weights = corners.new_zeros(height * width, 3)
    for spans in _batches(length):
        span, offset = expand(length[spans])
        span += spans.start
        pixel = first_pixel[span] + offset
        values = start.index_select(0, span).addcmul_(
            step.index_select(0, span), offset[:, None].to(step.dtype)
        )
        nearness.scatter_reduce_(0, pixel, values[:, 3], "amax")
        front = (values[:, 3] == nearness[pixel]).nonzero()[:, 0]
        front = front[_last_at_each(pixel[front], height * width)]
        face[pixel[front]] = owner[span[front]]
        weights.index_copy_(0, pixel[front], values.index_select(0, front)[:, :3])
    weights.clamp_(min=0).div_(weights.sum(1, keepdim=True).clamp(min=1e-20))
    depth = (1 / nearness if perspective else -nearness).masked_fill_(face < 0, torch.inf)
    return Fragments(face.view(size), weights.view(*size, 3), depth.view(size))


def _planes(corners: Tensor, perspective: bool) -> Tensor:
    """Three unnormalised weights and the nearness, as planes over (x, y, 1) from corner 0: [F,4,3]."""
    (x1, y1), (x2, y2) = ((corners[:, k, :2] - corners[:, 0, :2]).unbind(1) for k in (1, 2))
    area, zero = x1 * y2 - x2 * y1, torch.zeros_like(x1)
    weights = torch.stack([y1 - y2, x2 - x1, area, y2, -x2, zero, -y1, x1, zero], 1).view(-1, 3, 3)
    weights = weights / area[:, None, None]
    nearness = 1 / corners[..., 2:] if perspective else -corners[..., 2:]
    # Differences from corner 0 keep the slope exact on slivers, whose weights are huge.
    plane = (weights * (nearness - nearness[:, :1])).sum(1)
    plane[:, 2] += nearness[:, 0, 0]
    return torch.cat([weights * nearness if perspective else weights, plane[:, None]], 1)


def _spans(xy: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The triangle, row, first column and length of each run of pixels inside `xy` [F,3,2]."""
    # Each edge is walked downwards, so two neighbours agree on it exactly and leave no crack.
    ordered = xy.gather(1, xy[..., 1].argsort(1)[..., None].expand(-1, -1, 2))
    rows = (ordered[:, ::2, 1] - 0.5).ceil().clamp(0, size[0]).long()
    owner, offset = expand(rows[:, 1] - rows[:, 0])
    row = rows[owner, 0] + offset
    y = row + 0.5
    top, middle, bottom = ordered.index_select(0, owner).unbind(1)

    def crossing(a: Tensor, b: Tensor) -> Tensor:
        x = a[:, 0] + (y - a[:, 1]) * (b[:, 0] - a[:, 0]) / (b[:, 1] - a[:, 1])
        return (x - 0.5).ceil().clamp(0, size[1])

    long = crossing(top, bottom).long()
    short = torch.where(y < middle[:, 1], crossing(top, middle), crossing(middle, bottom)).long()
    keep = (long != short).nonzero()[:, 0]
    return owner[keep], row[keep], torch.minimum(long, short)[keep], (long - short).abs()[keep]


def expand(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For counts (2, 3): owners (0, 0, 1, 1, 1) and offsets (0, 1, 0, 1, 2)."""
    owner = torch.repeat_interleave(counts)
    return owner, torch.arange(len(owner), device=counts.device) - (counts.cumsum(0) - counts)[owner]


def _batches(length: Tensor) -> list[slice]:
    """Runs of spans that are small enough to hold as pixels."""
    sizes = (length.cumsum(0) // _PIXELS_AT_ONCE).unique_consecutive(return_counts=True)[1]
    ends = sizes.cumsum(0).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _last_at_each(pixel: Tensor, count: int) -> Tensor:
    """Which entries of `pixel` are the last of their value, so that ties end alike on every run."""
    order = torch.arange(len(pixel), device=pixel.device, dtype=torch.int32)
    return order.new_zeros(count).scatter_reduce_(0, pixel, order, "amax")[pixel] == order
