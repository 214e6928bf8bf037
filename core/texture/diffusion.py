"""Carries what is known on some of a mesh smoothly over the rest, across UV seams."""

from functools import lru_cache

import torch
from scipy import sparse
from torch import Tensor

from ..geometry.mesh import face_normals, laplacian
from ..geometry.solve import factor
from ..geometry.template import Template

_HOLD = 0.002  # metres over which fully known values are averaged


def diffuse(template: Template, values: Tensor, known: Tensor, rest: Tensor, reach: float | Tensor) -> Tensor:
    """Keeps `values` [V,C] as far as they are `known` [V], and fades to `rest` [C] or [V,C].

    The fade takes about `reach` metres, which may be given for each vertex.
    """
    stiffness, area = _operators(template)
    hold = (known.cpu() * area / _HOLD**2)[:, None]
    fade = (area / torch.as_tensor(reach).cpu() ** 2)[:, None]
    system = stiffness + sparse.diags((hold + fade)[:, 0].numpy())
    wanted = hold * values.cpu() + fade * rest.cpu()
    return torch.from_numpy(factor(system).solve(wanted.double().numpy())).float().to(values.device)


@lru_cache(maxsize=2)
def _operators(template: Template) -> tuple[sparse.csr_matrix, Tensor]:
    """The skin's Laplacian, and the area [V] round each vertex."""
    triangles, vertices = template.triangles[template.faces_of("skin")].cpu(), template.vertices.cpu()
    thirds = (face_normals(vertices, triangles).norm(dim=1) / 6).repeat_interleave(3)
    area = torch.full((len(vertices),), 1e-9).index_add(0, triangles.flatten(), thirds)
    return laplacian(triangles, len(vertices)) * 0.58, area  # 0.58: the weight of an equilateral edge
