"""Fine detail for unseen skin and curly hair, quilted from patches of what was seen.

The patches are laid out on the surface and not in UV space, so they keep their true size and run
across seams.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..pixels import blur, sample, smoothstep

_CANDIDATES = 600
_ROUGHEST = 0.014


@dataclass(frozen=True, eq=False)
class Swatch:
    """Places in a picture that can lend their detail."""

    detail: Tensor  # [h,w,3] the picture over its own blur, less 1
    places: Tensor  # [N,2] in 0..1
    directions: Tensor  # [N,2] unit, along the strands
    colours: Tensor  # [N,3]
    loudness: Tensor  # [N] the strength of the detail, 1 being the median
    strandiness: Tensor  # [N] from 0 for curls or pores to 1 for straight strands
    pixels_per_metre: float


@dataclass(frozen=True, eq=False)
class Quilt:
    """Cells over the surface, each showing one place of a swatch."""

    detail: Tensor  # [h,w,3] the swatch's
    centres: Tensor  # [C,3]
    maps: Tensor  # [C,2,4] affine, from the surface to the swatch
    of_vertex: Tensor  # [V,K] the cells nearest to each vertex
    spacing: float

    def at(self, points: Tensor, near: Tensor) -> Tensor:
        """The detail [N,3] at surface `points` [N,3], each close to the vertex `near` [N]."""
        candidates = self.of_vertex.index_select(0, near)
        distance = (self.centres[self.of_vertex].index_select(0, near) - points[:, None]).square().sum(-1)
        distance, order = distance.topk(2, largest=False)
        second = smoothstep(0.3 * self.spacing**2, 0, distance[:, 1] - distance[:, 0])[:, None] * 0.5
        homogeneous = pad(points, (0, 1), value=1)[:, None]
        first_detail, second_detail = (
            sample(self.detail, (self.maps.index_select(0, cell) * homogeneous).sum(-1))
            for cell in candidates.gather(1, order).T
        )
        # Dividing by the weights' length keeps the contrast where two patches overlap.
        return first_detail.lerp(second_detail, second) / torch.hypot(second, 1 - second)


def swatch(
    picture: Tensor, usable: Tensor, pixels_per_metre: float, radius: float, random: torch.Generator
) -> Swatch | None:
    """From `picture` [h,w,3] where `usable` [h,w], for patches of `radius` metres; None if too little is."""
    sigma = max(radius * pixels_per_metre / 2, 1)
    weight = usable[..., None]
    blurred = blur(torch.cat([picture * weight, weight], -1), sigma)
    low, room = blurred[..., :3] / blurred[..., 3:].clamp(min=1e-3), blurred[..., 3]
    if room.max() < 0.6:
        return None
    detail = ((picture + 0.06) / (low + 0.06) - 1).clamp(-0.7, 1.2) * weight
    roomy = (room > 0.95 * room.max()).flatten().nonzero()[:, 0]
    picked = roomy[torch.randint(len(roomy), (_CANDIDATES,), generator=random).to(roomy.device)]

    grey = detail.mean(-1)
    dx, dy = (grey.roll(-1, axis) - grey.roll(1, axis) for axis in (1, 0))
    moments = blur(torch.stack([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy, grey * grey], -1), sigma)
    cosine, sine, total, energy = moments.flatten(0, 1)[picked].unbind(1)
    angle = torch.atan2(sine, cosine) / 2  # of the gradient, which lies across the strands
    height, width = usable.shape
    places = torch.stack([(picked % width + 0.5) / width, (picked // width + 0.5) / height], 1)
    directions = torch.stack([-angle.sin(), angle.cos()], 1)
    strandiness = torch.hypot(cosine, sine) / (total + 1e-8)
    loudness = energy.sqrt() / (energy.sqrt().median() + 1e-3)
    return Swatch(
        detail, places, directions, low.flatten(0, 1)[picked], loudness, strandiness, pixels_per_metre
    )


def without_lines(source: Swatch) -> Swatch:
    """Flattens what stands far out from the detail round it, such as a line of ink on flat colour."""
    roots = source.detail.abs().mean(-1, keepdim=True).sqrt()
    limit = 3.5 * blur(roots, max(0.005 * source.pixels_per_metre, 1)).square() + 1e-4
    # Skin away from the face is smoother than a weathered cheek.
    calm = (_ROUGHEST / (sample(roots, source.places).mean().square() + 1e-6)).clamp(0.5, 1)
    return replace(source, detail=calm * limit * (source.detail / limit).tanh())


def quilt(
    source: Swatch,
    vertices: Tensor,
    normals: Tensor,
    where: Tensor,
    spacing: float,
    cost: Callable[[Tensor], Tensor],
    random: torch.Generator,
) -> Quilt:
    """Cells about `spacing` metres apart over the `vertices` [V,3] in `where` [V], their grain upright.

    `cost` takes a vertex of each cell [C], and says how badly each of the swatch's places suits it [C,N].
    """
    index = where.nonzero()[:, 0]
    box = ((vertices[index] / spacing).floor().long() * index.new_tensor([1, 1 << 10, 1 << 20])).sum(1)
    label = box.unique(return_inverse=True)[1]
    vertex = index.new_zeros(int(label.max()) + 1).scatter_reduce(0, label, index, "amax")
    centres, normals = vertices[vertex], normals[vertex]
    nearest = cKDTree(centres.cpu().numpy()).query(vertices.cpu().numpy(), 4)[1]
    of_vertex = torch.from_numpy(nearest).to(vertex.device).clamp(max=len(vertex) - 1)

    chance = torch.rand(len(vertex), len(source.places), generator=random).to(vertex.device)
    picks = (cost(vertex) + 1.5 * chance).argmin(1)
    sideways = normalize(torch.linalg.cross(normals, normals.new_tensor([[0, -1, -0.15]])), dim=1)
    along = source.directions[picks]
    axes = torch.stack([along, torch.stack([-along[:, 1], along[:, 0]], 1)], 2)
    linear = axes @ torch.stack([torch.linalg.cross(sideways, normals), sideways], 1)
    height, width = source.detail.shape[:2]
    linear = linear * (source.pixels_per_metre / linear.new_tensor([width, height]))[:, None]
    maps = torch.cat([linear, source.places[picks, :, None] - linear @ centres[..., None]], 2)
    return Quilt(source.detail, centres, maps, of_vertex, spacing)
