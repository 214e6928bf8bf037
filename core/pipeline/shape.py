"""From faces to a fitted head."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ..devices import moved
from ..face.face import Face
from ..face.find import load_face_models
from ..formats.meshes import load_mesh
from ..formats.pins import load_pins
from ..geometry.mesh_fit import fit_mesh
from ..geometry.portrait_fit import fit_portrait
from ..geometry.surface import Surface
from ..head import Head
from ..models import require
from ..networks.unique3d.settings import Settings, find_folders
from ..progress import Progress
from .options import Options
from .stages import Stages
from .templates import choose_template

if TYPE_CHECKING:
    from ..networks.unique3d.load import Unique3D


def plan(options: Options) -> dict[str, float]:
    """The stages that `fit` will run, in rough seconds. Raises if a file that they need is unusable."""
    choose_template(options.template, options.models)
    if options.unique3d:
        find_folders(require("unique3d", options.models))
        import_module("diffusers")
        return {"Unique3D Mesh": 40.0, "NICP Fit": 3.0}
    if options.mesh:
        _mesh(options.mesh)
        return {"NICP Fit": 4.0}
    return {"Fit Portrait": 1.0}


def fit(faces: Sequence[Face], options: Options, stages: Stages) -> Head:
    template = moved(choose_template(options.template, options.models), stages.device)
    if options.unique3d:
        surface = stages.run("Unique3D Mesh", _generate, faces[0], options, stages.device)
    elif options.mesh:
        surface = _mesh(options.mesh)
    else:
        return stages.run("Fit Portrait", fit_portrait, faces, template)
    models = load_face_models(options.models, stages.device)
    source = "portrait" if options.unique3d else "auto"
    pins = load_pins(options.pins) if options.pins else ()
    inputs = surface, template, models, faces, source, options.mesh_colours
    return stages.run("NICP Fit", fit_mesh, *inputs, pins=pins)[0]


def _mesh(path: Path) -> Surface:
    return _read_mesh(path, path.is_file() and path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _read_mesh(path: Path, changed: int) -> Surface:
    return load_mesh(path)


def _generate(face: Face, options: Options, device: torch.device, progress: Progress) -> Surface:
    from ..networks.unique3d.generate import generate, moving_to

    model = _unique3d(require("unique3d", options.models), device)
    return generate(face, model, moving_to(device), Settings(options.seed), progress=progress).surface


@lru_cache(maxsize=1)
def _unique3d(folder: Path, device: torch.device) -> "Unique3D":
    from ..networks.unique3d.load import load_unique3d

    return load_unique3d(folder, torch.float32 if device.type == "cpu" else torch.bfloat16)
