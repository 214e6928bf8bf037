"""The models that the pack uses, and where they live. Nothing here downloads."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .errors import SetupError
from .formats.files import read_json

PACK = Path(os.path.abspath(__file__)).parents[1]  # noqa: PTH100 (a link in custom_nodes must stay a link)
CONFIG = PACK / "models_config"
FOLDER_NAME = "avatartex"  # under ComfyUI's `models`


class MissingModelError(SetupError):
    """A model is absent or damaged."""


@dataclass(frozen=True)
class Model:
    """An entry of `models_config/manifest/*.json`. Its source is `url`, `repo` or `manual`."""

    name: str
    title: str
    path: str  # a file or a folder, inside the models folder
    licence: str
    megabytes: float
    presets: list[str] = field(default_factory=list)  # those that need it
    url: str = ""
    sha256: str = ""
    repo: str = ""  # on Hugging Face
    repo_type: str = "model"
    repo_path: str = ""  # the file or folder in `repo` that becomes `path`
    files: list[str] = field(default_factory=list)  # what `path` must hold, if it is a folder
    manual: str = ""  # how to get one that cannot be downloaded
    host_folder: str = ""  # for ComfyUI's own loaders: a folder beside ours, such as "loras"

    def location(self, folder: Path) -> Path:
        return (folder.parent / self.host_folder if self.host_folder else folder) / self.path

    def installed(self, folder: Path) -> bool:
        location = self.location(folder)
        return location.exists() and all((location / name).is_file() for name in self.files)


@cache
def manifest() -> dict[str, Model]:
    return {
        name: Model(name, **entry)
        for path in sorted((CONFIG / "manifest").glob("*.json"))
        for name, entry in read_json(path)["models"].items()
    }


def preset_models(preset: str) -> list[str]:
    return [name for name, model in manifest().items() if preset in model.presets]


def comfy_base() -> Path | None:
    """The ComfyUI folder whose `custom_nodes` holds the pack, if there is one."""
    if base := os.environ.get("COMFYUI_FOLDERS_BASE_PATH"):  # set by ComfyUI-Manager
        return Path(base)
    return PACK.parents[1] if PACK.parent.name == "custom_nodes" else None


def default_folder() -> Path:
    """The models folder for code that runs outside ComfyUI's process."""
    if folder := os.environ.get("AVATARTEX_MODELS"):
        return Path(folder).expanduser()
    if base := comfy_base():
        return base / "models" / FOLDER_NAME
    from platformdirs import user_cache_path

    return user_cache_path("avatartex", appauthor=False) / "models" / FOLDER_NAME


def require(name: str, folder: Path) -> Path:
    """Where the model is in `folder`; if it is missing, an error that says how to get it."""
    require_all([name], folder)
    return manifest()[name].location(folder)


def require_all(names: list[str], folder: Path) -> None:
    """Reports every missing model at once."""
    missing = [model for name in dict.fromkeys(names) if not (model := manifest()[name]).installed(folder)]
    if not missing:
        return
    what = ", ".join(f"{model.title} ({model.location(folder)})" for model in missing)
    steps = [model.manual for model in missing if model.manual]
    if downloadable := [model.name for model in missing if not model.manual]:
        steps.append("Run: " + command_line("models", "get", *downloadable, "--models", str(folder)))
    raise MissingModelError(f"Missing: {what}.\n" + " ".join(steps))


def command_line(*arguments: str) -> str:
    """A line for the user's shell that runs our command, whether or not the package is installed."""
    return python_line(str(PACK), *arguments)


def python_line(*arguments: str) -> str:
    """A line for the user's shell that runs this very Python."""
    words = [sys.executable, *arguments]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
