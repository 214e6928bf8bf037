"""Fine detail for unseen skin and hair, quilted from patches of what was seen.

The patches are laid out on the surface and not in UV space, so they keep their true size and run
across seams.
"""

from dataclasses import dataclass

import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn.functional import normalize

from ..pixels import blur, sample, smoothstep

_CANDIDATES = 1500


@dataclass(frozen=True, eq=False)
class Swatch:
    """Places in a picture that can lend their detail."""

    detail: Tensor  # [h,w,3] the picture over its own blur, less 1
    places: Tensor  # [N,2] in 0..1
    directions: Tensor  # [N,2] unit, along the strands
    colours: Tensor  # [N,3]
    energies: Tensor  # [N] root mean square of the detail
    strandiness: Tensor  # [N] from 0 for curls or pores to 1 for straight strands
    pixels_per_metre: float


@dataclass(frozen=True, eq=False)
class Cells:
    """Patches of the surface."""

    centres: Tensor  # [C,3]
    along: Tensor  # [C,3] the way that hair is combed
    across: Tensor  # [C,3]
    vertex: Tensor  # [C] a vertex near each centre
    of_vertex: Tensor  # [V,K] the cells nearest to each vertex
    spacing: float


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
    return Swatch(
        detail, places, directions, low.flatten(0, 1)[picked], energy.sqrt(), strandiness, pixels_per_metre
    )


def cells(vertices: Tensor, normals: Tensor, flow: Tensor, where: Tensor, spacing: float) -> Cells:
    """Cells about `spacing` metres apart over the `vertices` [V,3] in `where` [V], combed along `flow` [V,3]."""
    index = where.nonzero()[:, 0]
    box = ((vertices[index] / spacing).floor().long() * index.new_tensor([1, 1 << 10, 1 << 20])).sum(1)
    label = box.unique(return_inverse=True)[1]
    vertex = index.new_zeros(int(label.max()) + 1).scatter_reduce(0, label, index, "amax")
    across = normalize(torch.linalg.cross(normals[vertex], flow[vertex]), dim=1)
    nearest = cKDTree(vertices[vertex].cpu().numpy()).query(vertices.cpu().numpy(), 4)[1]
    of_vertex = torch.from_numpy(nearest).to(vertex.device).clamp(max=len(vertex) - 1)
    return Cells(
        vertices[vertex], torch.linalg.cross(across, normals[vertex]), across, vertex, of_vertex, spacing
    )


def lookups(source: Swatch, layout: Cells, picks: Tensor, stretch: float) -> Tensor:
    """For each cell, the affine map [C,2,4] from the surface to the place `picks` [C] of the swatch."""
    along = source.directions[picks]
    across = torch.stack([-along[:, 1], along[:, 0]], 1)
    linear = along[:, :, None] * layout.along[:, None] / stretch + across[:, :, None] * layout.across[:, None]
    height, width = source.detail.shape[:2]
    linear = linear * (source.pixels_per_metre / linear.new_tensor([width, height]))[:, None]
    return torch.cat([linear, source.places[picks, :, None] - linear @ layout.centres[..., None]], 2)


def quilt(source: Swatch, layout: Cells, maps: Tensor, points: Tensor, near: Tensor) -> Tensor:
    """The detail [N,3] at surface `points` [N,3], each close to the vertex `near` [N]."""
    candidates = layout.of_vertex.index_select(0, near)
    distance = (layout.centres[candidates] - points[:, None]).square().sum(-1)
    distance, order = distance.topk(2, largest=False)
    second = smoothstep(0.3 * layout.spacing**2, 0, distance[:, 1] - distance[:, 0])[:, None] * 0.5
    homogeneous = torch.nn.functional.pad(points, (0, 1), value=1)[:, None]
    first_detail, second_detail = (
        sample(source.detail, (maps.index_select(0, cell) * homogeneous).sum(-1))
        for cell in candidates.gather(1, order).T
    )
    # Dividing by the weights' length keeps the contrast where two patches overlap.
    return first_detail.lerp(second_detail, second) / torch.hypot(second, 1 - second)
