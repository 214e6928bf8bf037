"""The trained networks that options name, each loaded once for a whole batch."""

import logging
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import AvatarTexError
from ..face.models import FaceModels, load_face_models
from ..formats.stylegan import is_snapshot, load_stylegan
from ..formats.template import builtin_template
from ..formats.vgg import load_vgg
from ..geometry.template import Template
from ..models import MissingModelError, manifest, require
from ..networks.perceptual import Vgg
from ..networks.stylegan.generator import Generator
from ..texhub.checks import judge

if TYPE_CHECKING:
    from ..networks.inpainter import Inpainter


def model_path(name: str, folder: Path) -> Path:
    """The file for a name in the manifest, a path, or a file's name in the models `folder`."""
    if name in manifest():
        return require(name, folder)
    for path in (Path(name), folder / name):
        if path.is_file():
            return path
    raise MissingModelError(f"There is no model file {name}, here or in {folder}. Check the path.")


def load_stylegan_for(path: Path, models: FaceModels, template: Template | None = None) -> Generator:
    """A snapshot names no layout, and is taken to paint that of `template`, by default the authors' own.

    If its average texture says otherwise, that is only a warning: an unusual style can look misplaced.
    """
    template = template or builtin_template()
    generator = load_stylegan(path, template.layout)
    if is_snapshot(path) and (fault := judge(generator.average_texture, template, models).rejected):
        logging.getLogger(__name__).warning(
            "%s may not paint the UV layout %r. Its average texture is %s.", path.name, template.layout, fault
        )
    return generator


def stylegan(name: str, folder: Path) -> Generator:
    return _load(_stylegan, model_path(name, folder), folder)


def vgg(name: str, folder: Path) -> Vgg:
    return _load(load_vgg, model_path(name, folder))


def inpainter(name: str, folder: Path) -> "Inpainter":
    from ..formats.inpainter import load_inpainter

    return _load(load_inpainter, model_path(name, folder))


def _stylegan(path: Path, folder: Path) -> Generator:
    return load_stylegan_for(path, load_face_models(folder))


def _load(loader: Callable[..., Any], path: Path, *arguments: Path) -> Any:
    try:
        return _cached(loader, path.absolute(), path.stat().st_mtime_ns, *arguments)
    except AvatarTexError as error:  # no other portrait would fare better
        raise MissingModelError(str(error)) from error


@lru_cache(maxsize=3)
def _cached(loader: Callable[..., Any], path: Path, changed: int, *arguments: Path) -> Any:
    return loader(path, *arguments)
