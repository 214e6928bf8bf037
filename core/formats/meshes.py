"""Reading OBJ, GLB, glTF, PLY and STL files as one `Surface`."""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from PIL import Image

from ..colour import to_srgb
from ..errors import AvatarTexError
from ..geometry.surface import Surface, check_face_count, checked
from .materials import Part, joined
from .wavefront import read_mtl, read_obj

MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".ply", ".stl")
_MAX_BYTES = 3e9  # the most faces that are allowed, in the wordiest format
_COMPRESSED = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def load_mesh(path: Path | str) -> Surface:
    """Every object in the file, where its scene puts it, with its colours."""
    path = Path(path)
    with reading(path.name):
        return read_mesh(mesh_bytes(path), path.name, path.parent)


def mesh_bytes(path: Path) -> bytes:
    if (size := path.stat().st_size) > _MAX_BYTES:
        raise AvatarTexError(f"{path.name} is {size / 1e9:.1f} GB, and the limit is 3. Decimate it first.")
    return path.read_bytes()


def read_mesh(data: bytes, name: str, folder: Path | None = None) -> Surface:
    """The contents of a file called `name`. Materials and textures are looked for inside `folder` only."""
    suffix = Path(name).suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise AvatarTexError(f"{name} is not a mesh that can be read. Export it as OBJ, GLB, PLY or STL.")
    with reading(name):
        if suffix == ".obj":
            parts = _obj_parts(data, name, _Neighbours(folder))
        else:
            parts = [
                _part(mesh, linear=suffix.startswith(".gl")) for mesh in scene_meshes(data, name, folder)
            ]
        return checked(joined(parts), name)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns whatever a parser raises on a damaged file into one plain message."""
    try:
        yield
    except (AvatarTexError, MemoryError):
        raise
    except OSError as error:
        raise AvatarTexError(f"{name} cannot be read: {error.strerror or error}. Check the file.") from error
    except Exception as error:
        raise AvatarTexError(f"{name} is damaged or cut short ({error}). Export it again.") from error


class _Neighbours:
    """The files that a mesh may refer to: those in or below its own folder."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder and folder.resolve()

    def get(self, name: str) -> bytes | None:
        written = PureWindowsPath(name)  # understands both kinds of slash
        # Exporters often write a path on the artist's own disk, so the bare name is tried too.
        for parts in ([written.name],) if written.anchor else (written.parts, [written.name]):
            path = self.folder and self.folder.joinpath(*parts).resolve()
            if self.folder and path and path.is_relative_to(self.folder) and path.is_file():
                return path.read_bytes()
        return None

    def __getitem__(self, name: str) -> bytes:
        if (data := self.get(name) or self.get(unquote(name))) is None:
            raise ValueError(f"it needs {name}, which is not in its folder")
        return data


def _obj_parts(data: bytes, name: str, files: _Neighbours) -> list[Part]:
    obj = read_obj(data, name)
    materials: dict[str, tuple[list[float], str | None]] = {}
    for library in obj.libraries:
        materials |= read_mtl(files.get(library) or b"")
    pictures = {file: files.get(file) for _, file in materials.values() if file}
    images = {file: Image.open(BytesIO(picture)) for file, picture in pictures.items() if picture}
    corners, polygon = obj.fans()
    if (obj.corner_vertices < 0).any() or (obj.corner_vertices >= len(obj.vertices)).any():
        raise ValueError("faces refer to missing vertices")

    parts = []
    for number in np.unique(obj.materials[polygon]):
        own = corners[obj.materials[polygon] == number]
        tint, file = materials.get(obj.material_names[number], (None, None))
        image = images.get(file or "") if (obj.corner_uvs[own] >= 0).all() else None
        keys = obj.corner_vertices[own] * (len(obj.uvs) + 1) + (obj.corner_uvs[own] if image else 0)
        keys, triangles = np.unique(keys, return_inverse=True)
        vertex, uv = np.divmod(keys, len(obj.uvs) + 1)
        colours = None if obj.colours is None else obj.colours[vertex]
        # Beside a texture or vertex colours, Kd is only the exporter's default grey.
        if colours is None and tint and not file and len(obj.material_names) > 2:
            colours = np.tile(tint, (len(vertex), 1))
        uvs = obj.uvs[uv] if image else None
        parts.append(Part(obj.vertices[vertex], triangles.reshape(-1, 3), colours, uvs, image))
    return parts


def scene_meshes(data: bytes, name: str, folder: Path | None) -> list[Any]:
    """The objects of a glTF, PLY or STL file where its scene puts them: `vertices`, `faces` and `visual`."""
    import trimesh

    kind = Path(name).suffix.lower()[1:]
    check_face_count(_declared_faces(data, kind, name), name)
    files: Any = _Neighbours(folder)
    scene = trimesh.load_scene(BytesIO(data), kind, resolver=files, process=False)
    placed = [
        (matrix, scene.geometry[key]) for matrix, key in map(scene.graph.get, scene.graph.nodes_geometry)
    ]
    placed = [
        (matrix, mesh) for matrix, mesh in placed if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)
    ]
    check_face_count(sum(len(mesh.faces) for _, mesh in placed), name)  # one mesh may be placed many times
    return [
        SimpleNamespace(
            vertices=np.asarray(mesh.vertices) @ matrix[:3, :3].T + matrix[:3, 3],
            faces=np.asarray(mesh.faces)[:, :: -1 if np.linalg.det(matrix[:3, :3]) < 0 else 1],
            visual=mesh.visual,
        )
        for matrix, mesh in placed
    ]


def _declared_faces(data: bytes, kind: str, name: str) -> int:
    """The number of faces that a file's header announces, so that a huge one is never parsed."""
    if kind == "stl":
        return data.count(b"endfacet") or max(len(data) - 84, 0) // 50
    if kind == "ply":
        found = re.search(rb"element face (\d+)", data[:65536])
        return int(found[1]) if found else 0
    gltf = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]] if kind == "glb" else data)
    if _COMPRESSED & set(gltf.get("extensionsRequired", [])):
        raise AvatarTexError(f"{name} is compressed with Draco or meshopt. Export it without compression.")
    primitives = [primitive for mesh in gltf.get("meshes", []) for primitive in mesh["primitives"]]
    return (
        sum(gltf["accessors"][p.get("indices", p["attributes"]["POSITION"])]["count"] for p in primitives)
        // 3
    )


def _part(mesh: Any, linear: bool) -> Part:
    """glTF's colours are `linear`."""
    visual, colours, image, uvs, cut_out = mesh.visual, None, None, None, False
    if visual.kind == "texture":
        material = visual.material
        if visual.uv is not None and len(visual.uv) == len(mesh.vertices):
            image = getattr(material, "baseColorTexture" if linear else "image", None)
            uvs = None if image is None else visual.uv * [1, -1] + [0, 1]
        cut_out = getattr(material, "alphaMode", None) in ("MASK", "BLEND")
        if (own := visual.vertex_attributes.get("color")) is not None:
            colours = own[:, :3] / (np.iinfo(own.dtype).max if own.dtype.kind == "u" else 1)
        if (factor := getattr(material, "baseColorFactor", None)) is not None:
            colours = factor[:3] / 255 * (np.ones_like(mesh.vertices) if colours is None else colours)
    elif visual.kind:
        colours = visual.vertex_colors[:, :3] / 255
    if linear and colours is not None:
        colours = to_srgb(torch.from_numpy(np.array(colours))).numpy()
    return Part(mesh.vertices, mesh.faces, colours, uvs, image, cut_out)
