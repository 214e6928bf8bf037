"""The line drawing that tells a canny ControlNet where a layout has its eyes, nose and lips."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline
from torch import Tensor
from torch.nn import functional

from ..face import numbering
from ..geometry.template import Template
from ..texture.atlas import check_size

_NOSE = [209, 49, 48, 64, 98, 97, 2, 326, 327, 294, 278, 279, 429]  # round both wings
_CURVES = [
    *numbering.UPPER_LID.values(),
    *numbering.LOWER_LID.values(),
    _NOSE,
    numbering.UPPER_LIP_OUTER,
    numbering.LOWER_LIP_OUTER,
    numbering.UPPER_LIP_INNER,
    numbering.LOWER_LIP_INNER,
]
_SIZE_PER_PIXEL_OF_LINE = 512


def landmark_uvs(template: Template) -> Tensor:
    """Where the landmarks lie in the head's texture: [478,2]. Those of the irises mean nothing."""
    skin = template.faces_of("skin")
    uvs = template.uvs.new_zeros(len(template.vertices), 3)  # the third number marks vertices of the skin
    uvs[template.triangles[skin]] = functional.pad(template.triangle_uvs[skin], (0, 1), value=1)
    placed = template.landmarks.on(uvs)
    return placed[:, :2] / placed[:, 2:]


def draw_guide(template: Template, size: int) -> Tensor:
    """White lines on black, as an edge detector would give: [size,size,3]."""
    check_size(size)
    points = landmark_uvs(template).cpu().numpy() * size - 0.5
    picture = Image.new("L", (size, size))
    pen = ImageDraw.Draw(picture)
    for curve in _CURVES:
        known = points[curve][np.isfinite(points[curve]).all(1)]
        if len(known) > 1:
            smooth = CubicSpline(np.arange(len(known)), known)(np.linspace(0, len(known) - 1, 8 * len(known)))
            width = max(1, size // _SIZE_PER_PIXEL_OF_LINE)
            pen.line(smooth.round().flatten().tolist(), 255, width, joint="curve")
    return (torch.from_numpy(np.array(picture)) / 255)[..., None].repeat(1, 1, 3)
