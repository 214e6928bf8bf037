"""A mesh's own colours, as views of the head that was wrapped round it."""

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
from .surface import simplified

_WAYS = ((0, 0), (65, -15), (-65, -15), (140, 0), (-140, 0), (0, 70))  # yaw and pitch
OWN_VIEWS = len(_WAYS)
_SIZE, _SIDE_SIZE = 1280, 896


def own_views(
    head: Head, located: Located, wrapped: Tensor, expression: Tensor, trust: float
) -> tuple[View, ...]:
    """Unlit pictures of the mesh from all round, in each of which the head has the shape `wrapped` [V,3]."""
    template = head.template
    residual = wrapped - head.vertices - torch.tensordot(expression, expression_offsets(head), 1)
    residual = residual * template.vertices_of("skin")[:, None]
    centre = head_centre(template)
    surface = simplified(located.surface, 0.0002)
    views = []
    for yaw, pitch in _WAYS:
        size = _SIDE_SIZE if views else _SIZE
        camera = Camera.orbit(
            centre, float((wrapped - centre).norm(dim=1).max()), (size, size), yaw, pitch, perspective=False
        )
        face = _face(head, wrapped, Drawing(surface, camera), trust)
        views.append(View(face, camera, expression, torch.zeros(2), residual))
    return tuple(views)


def _face(head: Head, wrapped: Tensor, drawing: Drawing, trust: float) -> Face:
    template, camera = head.template, drawing.camera
    own = rasterize(camera.project(wrapped)[template.triangles], camera.size)
    covered = drawing.fragments.covered
    scalp = own.interpolate(template.regions["scalp"][template.triangles, None])[..., 0]
    # Hair may stand off the scalp, but what is far from the rest of the head is no part of it.
    gap = (own.depth - drawing.fragments.depth).nan_to_num(1, 1, -1)
    usable = ((gap < 0.006 + 0.06 * scalp) & (gap > -0.015) | ~own.covered) & covered
    hair = smoothstep(0.4, 0.6, scalp) * usable
    landmarks = camera.project(template.landmarks.on(wrapped))
    masks = {"person": covered.float(), "skin": usable.float() - hair, "hair": hair}
    picture = drawing.colours * covered[..., None]
    weights = torch.full((len(landmarks),), trust)
    return Face(picture, landmarks[:, :2], None, weights, (0, 0, *camera.size), masks)
