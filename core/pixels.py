"""Small operations on pictures, channels last.

Pixel coordinates are (x, y) from the top left corner of the top left pixel, whose centre is
(0.5, 0.5).
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def sample(image: Tensor, uv: Tensor) -> Tensor:
    """Reads `image` [H,W,C] bilinearly at `uv` [...,2] in 0..1, clamped at the edges: [...,C]."""
    height, width, channels = image.shape
    # Clamping the grid stands in for border padding, which MPS lacks.
    limit = uv.new_tensor([1 - 1 / width, 1 - 1 / height])
    grid = (uv.reshape(1, 1, -1, 2) * 2 - 1).clamp(-limit, limit)
    values = functional.grid_sample(image.movedim(-1, 0)[None], grid, align_corners=False)
    return values[0, :, 0].T.reshape(*uv.shape[:-1], channels)


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Scales `image` [H,W,C] to (height, width), filtering when it shrinks."""
    if tuple(image.shape[:2]) == tuple(size):
        return image
    shrinks = size[0] < image.shape[0] or size[1] < image.shape[1]
    planes = image[None].movedim(-1, 1)
    return functional.interpolate(planes, size, mode="bilinear", antialias=shrinks)[0].movedim(0, -1)


def resize_known(image: Tensor, known: Tensor, side: int, least: float = 1e-6) -> tuple[Tensor, Tensor]:
    """The mean of `image` [H,W,C] where it is `known` [H,W], and how well: [s,s,C] and [s,s,1]."""
    weight = resize(known[..., None], (side, side))
    return resize(image * known[..., None], (side, side)) / weight.clamp(min=least), weight


def blur(image: Tensor, sigma: float) -> Tensor:
    """Gaussian blur of `image` [H,W,C], `sigma` in pixels. Wide ones run at a lower resolution."""
    height, width, channels = image.shape
    if sigma > 4:
        step = sigma / 2
        small = resize(image, (math.ceil(height / step), math.ceil(width / step)))
        return resize(blur(small, 1.9), (height, width))  # resampling adds the rest
    radius = math.ceil(sigma * 2.5)
    kernel = (-0.5 * (torch.arange(-radius, radius + 1, device=image.device) / sigma) ** 2).softmax(0)
    planes = functional.pad(image[None].movedim(-1, 1), [radius] * 4, mode="replicate")
    for shape in ((1, -1), (-1, 1)):
        planes = functional.conv2d(planes, kernel.view(shape).repeat(channels, 1, 1, 1), groups=channels)
    return planes[0].movedim(0, -1)


def dilate(mask: Tensor, radius: int) -> Tensor:
    """The largest value of `mask` [H,W] within a square of `radius` pixels."""
    width = 2 * radius + 1
    planes = functional.max_pool2d(mask[None], (1, width), 1, (0, radius))
    return functional.max_pool2d(planes, (width, 1), 1, (radius, 0))[0]


def erode(mask: Tensor, radius: int) -> Tensor:
    """The smallest value of `mask` [H,W] within a square of `radius` pixels."""
    return -dilate(-mask, radius)


def spread(image: Tensor, weight: Tensor) -> Tensor:
    """Fills `image` [H,W,C] smoothly from where `weight` [H,W] is 1 into where it is 0."""

    def fill(weighted: Tensor) -> Tensor:
        colour, cover = weighted[:, :-1], weighted[:, -1:]
        if max(weighted.shape[2:]) == 1:
            return colour / cover.clamp(min=1e-12)
        coarse = functional.adaptive_avg_pool2d(weighted, 1) if min(weighted.shape[2:]) == 1 else None
        if coarse is None:
            coarse = functional.avg_pool2d(weighted, 2, ceil_mode=True)
        coarse = coarse / coarse[:, -1:].clamp(min=0.25)  # a quarter known counts as known
        return colour + (1 - cover) * functional.interpolate(fill(coarse), colour.shape[2:], mode="bilinear")

    weighted = torch.cat([image * weight[..., None], weight[..., None]], -1)
    return fill(weighted[None].movedim(-1, 1))[0].movedim(0, -1)


def smoothstep(low: float | Tensor, high: float | Tensor, x: Tensor) -> Tensor:
    """0 at `low`, 1 at `high` and smooth between. `high` may be the smaller."""
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - 2 * t)


def pixel_centres(size: tuple[int, int], device: torch.device | str = "cpu") -> Tensor:
    """The (x, y) of each pixel of a (height, width) picture: [H,W,2]."""
    rows, columns = (torch.arange(n, device=device) + 0.5 for n in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
