"""Template files: a compressed NumPy archive that holds no pickle."""

import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..face.numbering import COUNT
from ..geometry.template import PARTS, Anchors, Template
from .files import atomic_file

VERSION = 1
BUILTIN = Path(__file__).parents[2] / "models_config" / "builtin_template.npz"
REQUIRED_REGIONS = ("skin", "scalp", "ears", "lips", "neck", "face")
_BASIS_STEP = 1e-5  # metres; whole numbers of it compress several times better than floats
_MAX_BYTES = 2 << 30


@cache
def builtin_template() -> Template:
    return load_template(BUILTIN)


def save_template(template: Template, path: Path) -> None:
    header = {
        "version": VERSION,
        "name": template.name,
        "layout": template.layout,
        "expressions": template.expression_names,
        "regions": list(template.regions),
        "joints": list(template.joints),
    }
    tensors = {
        "vertices": template.vertices,
        "polygons": template.polygons.int(),
        "uvs": template.uvs,
        "parts": template.parts.int(),
        "landmark_corners": template.landmarks.corners.int(),
        "landmark_weights": template.landmarks.weights,
        "mirror": template.mirror.int(),
        "regions": _stacked(template.regions, template).half(),
        "joints": _stacked(template.joints, template),
        # Axis by axis, neighbouring numbers are alike.
        "identity": (template.identity.mT / _BASIS_STEP).round().short().contiguous(),
        "expressions": (template.expressions.mT / _BASIS_STEP).round().short().contiguous(),
    }
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    with atomic_file(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=json.dumps(header), **arrays)


def load_template(path: Path) -> Template:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise ValueError("it unpacks to more than 2 GB")
        # Cached and shared, so it must stay usable by optimisers outside inference mode.
        with np.load(path) as arrays, torch.inference_mode(False):
            template = _read(arrays)
        _check(template)
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen kinds between them
        raise AvatarTexError(
            f"{path.name} is not a usable template: {error}. Make one with `avatartex template`."
        ) from error
    return template


def _stacked(named: dict[str, Tensor], template: Template) -> Tensor:
    return (
        torch.stack(list(named.values())) if named else template.vertices.new_zeros(0, len(template.vertices))
    )


def _read(arrays: np.lib.npyio.NpzFile) -> Template:
    header = json.loads(str(arrays["header"]))
    if header["version"] != VERSION:
        raise ValueError(f"its format is version {header['version']}, and this AvatarTex reads {VERSION}")

    def read(name: str, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(arrays[name]).to(dtype)

    return Template(
        name=str(header["name"]),
        layout=str(header["layout"]),
        vertices=read("vertices"),
        polygons=read("polygons", torch.long),
        uvs=read("uvs"),
        parts=read("parts", torch.long),
        landmarks=Anchors(read("landmark_corners", torch.long), read("landmark_weights")),
        regions=dict(zip(header["regions"], read("regions"), strict=True)),
        mirror=read("mirror", torch.long),
        joints=dict(zip(header["joints"], read("joints"), strict=True)),
        identity=read("identity").mT.contiguous().mul_(_BASIS_STEP),
        expressions=read("expressions").mT.contiguous().mul_(_BASIS_STEP),
        expression_names=tuple(map(str, header["expressions"])),
    )


def _check(template: Template) -> None:
    count, polygons = len(template.vertices), len(template.polygons)
    if missing := set(REQUIRED_REGIONS) - set(template.regions):
        raise ValueError(f"it lacks the regions {sorted(missing)}")
    if missing := {"neck", "head"} - set(template.joints):
        raise ValueError(f"it lacks the joints {sorted(missing)}")
    shapes = {
        "vertices": (template.vertices, (count, 3)),
        "polygons": (template.polygons, (polygons, 4)),
        "UVs": (template.uvs, (polygons, 4, 2)),
        "parts": (template.parts, (polygons,)),
        "landmarks": (template.landmarks.corners, (COUNT, 3)),
        "landmark weights": (template.landmarks.weights, (COUNT, 3)),
        "mirror": (template.mirror, (count,)),
        "identity shapes": (template.identity, (len(template.identity), count, 3)),
        "expressions": (template.expressions, (len(template.expression_names), count, 3)),
        **{
            name: (values, (count,)) for name, values in [*template.regions.items(), *template.joints.items()]
        },
    }
    for name, (values, shape) in shapes.items():
        if values.shape != shape or not values.sum().isfinite():
            raise ValueError(f"its {name} should be {shape} finite numbers")
    vertex_indices = (template.triangles, template.landmarks.corners, template.mirror)
    for indices, end in [*((each, count) for each in vertex_indices), (template.parts, len(PARTS))]:
        if indices.min() < 0 or indices.max() >= end:
            raise ValueError("an index in it is out of range")
    size = template.landmarks.on(template.vertices)[:, 1].std()
    if not template.faces_of("skin").any() or not 0.01 < size < 0.1:
        raise ValueError("it is not the skin of a life-size head, in metres")
