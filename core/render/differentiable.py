"""Rendering with gradients for colour, position and silhouette, over either rasteriser."""

import torch
from torch import Tensor

from ..geometry.mesh import edges
from .camera import Camera
from .raster import Fragments, expand, rasterize


def render(vertices: Tensor, triangles: Tensor, colours: Tensor, camera: Camera) -> Tensor:
    """Draws `vertices` [V,3] with `colours` [V,C]: [H,W,C+1], premultiplied, coverage last."""
    points = camera.project(vertices)
    corners = points[triangles]
    fragments = rasterize(corners, camera.size, camera.perspective)
    weights = _weights(fragments, corners, camera.perspective)
    image = Fragments(fragments.face, weights, fragments.depth).interpolate(colours[triangles])
    return antialias(torch.cat([image, fragments.covered[..., None]], -1), fragments, points, triangles)


def antialias(image: Tensor, fragments: Fragments, points: Tensor, triangles: Tensor) -> Tensor:
    """Blends `image` [H,W,C] across the silhouettes of the mesh at projected `points` [V,3].

    A pixel that a silhouette crosses takes on its neighbour's colour by the share that is cut off.
    That share moves with the points, which gives the gradient of an outline.
    """
    height, width, channels = image.shape
    start, end, inside = (points[index] for index in _silhouettes(points.detach(), triangles))
    steep = (end - start)[:, 1].abs() >= (end - start)[:, 0].abs()
    pixels = blended = image.reshape(-1, channels)
    number = torch.arange(height * width, device=image.device).view(height, width)
    for chosen, axes, grid in ((steep, [0, 1, 2], number), (~steep, [1, 0, 2], number.T)):
        lines = [ends[chosen][:, axes] for ends in (start, end, inside)]
        inner, outer, reach = _crossings(*lines, grid=grid, depth=fragments.depth.flatten())
        changed = torch.where(reach > 0.5, outer, inner)
        blended = blended.index_add(0, changed, (reach - 0.5)[:, None] * (pixels[inner] - pixels[outer]))
    return blended.view_as(image)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _weights(fragments: Fragments, corners: Tensor, perspective: bool) -> Tensor:
    """The fragments' barycentric weights [H,W,3], as a function of `corners` [F,3,3]."""
    where = fragments.covered.nonzero()
    own = corners[fragments.face[where.unbind(1)]]
    offsets = own[..., :2] - (where.flip(1) + 0.5)[:, None]
    areas = _cross(offsets.roll(-1, 1), offsets.roll(-2, 1))
    if perspective:
        areas = areas / own[..., 2]
    total = areas.sum(1, keepdim=True)
    weights = areas / total.masked_fill(total == 0, 1)
    return fragments.weights.index_put(where.unbind(1), weights - weights.detach(), accumulate=True)


def _silhouettes(points: Tensor, triangles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The ends [S] of the edges with surface on one side only, and a vertex [S] on that side."""
    ends, of_face = edges(triangles)
    of_face, opposite = of_face.flatten(), triangles.roll(-2, 1).flatten()
    start, end = points[ends[of_face]].unbind(1)
    side = _cross(end - start, points[opposite] - start).sign()
    balance = side.new_zeros(len(ends)).index_add(0, of_face, side)
    corners = (balance[of_face] * side > 0).nonzero()[:, 0]
    return ends[of_face[corners], 0], ends[of_face[corners], 1], opposite[corners]


def _crossings(
    start: Tensor, end: Tensor, inside: Tensor, *, grid: Tensor, depth: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Where visible edges [S,3] pass between two neighbours in a row of pixel numbers `grid`.

    Gives the pixel on the surface's side, the one beyond, and how far towards it the edge lies.
    """
    rows = (torch.stack([start[:, 1], end[:, 1]], 1).sort(1).values - 0.5).ceil().clamp(0, len(grid)).long()
    edge, offset = expand(rows[:, 1] - rows[:, 0])
    row, along = rows[edge, 0] + offset, (end - start)[edge]
    x, _, z = (start[edge] + along * ((row + 0.5 - start[edge, 1]) / along[:, 1])[:, None]).unbind(1)
    left = (x - 0.5).ceil().long() - 1
    on_left = _cross(along, (inside - start)[edge]) * along[:, 1] > 0
    reach = torch.where(on_left, x - (left + 0.5), left + 1.5 - x)
    column = left.clamp(0, grid.shape[1] - 2)
    inner, outer = grid[row, column + ~on_left], grid[row, column + on_left]
    seen = ((column == left) & (depth[outer] > z) & (depth[outer] > depth[inner])).nonzero()[:, 0]

    # Of several edges between one pair of pixels, the outermost is the outline.
    seen = seen[reach[seen].argsort(stable=True)]
    pair, rank = inner[seen] * 2 + on_left[seen], torch.arange(len(seen), device=seen.device).int()
    seen = seen[rank.new_zeros(2 * len(depth)).scatter_reduce_(0, pair, rank, "amax")[pair] == rank]
    return inner[seen], outer[seen], reach[seen]
