"""Irons the relief out of a face. A drawn one has no nostrils, eye bags or bow of the lips."""

from functools import lru_cache

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import SuperLU
from torch import Tensor

from ..face import numbering
from ..pixels import smoothstep
from .bumps import gaussian
from .mesh import cotangent_laplacian
from .solve import factor
from .template import Template

_RELIEF = 0.011  # metres: narrower relief goes
_HELD = 0.0004
_NOSE = 0.0045  # metres that the small nose stands out


def faired(template: Template, vertices: Tensor) -> Tensor:
    """`vertices` [V,3] as a smooth face with a small, pointed nose. The edges of lids and lips stay."""
    free, system, hold, pull = _thin_plate(template)
    points = vertices.double().numpy()
    smooth = vertices.index_copy(
        0, free, torch.from_numpy(system.solve(hold * points[free] - pull @ points)).float()
    )
    tip, bridge = template.landmarks[[numbering.NOSE_TIP, numbering.NOSE_BRIDGE[0]]].on(vertices)
    x, y, _ = (smooth - tip).unbind(1)
    along = torch.where(y > 0, y / (0.45 * (bridge - tip)[1].clamp(min=0.01)), y / 0.006)
    ridge = (0.5 - (0.25 + along.square() + (x / 0.006).square()).sqrt()).clamp(min=-20).exp()
    smooth[:, 2] += _NOSE * ridge * gaussian(vertices, tip[None], 0.04)[:, 0] * template.regions["face"]
    return smooth


@lru_cache(maxsize=2)
def _thin_plate(template: Template) -> tuple[Tensor, SuperLU, np.ndarray, sparse.csr_matrix]:
    """The free vertices [N], their factored system, how each is held [N,1], and the others' pull [N,V]."""
    points, skin = template.vertices, template.faces_of("skin")
    openings = template.landmarks[numbering.EYE["left"] + numbering.EYE["right"] + numbering.MOUTH].on(points)
    rims = points[template.vertices_of("skin") & template.vertices_of("sockets", "mouth")]
    distance = torch.cdist(points, torch.cat([openings, rims])).amin(1)
    cheeks = smoothstep(0.035, 0.015, torch.cdist(points, template.landmarks.on(points)).amin(1))
    jaw = template.landmarks[numbering.OVAL[10:27]].on(points)
    cheeks *= 0.3 + 0.7 * smoothstep(0.008, 0.025, torch.cdist(points, jaw).amin(1))  # a pointed chin stays
    reach = _RELIEF * smoothstep(0.0005, 0.003, distance) * cheeks * (template.regions["ears"] < 0.02)
    free = (reach * template.regions["skin"] > _HELD).nonzero()[:, 0]
    stretch, areas = cotangent_laplacian(points, template.triangles[skin])
    bending = (stretch @ sparse.diags(1 / areas) @ stretch).tocsr()[free.numpy()]
    hold = areas[free] / reach[free].double().numpy() ** 4
    fixed = np.ones(len(points))
    fixed[free] = 0
    system = factor(bending[:, free.numpy()] + sparse.diags(hold))
    return free, system, hold[:, None], bending @ sparse.diags(fixed)
