"""The colours of what lies behind the lids and lips."""

from functools import lru_cache

import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn.functional import normalize

from ..face import numbering
from ..geometry.mesh import vertex_normals
from ..geometry.template import PARTS, Template
from ..pixels import sample, smoothstep
from ..render.raster import rasterize_uv
from ..texture.atlas import Atlas
from .topology import part_uvs

_COLOURS = {
    "sockets": (0.74, 0.45, 0.43),
    "mouth": (0.50, 0.19, 0.20),
    "teeth_upper": (0.90, 0.87, 0.80),
    "teeth_lower": (0.86, 0.82, 0.74),
    "tongue": (0.72, 0.37, 0.38),
}
_GUMS = (0.74, 0.40, 0.41)
_RIM = 0.004  # metres over which a pocket goes from the colour of the skin at its edge to its own
_SIZE = 128


def paint_inside(template: Template, part: str, texture: Tensor) -> Tensor:
    """The picture [S,S,3] of a pocket, a row of teeth or the tongue, to go with the skin's `texture`."""
    colours = template.vertices.new_tensor(_COLOURS[part]).expand_as(template.vertices)
    if "gums" in template.regions:
        colours = colours.lerp(colours.new_tensor(_GUMS), template.regions["gums"][:, None])
    if part != "sockets":
        colours = colours * _shade(template)[:, None]
    if rim := _rim(template, part):
        vertex, uvs, distance = rim
        edge = sample(texture, uvs)
        # Under dark skin, or in a dark picture, bright flesh would seem to glow.
        own = colours[vertex] * (edge.mean() / 0.5).clamp(0.4, 1)
        colours = colours.index_copy(0, vertex, edge.lerp(own, smoothstep(0, _RIM, distance)[:, None]))
    chart = _chart(template, part)
    if chart is None:
        return colours.new_tensor(_COLOURS[part]).expand(_SIZE, _SIZE, 3)
    return chart.pad(chart.bake(colours))


@lru_cache(maxsize=2)
def _shade(template: Template) -> Tensor:
    """The light [V] that reaches into the mouth. Real-time viewers cast no such shadow, so it is painted."""
    lips = template.landmarks[numbering.MOUTH].on(template.vertices)
    depth = lips[:, 2].amax() - template.vertices[:, 2]
    light = 0.38 + 0.62 * smoothstep(0.055, 0.004, depth)
    # The flanks of a tooth face its neighbours, which draws a line between them even with no lamp.
    middle = lips.mean(0) - lips.new_tensor([0, 0, 0.03])
    outward = normalize((template.vertices - middle) * lips.new_tensor([1, 0, 1]), dim=1)
    along_arch = torch.linalg.cross(outward, vertex_normals(template.vertices, template.triangles))[
        :, 1
    ].abs()
    return light * (
        1 - 0.4 * smoothstep(0.45, 1, along_arch) * template.vertices_of("teeth_upper", "teeth_lower")
    )


@lru_cache(maxsize=len(PARTS))
def _rim(template: Template, part: str) -> tuple[Tensor, Tensor, Tensor] | None:
    """A part's vertices [N], the skin's UV [N,2] where it is nearest to each, and the distance [N]."""
    own, skin = template.vertices_of(part), template.faces_of("skin")
    corners, uvs = template.triangles[skin].flatten(), template.triangle_uvs[skin].flatten(0, 1)
    corners, uvs = corners[own[corners]], uvs[own[corners]]
    if not len(corners):
        return None
    points = template.vertices.cpu().numpy()
    distance, nearest = cKDTree(points[corners.cpu().numpy()]).query(points[own.cpu().numpy()])
    return own.nonzero()[:, 0], uvs[torch.from_numpy(nearest)], uvs.new_tensor(distance)


@lru_cache(maxsize=len(PARTS))
def _chart(template: Template, part: str) -> Atlas | None:
    """The part in its square; None if the template lacks it, or gives it no UVs."""
    own = template.faces_of(part)
    if not own.any():
        return None
    uvs = template.split(part_uvs(template))[own]
    chart = Atlas(template.triangles[own], uvs, rasterize_uv(uvs, _SIZE))
    return chart if chart.covered.any() else None
