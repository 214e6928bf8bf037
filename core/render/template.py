"""A picture by which to check a prepared template."""

from dataclasses import replace

import torch
from torch import Tensor

from ..geometry.expression import expression_offsets
from ..geometry.locate import head_centre
from ..geometry.surface import Surface
from ..geometry.template import Template
from ..head import Head
from ..pixels import dilate
from .camera import Camera
from .surface import Drawing

_TINTS = {
    "scalp": (0.45, 0.35, 0.3),
    "ears": (1.0, 0.75, 0.4),
    "lips": (0.9, 0.4, 0.45),
    "neck": (0.6, 0.7, 0.9),
}
_EXPRESSION = {"jawOpen": 0.6, "eyeBlinkLeft": 1.0, "mouthSmileRight": 0.7}
_SIZE = 640


def template_sheet(template: Template) -> Tensor:
    """The landmarks, the regions and an expression, side by side: [H,W,3]."""
    colours = torch.ones_like(template.vertices).where(~template.vertices_of("skin")[:, None], 0.8)
    for region, tint in _TINTS.items():
        colours = colours.lerp(colours.new_tensor(tint), template.regions[region][:, None])
    surface = Surface(template.vertices, template.triangles[~template.faces_of("extras")], colours)
    weights = colours.new_tensor([_EXPRESSION.get(name, 0) for name in template.expression_names])
    offsets = expression_offsets(Head(template, template.vertices))
    posed = replace(surface, vertices=surface.vertices + torch.tensordot(weights, offsets, 1))

    marks = template.landmarks.on(template.vertices)
    front, turned = (Camera.orbit(marks.mean(0), 0.1, (_SIZE, _SIZE), yaw) for yaw in (0, 15))
    column, row = front.project(marks)[:, :2].long().clamp(0, _SIZE - 1).unbind(1)
    dots = dilate(colours.new_zeros(_SIZE, _SIZE).index_put((row, column), colours.new_ones(1)), 1)
    pictures = [
        Drawing(surface, front).picture(clay=True).lerp(colours.new_tensor([0, 0.6, 0.1]), dots[..., None]),
        Drawing(surface, Camera.orbit(head_centre(template), 0.18, (_SIZE, _SIZE), 60)).picture(),
        Drawing(posed, turned).picture(),
    ]
    return torch.cat(pictures, 1)
