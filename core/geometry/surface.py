"""A mesh from elsewhere: a scan, a sculpt or what an image-to-3D model made."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..errors import AvatarTexError
from ..limits import MAX_MESH_FACES


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles in any unit and pose, with no promise about their topology."""

    vertices: Tensor  # [V,3]
    triangles: Tensor  # [F,3]
    colours: Tensor | None = None  # [V,3] sRGB; multiplies the texture
    uvs: Tensor | None = None  # [V,2] origin top left
    texture: Tensor | None = None  # [H,W,3] sRGB; there is one exactly when there are UVs

    @property
    def coloured(self) -> bool:
        return self.colours is not None or self.texture is not None

    def keeping(self, faces: Tensor) -> "Surface":
        """Only the triangles where `faces` [F] is true, and their vertices."""
        used, triangles = compact(self.triangles[faces], len(self.vertices))
        colours, uvs = (None if values is None else values[used] for values in (self.colours, self.uvs))
        return replace(self, vertices=self.vertices[used], triangles=triangles, colours=colours, uvs=uvs)


def check_face_count(count: int, name: str) -> None:
    if count > MAX_MESH_FACES:
        raise AvatarTexError(
            f"{name} has {count:,} faces, and the limit is {MAX_MESH_FACES:,}. Decimate it first."
        )


def checked(surface: Surface, name: str = "The mesh") -> Surface:
    """`surface` without unused vertices and collapsed triangles. Refuses one that is no surface."""
    vertices, triangles = surface.vertices, surface.triangles
    check_face_count(len(triangles), name)
    if not len(triangles):
        raise AvatarTexError(f"{name} has no faces. A point cloud has to be meshed first.")
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise AvatarTexError(f"{name} has faces that refer to missing vertices. Export it again.")
    if not vertices.isfinite().all(1)[triangles].all():
        raise AvatarTexError(f"{name} has vertices that are not numbers (NaN or infinite). Export it again.")
    surface = surface.keeping((triangles != triangles.roll(1, 1)).all(1))
    if not len(surface.triangles) or (surface.vertices == surface.vertices[0]).all():
        raise AvatarTexError(f"{name} has no surface: all of its faces are collapsed. Export it again.")
    return surface


def compact(triangles: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Which of `count` vertices are used [V] bool, and the triangles numbered among those."""
    used = torch.zeros(count, dtype=torch.bool, device=triangles.device)
    used[triangles] = True
    return used, (used.cumsum(0) - 1)[triangles]


def cells(vertices: Tensor, size: float) -> tuple[Tensor, Tensor]:
    """Groups `vertices` [V,3] by cubes of `size`, of which at most a million fit along the mesh.

    Gives the first vertex of each group [G], in the vertices' order, and the group of each vertex [V].
    """
    index = ((vertices - vertices.amin(0)) / size + 0.37).long().cpu().numpy()  # off the usual grids
    keys = (index[:, 0] << 42) + (index[:, 1] << 21) + index[:, 2]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    rank = first.argsort().argsort()
    return torch.from_numpy(np.sort(first)).to(vertices.device), torch.from_numpy(rank[group]).to(
        vertices.device
    )


def weld(vertices: Tensor) -> tuple[Tensor, Tensor]:
    """`cells` so small that only vertices which a file has split at a seam share one."""
    return cells(vertices, float((vertices.amax(0) - vertices.amin(0)).max()) * 2e-6)


def simplified(surface: Surface, size: float) -> Surface:
    """`surface` with vertices closer than about `size` merged. Seams in its UVs stay where they are."""
    first, group = cells(surface.vertices, size)
    merged = group[surface.triangles]
    kept = (merged != merged.roll(1, 1)).all(1)
    return replace(surface, vertices=surface.vertices[first][group]).keeping(kept)


def pieces(triangles: Tensor, count: int) -> Tensor:
    """A number [V] for each of `count` vertices, shared by those that `triangles` connect."""
    corners = triangles.cpu().numpy().astype(np.int32)
    links = (corners[:, [0, 0]].ravel(), corners[:, 1:].ravel())
    graph = sparse.coo_matrix((np.ones(len(links[0]), bool), links), (count, count))
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    return torch.from_numpy(labels).to(triangles)
