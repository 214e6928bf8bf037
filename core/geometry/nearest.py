"""The nearest place on a mesh that also faces the same way, which tells one lip from the other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from .mesh import face_normals, vertex_normals
from .template import Anchors

_CHOICES = 8
_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Finder:
    """Over a mesh on the CPU."""

    vertices: Tensor  # [V,3]
    triangles: Tensor  # [F,3]
    turn: float = 0.002  # the distance that counts as much as facing 60 degrees away

    @cached_property
    def normals(self) -> Tensor:
        return vertex_normals(self.vertices, self.triangles)

    @cached_property
    def _tree(self) -> KDTree:
        normals = functional.normalize(face_normals(self.vertices, self.triangles), eps=1e-20)
        return KDTree(torch.cat([self.vertices[self.triangles].mean(1), normals * self.turn], 1).numpy())

    def anchors(self, points: Tensor, normals: Tensor) -> Anchors:
        faces, weights = self.find(points, normals)
        return Anchors(self.triangles[faces], weights)

    def find(self, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        """The triangle [N] and barycentric weights [N,3] for `points` with unit `normals` [N,3]."""
        found = [
            self._find(*some) for some in zip(points.split(_AT_ONCE), normals.split(_AT_ONCE), strict=True)
        ]
        return torch.cat([faces for faces, _ in found]), torch.cat([weights for _, weights in found])

    def _find(self, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        keys = torch.cat([points, normals * self.turn], 1).numpy()
        choices = np.arange(min(_CHOICES, len(self.triangles))) + 1
        faces = torch.from_numpy(self._tree.query(keys, choices, 0.1)[1])
        corners = self.triangles[faces]
        weights = _closest(self.vertices[corners] - points[:, None, None])
        places, facing = (
            (values[corners] * weights[..., None]).sum(2) for values in (self.vertices, self.normals)
        )
        cost = (places - points[:, None]).square().sum(-1) + (
            0.3 * self.turn * (facing - normals[:, None])
        ).square().sum(-1)
        best = torch.arange(len(points)), cost.argmin(1)
        return faces[best], weights[best]


def _closest(corners: Tensor) -> Tensor:
    """Barycentric weights [...,3] of the point of each triangle [...,3,3] that is nearest to the origin."""
    sides = corners.roll(-1, -2) - corners
    normal = torch.linalg.cross(sides[..., 0, :], sides[..., 1, :])
    areas = (torch.linalg.cross(corners.roll(-1, -2), corners.roll(-2, -2)) * normal[..., None, :]).sum(-1)
    along = (-(corners * sides).sum(-1) / sides.square().sum(-1).clamp(min=1e-30)).clamp(0, 1)
    side = (corners + sides * along[..., None]).norm(dim=-1).argmin(-1, keepdim=True)
    share = along.gather(-1, side)
    on_edge = torch.zeros_like(areas).scatter(-1, side, 1 - share).scatter(-1, (side + 1) % 3, share)
    return torch.where((areas > 0).all(-1, keepdim=True), areas / areas.sum(-1, keepdim=True), on_edge)
