"""Pictures of a foreign mesh."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.mesh import face_normals
from ..geometry.surface import Surface
from ..pixels import blur, sample
from .camera import Camera
from .raster import Fragments, rasterize

_BACKGROUND = (0.36, 0.42, 0.5)
_CLAY = (0.87, 0.7, 0.6)


@dataclass(frozen=True, eq=False)
class Drawing:
    """A surface through a camera. The pictures are [H,W,3], and mean nothing where it is not covered."""

    surface: Surface
    camera: Camera

    @cached_property
    def fragments(self) -> Fragments:
        corners = self.camera.project(self.surface.vertices)[self.surface.triangles]
        return rasterize(corners, self.camera.size, self.camera.perspective)

    @cached_property
    def _corners(self) -> Tensor:
        return self.surface.triangles[self.fragments.face.clamp(min=0)]

    def _blend(self, values: Tensor) -> Tensor:
        return (values[self._corners] * self.fragments.weights[..., None]).sum(-2)

    @cached_property
    def positions(self) -> Tensor:
        return self._blend(self.surface.vertices)

    @cached_property
    def normals(self) -> Tensor:
        """Those of the triangles, turned to the camera however they are wound."""
        normals = face_normals(self.surface.vertices, self._corners.view(-1, 3)).view_as(self.positions)
        facing = (normals * self.camera.towards(self.positions)).sum(-1, keepdim=True)
        return functional.normalize(normals * facing.sign(), dim=-1, eps=1e-30)

    @cached_property
    def colours(self) -> Tensor:
        surface = self.surface
        colours = torch.ones_like(self.positions) if surface.colours is None else self._blend(surface.colours)
        if surface.texture is not None and surface.uvs is not None:
            colours = colours * sample(surface.texture, self._blend(surface.uvs))
        return colours

    def picture(self, clay: bool = False) -> Tensor:
        """Lit from the front with dark hollows, so that even bare clay reads as a portrait."""
        covered = self.fragments.covered[..., None]
        light = functional.normalize(self.positions.new_tensor([0, 0.35, 1]), dim=0) @ self.camera.rotation
        shade = (blur(self.normals * covered, 0.8) @ light).clamp(min=0)[..., None]
        if self.surface.coloured and not clay:
            lit = self.colours * (0.65 + 0.35 * shade)
        else:
            depth = self.fragments.depth[..., None].where(covered, 0) * self.camera.focal  # in pixels
            radius = self.camera.size[0] / 80
            around, cover = blur(torch.cat([depth, covered], -1), radius).split(1, -1)
            hollow = ((depth - around / cover.clamp(min=1e-6)) / radius).clamp(0, 3)
            lit = shade.new_tensor(_CLAY) * (0.15 + 0.85 * shade**1.5) * (-0.9 * hollow).exp()
        return lit.where(covered, lit.new_tensor(_BACKGROUND))
