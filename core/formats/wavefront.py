"""Reading OBJ files with their vertex order and polygons intact."""

import re
from dataclasses import dataclass

import numpy as np

from ..geometry.surface import check_face_count


@dataclass(frozen=True, eq=False)
class Polygons:
    """What an OBJ file holds. The corners of all polygons follow each other in one list."""

    vertices: np.ndarray  # [V,3] float64
    colours: np.ndarray | None  # [V,3]
    uvs: np.ndarray  # [T,2] origin top left
    sizes: np.ndarray  # [P] corners of each polygon
    corner_vertices: np.ndarray  # [C]
    corner_uvs: np.ndarray  # [C], -1 where there is none
    materials: np.ndarray  # [P] index into `material_names`
    material_names: list[str]
    libraries: list[str]

    def fans(self) -> tuple[np.ndarray, np.ndarray]:
        """Triangles as places in the list of corners [F,3], and the polygon of each [F]."""
        counts = (self.sizes - 2).clip(min=0)
        polygon = np.repeat(np.arange(len(counts)), counts)
        first, step = _starts(self.sizes)[polygon], np.arange(len(polygon)) - _starts(counts)[polygon]
        return np.stack([first, first + step + 1, first + step + 2], 1), polygon


def read_obj(data: bytes, name: str) -> Polygons:
    """Raises ValueError or IndexError where `data` is malformed."""
    check_face_count(data.count(b"\nf "), name)
    vertices: list[bytes] = []
    uvs: list[bytes] = []
    faces: list[bytes] = []
    before: list[int] = []  # per face: vertices and UVs so far, for negative indices, and its material
    materials, material, libraries = {"": 0}, 0, []
    for line in _lines(data):
        kind, _, rest = line.strip().partition(b" ")
        if kind == b"f":
            faces.append(rest)
            before += len(vertices), len(uvs), material
        elif kind == b"v":
            vertices.append(rest)
        elif kind == b"vt":
            uvs.append(rest)
        elif kind == b"usemtl":
            material = materials.setdefault(_text(rest), len(materials))
        elif kind == b"mtllib":
            libraries.append(_text(rest))

    sizes = np.array([len(face.split()) for face in faces], np.int64)
    context = np.array(before, np.int64).reshape(-1, 3)
    corners = _corners(faces, sizes)
    corners = np.where(corners < 0, corners + np.repeat(context[:, :2], sizes, 0), corners - 1)
    numbers, places = _table(vertices, 3, 6), _table(uvs, 2, 2) * [1, -1] + [0, 1]
    colours = numbers[:, 3:] if numbers.shape[1] == 6 else None
    if colours is not None and colours.max(initial=0) > 1.5:
        colours = colours / 255
    return Polygons(
        numbers[:, :3],
        colours,
        places,
        sizes,
        corners[:, 0],
        corners[:, 1],
        context[:, 2],
        [*materials],
        libraries,
    )


def read_mtl(data: bytes) -> dict[str, tuple[list[float], str | None]]:
    """The diffuse colour and the name of the texture of each material."""
    found: dict[str, tuple[list[float], str | None]] = {}
    name = ""
    for line in _lines(data):
        kind, _, rest = line.strip().partition(b" ")
        colour, texture = found.get(name, ([1.0] * 3, None))
        if kind == b"newmtl":
            name = _text(rest)
        elif kind == b"Kd" and re.fullmatch(rb"(\s*\d*\.?\d+\s*){3}", rest[:80]):
            found[name] = ([float(number) for number in rest.split()] * 3)[:3], texture
        elif kind.lower() == b"map_kd":
            found[name] = colour, re.sub(r"^(-\w+( +(on|off|[-\d.]+))+ +)+", "", _text(rest))
    return found


def _lines(data: bytes) -> list[bytes]:
    data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\t", b" ").replace(b"\xc2\xa0", b" ")
    data = re.sub(rb"\\\r?\n", b" ", data)
    return re.sub(rb"#(?<!\S#)[^\r\n]*", b"", data).splitlines()


def _text(raw: bytes) -> str:
    return raw.strip().strip(b'"').decode(errors="replace")


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _table(rows: list[bytes], least: int, most: int) -> np.ndarray:
    """The first `most` numbers of each row if all rows have so many, else the first `least`."""
    if not rows:
        return np.zeros((0, least))
    width = most if all(len(row.split()) >= most for row in rows) else least
    table = np.loadtxt(rows, usecols=range(width), ndmin=2)
    if len(table) != len(rows):
        raise ValueError("a vertex has no coordinates")
    return table


def _corners(faces: list[bytes], sizes: np.ndarray) -> np.ndarray:
    """The vertex and UV number of each corner as written, 0 where missing: [C,2]."""
    widths = np.array([face.count(b"/") for face in faces], np.int64) // sizes.clip(min=1) + 1
    text = (b" ".join(faces) + b" ").replace(b"//", b"/0/").replace(b"/ ", b"/0 ").replace(b"/", b" ")
    widths = np.repeat(widths, sizes)
    numbers = np.fromstring(text, np.int64, sep=" ") if len(widths) else widths
    if len(numbers) != widths.sum():
        raise ValueError("a face is incomplete")
    starts = _starts(widths)
    return np.stack([numbers[starts], numbers[starts + (widths > 1)] * (widths > 1)], 1)
