"""The trained networks that options name, each loaded once for a whole batch."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import AvatarTexError
from ..formats.stylegan import load_stylegan
from ..models import MissingModelError, manifest, require
from ..networks.perceptual import Vgg, load_vgg
from ..networks.stylegan.generator import Generator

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


def stylegan(name: str, folder: Path) -> Generator:
    return _load(load_stylegan, model_path(name, folder))


def vgg(name: str, folder: Path) -> Vgg:
    return _load(load_vgg, model_path(name, folder))


def inpainter(name: str, folder: Path) -> "Inpainter":
    from ..networks.inpainter import load_inpainter

    return _load(load_inpainter, model_path(name, folder))


def _load(loader: Callable[[Path], Any], path: Path) -> Any:
    try:
        return _cached(loader, path.absolute(), path.stat().st_mtime_ns)
    except AvatarTexError as error:  # no other portrait would fare better
        raise MissingModelError(str(error)) from error


@lru_cache(maxsize=3)
def _cached(loader: Callable[[Path], Any], path: Path, changed: int) -> Any:
    return loader(path)
