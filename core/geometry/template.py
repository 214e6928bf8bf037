"""The template: a head's topology, UVs and everything that is known about its surface."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

# Only "skin" takes the head's texture. Each eye is a closed ball of its own; "sockets" and "mouth"
# are the pockets behind the lids and lips, welded to the skin. "extras" are a user's other loose
# pieces, such as lash cards: they follow the skin, and are never drawn. Any part but "skin" may be empty.
PARTS = (
    "skin",
    "sockets",
    "mouth",
    "eye_left",
    "eye_right",
    "teeth_upper",
    "teeth_lower",
    "tongue",
    "extras",
)


@dataclass(frozen=True, eq=False)
class Anchors:
    """Points that ride on a mesh."""

    corners: Tensor  # [N,3] vertex indices
    weights: Tensor  # [N,3] barycentric

    @classmethod
    def at(cls, vertices: Tensor) -> "Anchors":
        """On the `vertices` [N] themselves."""
        corners = vertices[:, None].expand(-1, 3)
        return cls(corners, torch.full(corners.shape, 1 / 3, device=corners.device))

    def on(self, values: Tensor) -> Tensor:
        """Per-vertex `values` [...,V,C] at the anchors: [...,N,C]."""
        return (values[..., self.corners, :] * self.weights[..., None]).sum(-2)

    def __getitem__(self, index: Tensor | list[int] | slice) -> "Anchors":
        return Anchors(self.corners[index], self.weights[index])


@dataclass(frozen=True, eq=False)
class Template:
    """Metres, +Y up, facing +Z. Left and right are the subject's own: left is +X."""

    name: str
    layout: str  # templates with one layout can share textures
    vertices: Tensor  # [V,3] welded
    polygons: Tensor  # [P,4] anticlockwise; a triangle ends in -1
    uvs: Tensor  # [P,4,2] per corner, origin top left
    parts: Tensor  # [P] index into PARTS
    landmarks: Anchors  # in the order that `face.numbering` names
    regions: dict[str, Tensor]  # [V] in 0..1 each
    mirror: Tensor  # [V] the vertex on the other side
    joints: dict[str, Tensor]  # [V] each: weights that average the vertices to the joint's place
    identity: Tensor  # [K,V,3] offsets of one standard deviation; K may be 0
    expressions: Tensor  # [E,V,3] offsets at weight 1; E may be 0
    expression_names: tuple[str, ...]

    def split(self, corners: Tensor) -> Tensor:
        """Values at polygon `corners` [P,4,...] as triangle corners [F,3,...], each quad's in place."""
        halves = torch.stack([corners[:, [0, 1, 2]], corners[:, [0, 2, 3]]], 1)
        return halves[self.polygons[:, 2:] >= 0]

    @cached_property
    def triangles(self) -> Tensor:
        """[F,3]"""
        return self.split(self.polygons)

    @cached_property
    def triangle_uvs(self) -> Tensor:
        """[F,3,2]"""
        return self.split(self.uvs)

    @cached_property
    def triangle_parts(self) -> Tensor:
        """[F] index into PARTS"""
        return self.split(self.parts[:, None].expand(-1, 4))[:, 0]

    def faces_of(self, *parts: str) -> Tensor:
        """Which triangles belong to any of `parts`: [F] bool."""
        wanted = torch.tensor([part in parts for part in PARTS], device=self.parts.device)
        return wanted[self.triangle_parts]

    def vertices_of(self, *parts: str) -> Tensor:
        """Which vertices belong to any of `parts`: [V] bool."""
        used = torch.zeros_like(self.mirror, dtype=torch.bool)
        used[self.triangles[self.faces_of(*parts)]] = True
        return used
