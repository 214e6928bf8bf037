"""Keeping the mouth's parts inside a face that is much smaller or flatter than the template's."""

from functools import lru_cache

import torch
from torch import Tensor

from ..face import numbering
from ..pixels import dilate, erode, sample, smoothstep
from ..render.raster import rasterize
from .template import Template

_COVER = 0.003  # metres of skin that must lie over them
_WINDOW = 0.07  # metres to each side of the mouth
_PIXELS = 128
_SHARES = 13  # steps from where a vertex is to the middle of the mouth


def tucked(template: Template, vertices: Tensor) -> Tensor:
    """`vertices` [V,3] with whatever would poke through the skin drawn in towards the mouth's middle."""
    inner, loose, needed, deep = _inner(template)
    if not len(inner):
        return vertices
    points = vertices[inner]
    if loose.any():
        # Away from the lips the pocket goes with the teeth, so that it does not hide them.
        rest, placed = template.vertices[inner], points[loose]
        scale = placed[:, 0].std() / rest[loose, 0].std()
        points = points.lerp(placed.mean(0) + (rest - rest[loose].mean(0)) * scale, deep[:, None])
    lips = template.landmarks[numbering.MOUTH].on(vertices).mean(0)
    middle = lips + lips.new_tensor([0, 0.002, -0.025])
    shares = torch.linspace(1, 0.1, _SHARES, device=vertices.device)
    covered = _cover(template, vertices, middle + shares[:, None, None] * (points - middle)) >= needed
    covered[-1] = True
    step = covered.byte().argmax(0)
    if loose.any():
        step[loose] = step[loose].amax()  # teeth and tongue keep their shape
    return vertices.index_copy(0, inner, middle + shares[step, None] * (points - middle))


@lru_cache(maxsize=2)
def _inner(template: Template) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The vertices behind the lips, which are loose, the cover they need, and which lie deep."""
    behind = template.vertices_of("mouth", "teeth_upper", "teeth_lower", "tongue")
    inner = (behind & ~template.vertices_of("skin")).nonzero()[:, 0]
    cover = _cover(template, template.vertices, template.vertices[inner]) if len(inner) else inner.float()
    # The insides of the lips have little cover on any head.
    needed = (cover / 2).clamp(max=_COVER).where(cover > _COVER, -torch.inf)
    pocket, lips = (
        template.vertices_of("mouth")[inner],
        template.landmarks[numbering.MOUTH].on(template.vertices),
    )
    deep = smoothstep(0.006, 0.022, torch.cdist(template.vertices[inner], lips).amin(1)) * pocket
    return inner, ~pocket, needed, deep


def _cover(template: Template, vertices: Tensor, points: Tensor) -> Tensor:
    """How far `points` [...,3] lie under the skin, from the front or the back if that is less: [...]."""
    lips = template.landmarks[numbering.MOUTH].on(vertices)
    middle = lips.mean(0)
    near = (vertices - middle)[:, :2].abs().amax(1) < _WINDOW
    triangles = template.triangles[template.faces_of("skin")]
    lid = torch.stack([lips, lips.roll(1, 0), middle.expand_as(lips)], 1)  # over a mouth that is open
    corners = torch.cat([vertices[triangles[near[triangles].any(1)]], lid])

    def flat(places: Tensor) -> Tensor:
        return (places[..., :2] - middle[:2]) / (2 * _WINDOW) + 0.5

    covers = []
    for sign in (1, -1):
        drawn = torch.cat([flat(corners) * _PIXELS, -sign * corners[..., 2:]], -1)
        depth = rasterize(drawn, (_PIXELS, _PIXELS)).depth.clamp(max=0.2 - sign * middle[2])
        depth = dilate(erode(depth, 2), 2)  # a chink between the lips is no lack of cover
        covers.append(-sample(depth[..., None], flat(points))[..., 0] - sign * points[..., 2])
    return torch.minimum(*covers)
