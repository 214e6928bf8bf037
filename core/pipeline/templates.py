"""Finding a template by name or file, and preparing one from a mesh."""

from functools import lru_cache
from pathlib import Path

import torch

from ..errors import AvatarTexError
from ..face.find import load_face_models
from ..formats.polygons import load_polygons
from ..formats.template import builtin_template, load_template
from ..geometry.prepare import prepare_template
from ..geometry.template import Template
from ..progress import Progress, silent

FOLDER = "templates"  # under the models folder
BUILTIN = "builtin"
SUFFIXES = (".npz", ".obj", ".glb", ".gltf")


def find_template(name: str | None, models: Path) -> Path | None:
    """The file that `name` is, or that has that name in the templates folder. None is the built-in one."""
    if name is None or name == BUILTIN:
        return None
    if Path(name).is_file():
        return Path(name)
    files = [path for path in (models / FOLDER).glob("*") if path.suffix.lower() in SUFFIXES]
    files.sort(key=lambda path: SUFFIXES.index(path.suffix.lower()))
    for path in files:
        if name.casefold() in (path.name.casefold(), path.stem.casefold()):
            return path
    known = ", ".join([BUILTIN, *sorted({path.stem for path in files})])
    raise AvatarTexError(
        f"There is no template {name}. Give a file, or put one in {models / FOLDER}. Known: {known}."
    )


def choose_template(name: str | None, models: Path) -> Template:
    """The template on the CPU. A plain mesh is prepared first, which takes some seconds."""
    path = find_template(name, models)
    return builtin_template() if path is None else _read(path.resolve(), path.stat().st_mtime_ns, models)


@lru_cache(maxsize=2)
def _read(path: Path, changed: int, models: Path) -> Template:
    return open_template(path, models)


def open_template(path: Path, models: Path, add_parts: bool = True, progress: Progress = silent) -> Template:
    """A prepared file as it is, or a mesh prepared with the face models in `models`."""
    if path.suffix.lower() == SUFFIXES[0]:
        return load_template(path)
    mesh = load_polygons(path)
    with torch.inference_mode(False):  # an optimiser may use it later
        return prepare_template(mesh, builtin_template(), load_face_models(models), add_parts, progress)
