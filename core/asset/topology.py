"""A template's polygons, sorted into materials and split at UV seams. None of it depends on the head."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..geometry.eyeball import EYES, eye_uvs, rest_eyeballs
from ..geometry.template import PARTS, Template
from .asset import Surface

# The parts of a material lie side by side in its picture, a square for each.
MATERIAL_PARTS = {
    "skin": ("skin",),
    "eyes": ("eye_right", "eye_left"),
    "sockets": ("sockets",),
    "mouth": ("mouth", "teeth_upper", "teeth_lower", "tongue"),
}
_MARGIN = 0.03  # of a square, so that filtering does not reach the next one


@dataclass(frozen=True, eq=False)
class Topology:
    kept: Tensor  # [V] the template's vertices that are used, in order
    surfaces: dict[str, Surface]  # whose `vertex` counts within `kept`
    lining: Tensor  # [V] which of them are inside the pockets behind lids and lips
    extras: Surface | None

    @cached_property
    def triangles(self) -> Tensor:
        """[F,3] of vertices"""
        return torch.cat([surface.vertex[surface.triangles] for surface in self.surfaces.values()])


@lru_cache(maxsize=4)
def topology(template: Template, light: bool) -> Topology:
    """The whole mesh, or with `light` the cage that it was subdivided from."""
    polygons, uvs, parts = template.polygons, part_uvs(template), template.parts
    kept = torch.arange(len(template.vertices), device=polygons.device)
    if light:
        _check_subdivided(template)
        polygons, uvs, parts = polygons[:, 0].reshape(-1, 4), uvs[:, 0].reshape(-1, 4, 2), parts[::4]
        needed = (parts != PARTS.index("sockets")) | ~_behind_eyeballs(template)[polygons].all(1)
        kept, polygons = polygons[needed].unique(return_inverse=True)
        uvs, parts = uvs[needed], parts[needed]
    surfaces = {}
    for material, names in MATERIAL_PARTS.items():
        square = torch.full_like(parts, -1)
        for place, name in enumerate(names):
            square[parts == PARTS.index(name)] = place
        if (own := square >= 0).any():
            placed = uvs[own]
            placed[..., 0] = (placed[..., 0] + square[own, None]) / len(names)
            surfaces[material] = _split(polygons[own], placed)
    lining = template.vertices_of("sockets", "mouth") & ~template.vertices_of("skin")
    loose = parts == PARTS.index("extras")
    return Topology(
        kept, surfaces, lining[kept], _split(polygons[loose], uvs[loose]) if loose.any() else None
    )


@lru_cache(maxsize=2)
def part_uvs(template: Template) -> Tensor:
    """The UVs [P,4,2] with every part but the skin fitted into a square of its own."""
    uvs = template.uvs.clone()
    for index, part in enumerate(PARTS):
        own = template.parts == index
        if part in ("skin", "extras") or not own.any():
            continue
        if part in EYES:
            polygons = template.polygons[own]
            corners = template.vertices[polygons.where(polygons >= 0, polygons[:, :1])]
            uvs[own] = eye_uvs(rest_eyeballs(template)[part].to_local(corners))
        else:
            low, high = uvs[own][template.polygons[own] >= 0].aminmax(dim=0)
            uvs[own] = (uvs[own] - low) / (high - low).clamp(min=1e-6) * (1 - 2 * _MARGIN) + _MARGIN
    return uvs


def _behind_eyeballs(template: Template) -> Tensor:
    """The vertices [V] that the front of an eyeball hides."""
    hidden = torch.zeros_like(template.mirror, dtype=torch.bool)
    for ball in rest_eyeballs(template).values():
        local = ball.to_local(template.vertices)
        hidden |= (local.norm(dim=1) < 1.3) & (local[:, 2] < 0.25)
    return hidden


def _check_subdivided(template: Template) -> None:
    """Subdivision leaves runs of four quads that start at the cage's corners and meet in its middle."""
    polygons = template.polygons
    if len(polygons) % 4 or (polygons < 0).any() or polygons[:, 2].view(-1, 4).diff().any():
        raise AvatarTexError(
            f"The template {template.name!r} has no light mesh. "
            "Choose the full mesh, or the built-in template."
        )


def _split(polygons: Tensor, uvs: Tensor) -> Surface:
    """Makes one point of all corners that share a vertex and a UV."""
    used = polygons >= 0
    vertex, uvs = polygons[used], uvs[used]
    steps = ((uvs - uvs.amin(0)) * (1 << 19)).round().long()
    place = (steps[:, 0] << 31 | steps[:, 1]).unique(return_inverse=True)[1]
    keys, point = (vertex << 31 | place).unique(return_inverse=True)
    corners = torch.arange(len(point), device=point.device)
    first = torch.zeros_like(keys).scatter_reduce_(0, point, corners, "amin", include_self=False)
    return Surface(vertex[first], uvs[first], polygons.masked_scatter(used, point))
