"""Reading a head mesh that is to become a template."""

from pathlib import Path

import numpy as np
import torch

from ..errors import AvatarTexError
from ..geometry.polygon_mesh import PolygonMesh
from ..geometry.surface import Surface, checked, weld
from .meshes import mesh_bytes, reading, scene_meshes
from .wavefront import read_obj

POLYGON_SUFFIXES = (".obj", ".glb", ".gltf")
MAX_TEMPLATE_VERTICES = 300_000


def load_polygons(path: Path) -> PolygonMesh:
    """Keeps the vertex order, triangles and quads. A larger polygon becomes a fan of triangles."""
    if path.suffix.lower() not in POLYGON_SUFFIXES:
        raise AvatarTexError(
            f"{path.name} cannot be a template. Give a prepared .npz, or an OBJ or GLB with UVs."
        )
    with reading(path.name):
        arrays = _from_obj(path) if path.suffix.lower() == ".obj" else _from_gltf(path)
    vertices, polygons, uvs = (
        torch.tensor(arrays[0]).float(),
        torch.tensor(arrays[1]).long(),
        torch.tensor(arrays[2]).float(),
    )
    checked(Surface(vertices, polygons.where(polygons != -1, polygons[:, :1])[:, 1:]), path.name)
    if not (vertices.isfinite().all() and uvs.isfinite().all()) or polygons.max() >= len(vertices):
        raise AvatarTexError(f"{path.name} has vertices or UVs that are not numbers. Export it again.")
    if len(vertices) > MAX_TEMPLATE_VERTICES:
        raise AvatarTexError(
            f"{path.name} has {len(vertices):,} vertices, and a template may have {MAX_TEMPLATE_VERTICES:,}. "
            "Export a lower level of subdivision."
        )
    used = polygons >= 0
    one_uv = torch.zeros(len(vertices), 2).index_put((polygons[used],), uvs[used])
    if (one_uv[polygons[used]] == uvs[used]).all():  # so the file splits its vertices at UV seams
        first, group = weld(vertices)
        vertices, polygons = vertices[first], group[polygons].where(used, -1)
    return PolygonMesh(path.stem, vertices, polygons, uvs)


def _no_uvs(path: Path) -> AvatarTexError:
    return AvatarTexError(f"{path.name} has faces without UVs. Unwrap it, and export it with its UVs.")


def _from_obj(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    obj = read_obj(mesh_bytes(path), path.name)
    if not len(obj.sizes) or (obj.corner_uvs < 0).any():
        raise _no_uvs(path)
    corners, polygon = obj.fans()
    quad = obj.sizes[polygon] == 4
    corners = np.c_[corners, np.where(quad, corners[:, 0] + 3, -1)][
        ~quad | (corners[:, 1] == corners[:, 0] + 1)
    ]
    used = corners >= 0
    return (
        obj.vertices,
        np.where(used, obj.corner_vertices[corners], -1),
        obj.uvs[obj.corner_uvs[corners]] * used[..., None],
    )


def _from_gltf(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    vertices: list[np.ndarray] = []
    triangles, uvs = [], []
    for mesh in scene_meshes(mesh_bytes(path), path.name, path.parent):
        if getattr(mesh.visual, "uv", None) is None:
            raise _no_uvs(path)
        triangles.append(mesh.faces + sum(map(len, vertices)))
        vertices.append(mesh.vertices)
        uvs.append(mesh.visual.uv[mesh.faces] * [1, -1] + [0, 1])
    polygons = np.pad(np.concatenate(triangles), [(0, 0), (0, 1)], constant_values=-1)
    return np.concatenate(vertices), polygons, np.pad(np.concatenate(uvs), [(0, 0), (0, 1), (0, 0)])
