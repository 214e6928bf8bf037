"""The finished head, as the writers and the renderer both read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from ..formats.pictures import encode_png
from ..render.camera import Camera
from .poses import expressions_called


@dataclass(frozen=True, eq=False)
class Map:
    """A material's picture, in the 8 bits that are saved."""

    name: str
    pixels: Tensor  # [H,W,3] uint8

    @classmethod
    def of(cls, name: str, image: Tensor) -> "Map":
        """From `image` [H,W,3] in 0..1."""
        return cls(name, (image * 255).round_().clamp_(0, 255).to(torch.uint8).contiguous())

    @cached_property
    def png(self) -> bytes:
        return encode_png(Image.fromarray(self.pixels.cpu().numpy()))


@dataclass(frozen=True, eq=False)
class Material:
    name: str
    colour: Map  # sRGB
    roughness: Map | float
    normal: Map | None = None  # tangent space, green up
    unlit: bool = False


@dataclass(frozen=True, eq=False)
class Surface:
    """The polygons of one material. Its N points are the mesh's vertices, split at UV seams."""

    vertex: Tensor  # [N] the vertex that each point lies on
    uvs: Tensor  # [N,2]
    polygons: Tensor  # [P,4] of points; a triangle ends in -1

    @cached_property
    def triangles(self) -> Tensor:
        """[F,3] of points"""
        return self.polygons[:, [0, 1, 2, 0, 2, 3]].view(-1, 2, 3)[self.polygons[:, 2:] >= 0]


@dataclass(frozen=True, eq=False)
class Morph:
    """What one expression adds, at weight 1, to the M vertices that it changes."""

    vertex: Tensor  # [M]
    offsets: Tensor  # [M,3]
    normals: Tensor  # [M,3]


@dataclass(frozen=True, eq=False)
class Bone:
    name: str
    parent: str | None
    position: Tensor  # [3] in the world; at rest its axes are the world's
    weights: Tensor  # [V]


@dataclass(frozen=True, eq=False)
class Asset:
    """`surfaces` and `materials` have the same keys, of which "skin" is the first."""

    vertices: Tensor  # [V,3] welded, in metres
    normals: Tensor  # [V,3]
    surfaces: dict[str, Surface]
    materials: dict[str, Material]
    tangents: Tensor  # [N,4] at the skin's points; the last is the handedness, as in glTF
    morphs: dict[str, Morph]
    bones: tuple[Bone, ...]  # parents first
    camera: Camera | None  # the first portrait's
    extras: Surface | None = None  # loose pieces of a user's template, which only the OBJ keeps

    def morphed(self, weights: Mapping[str, float]) -> tuple[Tensor, Tensor]:
        """Vertices and normals [V,3] with the named expressions mixed in."""
        vertices, normals = self.vertices.clone(), self.normals.clone()
        for name, weight in weights.items():
            for morph in (self.morphs[known] for known in expressions_called(name, self.morphs)):
                vertices.index_add_(0, morph.vertex, morph.offsets, alpha=weight)
                normals.index_add_(0, morph.vertex, morph.normals, alpha=weight)
        return vertices, normalize(normals, dim=1)
