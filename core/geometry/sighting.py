"""A head's current shape through a camera."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..face import numbering
from ..render.camera import Camera
from .mesh import vertex_normals
from .template import Template

_RAYS = 120


@dataclass(frozen=True, eq=False)
class Sighting:
    template: Template
    vertices: Tensor  # [V,3]
    normals: Tensor  # [V,3]
    camera: Camera

    @cached_property
    def landmarks(self) -> Tensor:
        """[468,3]"""
        return self.template.landmarks[: numbering.ON_SKIN].on(self.vertices)

    @cached_property
    def pixels_per_metre(self) -> float:
        return self.camera.focal / float(self.camera.project(self.landmarks.mean(0))[2])

    def measure(self, points: Tensor) -> Tensor:
        """`points` [N,3] in metres across the picture and behind the middle of the face."""
        distance, middle = ((each - self.camera.position).norm(dim=1) for each in (points, self.landmarks))
        across = self.camera.project(points)[:, :2] / self.pixels_per_metre
        return torch.cat([across, distance[:, None] - middle.mean()], 1)

    def rim(self, where: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outermost of the vertices in `where` [V], all round: indices, pixels and outward normals."""
        index = where.nonzero()[:, 0]
        xy = self.camera.project(self.vertices[index])[:, :2]
        offset = xy - (xy.amin(0) + xy.amax(0)) / 2
        ray = (torch.atan2(offset[:, 1], offset[:, 0]) * (_RAYS / math.tau)).floor().long() % _RAYS
        reach = offset.norm(dim=1)
        outermost = reach == reach.new_zeros(_RAYS).scatter_reduce(0, ray, reach, "amax")[ray]
        index, xy = index[outermost], xy[outermost]
        towards = self.camera.towards(self.vertices[index])
        grazing = (self.normals[index] * towards).sum(1).abs() < 0.35
        index, xy = index[grazing], xy[grazing]
        ahead = self.camera.project(self.vertices[index] + self.normals[index] * 1e-3)[:, :2]
        return index, xy, normalize(ahead - xy, dim=1)


def sight(template: Template, vertices: Tensor, camera: Camera) -> Sighting:
    normals = vertex_normals(vertices, template.triangles[template.faces_of("skin")])
    return Sighting(template, vertices, normals, camera)
