"""A mesh's own colours, as views of the head that was wrapped round it."""

from dataclasses import replace

import torch
from torch import Tensor

from ..face.face import Face
from ..head import Head, View
from ..pixels import smoothstep
from ..render.camera import Camera
from ..render.raster import rasterize
from ..render.surface import Drawing
from .expression import expression_offsets
from .locate import Located, head_centre
from .marks import on_lines_of_sight
from .surface import simplified
from .template import Template

_WAYS = ((0, 0), (65, -15), (-65, -15), (140, 0), (-140, 0), (0, 70))  # yaw and pitch
OWN_VIEWS = len(_WAYS)
_SIZE, _SIDE_SIZE = 1280, 768


def own_views(head: Head, located: Located, wrapped: Tensor, expression: Tensor) -> tuple[View, ...]:
    """Unlit pictures of the mesh from all round, in each of which the head has the shape `wrapped` [V,3]."""
    template, centre = head.template, head_centre(head.template)
    posed = head.vertices + torch.tensordot(expression, expression_offsets(head), 1)
    residual = (wrapped - posed) * template.vertices_of("skin")[:, None]
    posed = posed + residual
    landmarks = on_lines_of_sight(template.landmarks.on(posed), located)
    surface, extent = simplified(located.surface, 0.0002), float((posed - centre).norm(dim=1).max())
    views: list[View] = []
    for yaw, pitch in _WAYS:
        size = _SIDE_SIZE if views else _SIZE
        camera = Camera.orbit(centre, extent, (size, size), yaw, pitch, perspective=False)
        drawing = Drawing(surface, camera)
        face = Face(
            image=drawing.colours * drawing.fragments.covered[..., None],
            landmarks=camera.project(landmarks)[:, :2],
            depths=None,
            weights=located.face.weights * (0 if views else 0.5),  # the portrait's eyes come first
            window=(0, 0, size, size),
            masks=_masks(template, posed, drawing),
            stylized=located.face.stylized,
        )
        views.append(View(face, camera, expression, torch.zeros(2), residual))
    return tuple(views)


def _masks(template: Template, vertices: Tensor, drawing: Drawing) -> dict[str, Tensor]:
    camera = replace(drawing.camera, size=(drawing.camera.size[0] // 2,) * 2)
    own = rasterize(camera.project(vertices)[template.triangles], camera.size)
    covered, depth = drawing.fragments.covered[::2, ::2], drawing.fragments.depth[::2, ::2]
    scalp = own.interpolate(template.regions["scalp"][template.triangles, None])[..., 0]
    # Hair may stand off the scalp, but what is far from the rest of the head is no part of it.
    gap = (own.depth - depth).nan_to_num(1, 1, -1)
    usable = (((gap < 0.008 + 0.06 * scalp) & (gap > -0.015)) | ~own.covered) & covered
    hair = smoothstep(0.4, 0.6, scalp) * usable
    return {"person": covered.float(), "skin": usable.float() - hair, "hair": hair}
