"""A mesh's own colours, as views of the head that was wrapped round it."""

from dataclasses import replace

import torch
from torch import Tensor

from ..face import numbering
from ..face.face import Face
from ..head import Head, View
from ..pixels import erode, sample, smoothstep
from ..render.camera import Camera
from ..render.raster import rasterize
from ..render.surface import Drawing
from .expression import expression_offsets
from .hair import has_much_hair
from .locate import Located, head_centre, lift
from .marks import on_lines_of_sight
from .surface import simplified
from .template import Template

_WAYS = ((0, 0), (65, -15), (-65, -15), (140, 0), (-140, 0), (0, 70))  # yaw and pitch
OWN_VIEWS = len(_WAYS)
_SIZE, _SIDE_SIZE = 1280, 768
_HOLLOW = 0.002  # metres behind the lids; an eyeball bulges in front of them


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
        if not views:
            landmarks = _with_blank_eyes_shut(template, landmarks, expression, drawing)
        face = Face(
            image=drawing.colours * drawing.fragments.covered[..., None],
            landmarks=camera.project(landmarks)[:, :2],
            depths=None,
            weights=located.face.weights * (not views),
            window=(0, 0, size, size),
            masks=_masks(template, posed, drawing, located),
            stylized=located.face.stylized,
        )
        views.append(View(face, camera, expression, torch.zeros(2), residual, spare=True))
    return tuple(views)


def _with_blank_eyes_shut(
    template: Template, landmarks: Tensor, expression: Tensor, front: Drawing
) -> Tensor:
    """`landmarks` [N,3] with no gap between the lids of an eye that is shut, or an empty socket.

    Such an eye gets the usual iris, and not the colour of its lid or its socket.
    """
    weights, landmarks = (
        dict(zip(template.expression_names, expression.tolist(), strict=True)),
        landmarks.clone(),
    )
    for side, upper in numbering.UPPER_LID.items():
        lower = numbering.LOWER_LID[side]
        middle = (landmarks[upper] + landmarks[lower])[1:-1] / 2
        xy = front.camera.project(middle)[:, :2]
        points, hit = lift(front, xy)
        colours = sample(front.colours, xy / front.camera.size[0]).mean(1)
        hollow = (middle - points)[:, 2].where(hit, 1).median() > _HOLLOW
        if weights.get(f"eyeBlink{side.title()}", 0) > 0.6 or (hollow and colours.std() < 0.08):
            landmarks[upper] = landmarks[lower]
    return landmarks


def _masks(template: Template, vertices: Tensor, drawing: Drawing, located: Located) -> dict[str, Tensor]:
    camera = replace(drawing.camera, size=(drawing.camera.size[0] // 2,) * 2)
    own = rasterize(camera.project(vertices)[template.triangles], camera.size)
    covered, depth = drawing.fragments.covered[::2, ::2], drawing.fragments.depth[::2, ::2]
    scalp = own.interpolate(template.regions["scalp"][template.triangles, None])[..., 0]
    # Hair may stand off the scalp, but what is far from the rest of the head is no part of it.
    gap = (own.depth - depth).nan_to_num(1, 1, -1)
    usable = (((gap < 0.008 + 0.09 * scalp) & (gap > -0.015)) | ~own.covered) & covered
    hair = smoothstep(0.4, 0.6, scalp) * usable
    skin = usable.float() - hair
    if has_much_hair(located.face):  # its locks and fringe also lie on the skin
        points = drawing.positions[::2, ::2]
        xy = located.camera.project(points)[..., :2]
        in_view = located.face.mask_at("skin", xy) > 0.5
        ahead = points[..., 2] > vertices[template.regions["ears"] > 0.5, 2].min()
        skin *= erode((in_view & ahead).float(), 2) * (drawing.normals[::2, ::2, 2] > 0.3)
        hair *= ~(in_view & ahead)
    return {"person": covered.float(), "skin": skin, "hair": hair}
