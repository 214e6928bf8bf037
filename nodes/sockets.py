"""What all nodes share: socket types, and the host's progress bar, device and folders."""

import re
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_api.latest import io
from torch import Tensor

from ..core.devices import T, moved
from ..core.errors import AvatarTexError
from ..core.formats.images import to_pil
from ..core.limits import MAX_TEXTURE_SIZE, MIN_TEXTURE_SIZE
from ..core.models import FOLDER_NAME, manifest
from ..core.pipeline.options import Options
from ..core.progress import Progress

FacesType = io.Custom("AVATARTEX_FACES")  # tuple[Face, ...]: one person, in one or more pictures
HeadType = io.Custom("AVATARTEX_HEAD")  # Head
TemplateType = io.Custom("AVATARTEX_TEMPLATE")  # Template

_BAR_STEPS = 1000
_PREVIEW_SIZE = 512


def schema(name: str, description: str, **rest: Any) -> io.Schema:
    """The schema of the node that users see as `name`."""
    node_id = "AvatarTex" + re.sub("[ -]", "", name)
    return io.Schema(node_id, name, "AvatarTex", description=description, **rest)


def seed_input(tooltip: str) -> io.Int.Input:
    """A seed that stays put, so that queueing again reruns nothing."""
    fixed = io.ControlAfterGenerate.fixed
    return io.Int.Input(
        "seed", default=Options.seed, min=0, max=2**63 - 1, control_after_generate=fixed, tooltip=tooltip
    )


def size_input(tooltip: str = "The texture's width and height in pixels.") -> io.Int.Input:
    return io.Int.Input(
        "size", default=Options.size, min=MIN_TEXTURE_SIZE, max=MAX_TEXTURE_SIZE, step=64, tooltip=tooltip
    )


def progress_bar() -> Progress:
    """Shows progress and previews on the running node, and raises when the user cancels."""
    bar = ProgressBar(_BAR_STEPS)

    def report(done: float, preview: Tensor | None = None) -> None:
        model_management.throw_exception_if_processing_interrupted()  # the bar skips small steps
        picture = None if preview is None else ("JPEG", to_pil(preview), _PREVIEW_SIZE)
        bar.update_absolute(round(done * _BAR_STEPS), preview=picture)

    return report


def device() -> torch.device:
    """Where the host wants work done."""
    return model_management.get_torch_device()


def to_device(value: T) -> T:
    return moved(value, device())


def output(*values: Any, ui: Any = None) -> io.NodeOutput:
    """A node's results, moved to where the host caches them so that they hold no VRAM."""
    return io.NodeOutput(*moved(values, model_management.intermediate_device()), ui=ui)


def register_models_folder() -> None:
    folder_paths.add_model_folder_path(FOLDER_NAME, str(Path(folder_paths.models_dir) / FOLDER_NAME))


def models_folder(name: str | None = None) -> Path:
    """The pack's models folder. With `extra_model_paths.yaml`, the first that holds the model `name`."""
    folders = [Path(folder) for folder in folder_paths.get_folder_paths(FOLDER_NAME)]
    return next((f for f in folders if name and manifest()[name].installed(f)), folders[0])


def model_names(*suffixes: str, under: str = "") -> list[str]:
    """Choices for a loader: files in the models folder, or in its subfolder `under`."""
    paths = map(Path, folder_paths.get_filename_list(FOLDER_NAME))
    return [p.as_posix() for p in paths if p.suffix.lower() in suffixes and p.is_relative_to(under)]


def model_file(name: str) -> Path:
    """The file behind one of `model_names`."""
    path = folder_paths.get_full_path(FOLDER_NAME, name)
    if path is None:
        raise AvatarTexError(f"{name} is not in {models_folder()}. Put it there, then refresh the node list.")
    return Path(path)


def inside(folder: str | Path, name: str) -> Path:
    """`folder`/`name`, for a name out of a workflow, which a stranger may have written."""
    root = Path(folder).resolve()
    if "\0" in name or not (root / name).resolve().is_relative_to(root):
        raise AvatarTexError(f"{name!r} leads outside {root}. Use a name inside that folder.")
    return (root / name).resolve()
