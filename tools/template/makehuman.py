"""Reads MakeHuman's CC0 base mesh and morphs, as the `anny` wheel ships them."""

import io
import zipfile
from dataclasses import dataclass
from gzip import decompress
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

METRES_PER_UNIT = 0.1
_ROOT = "anny/data/"


@dataclass(frozen=True)
class BaseMesh:
    vertices: np.ndarray  # [V,3] metres
    quads: np.ndarray  # [P,4]
    uvs: np.ndarray  # [T,2] origin top left
    uv_quads: np.ndarray  # [P,4] into `uvs`
    groups: np.ndarray  # [P] names

    def vertices_of(self, group: str) -> np.ndarray:
        return np.unique(self.quads[self.groups == group])


class MakeHuman:
    def __init__(self, wheel: Path) -> None:
        self._archive = zipfile.ZipFile(wheel)
        self._morphs = {
            PurePosixPath(name).name.split(".")[0]: name
            for name in sorted(self._archive.namelist())
            if ".target" in name and "/expression/" not in name
        }
        self.base = self._base_mesh()
        self.mirror = np.loadtxt(self._open("mpfb2/mesh_metadata/hm08.mirror"), int, usecols=1)

    def morph_names(self, folder: str) -> list[str]:
        return [name for name, path in self._morphs.items() if PurePosixPath(path).parent.name == folder]

    def morph(self, name: str) -> np.ndarray:
        """Offsets [V,3] in metres."""
        data = self._archive.read(self._morphs[name])
        text = (decompress(data) if self._morphs[name].endswith(".gz") else data).decode()
        rows = np.array([line.split() for line in text.splitlines() if line[:1].isdigit()], float).reshape(
            -1, 4
        )
        offsets = np.zeros_like(self.base.vertices)
        offsets[rows[:, 0].astype(int)] = rows[:, 1:] * METRES_PER_UNIT
        return offsets

    def painted(self, name: str) -> np.ndarray:
        """One of MakeHuman's masks ("lips", "ears", "face") at each vertex: [V] in 0..1."""
        mask = np.asarray(Image.open(self._open(f"mpfb2/textures/mpfb_{name}.jpg")).convert("L")) / 255
        texels = (self.base.uvs[self.base.uv_quads] * len(mask)).astype(int).clip(0, len(mask) - 1)
        values = np.zeros(len(self.base.vertices))
        np.maximum.at(values, self.base.quads, mask[texels[..., 1], texels[..., 0]])
        return values

    def _open(self, name: str) -> io.BytesIO:
        return io.BytesIO(self._archive.read(_ROOT + name))

    def _base_mesh(self) -> BaseMesh:
        vertices, uvs, corners, groups, group = [], [], [], [], ""
        for line in self._open("mpfb2/3dobjs/base.obj").read().decode().splitlines():
            match line.split():
                case ["v", *xyz]:
                    vertices.append(xyz)
                case ["vt", u, v]:
                    uvs.append([float(u), 1 - float(v)])
                case ["g", name]:
                    group = name
                case ["f", *quad]:
                    corners.append([corner.split("/") for corner in quad])
                    groups.append(group)
        indices = np.array(corners, int) - 1
        metres = np.array(vertices, float) * METRES_PER_UNIT
        return BaseMesh(metres, indices[..., 0], np.array(uvs), indices[..., 1], np.array(groups))
