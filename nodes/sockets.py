"""What all nodes share: socket types, and the host's progress bar, device and folders."""

import os
import re
from pathlib import Path
from typing import Any, cast

import folder_paths
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_api.latest import io
from torch import Tensor

from ..core.devices import T, moved
from ..core.errors import AvatarTexError
from ..core.face.models import FaceModels, load_face_models
from ..core.formats.images import to_pil
from ..core.limits import MAX_TEXTURE_SIZE, MIN_TEXTURE_SIZE
from ..core.models import FOLDER_NAME, manifest
from ..core.pipeline.options import MAX_SEED, Options
from ..core.pixels import resize
from ..core.progress import Progress
from ..core.texture.atlas import atlas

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
        "seed", default=Options.seed, min=0, max=MAX_SEED, control_after_generate=fixed, tooltip=tooltip
    )


def size_input(tooltip: str = "The texture's width and height in pixels.") -> io.Int.Input:
    return io.Int.Input(
        "size", default=Options.size, min=MIN_TEXTURE_SIZE, max=MAX_TEXTURE_SIZE, step=64, tooltip=tooltip
    )


def progress_bar() -> Progress:
    """Shows progress and previews on the running node, and raises when the user cancels."""
    bar = ProgressBar(_BAR_STEPS)

    def report(done: float, preview: Tensor | None = None) -> None:
        if model_management.processing_interrupted():  # the bar skips small steps
            atlas.cache_clear()  # about 30 bytes a texel, which the host cannot free
        model_management.throw_exception_if_processing_interrupted()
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


def square_textures(images: Tensor) -> Tensor:
    """An IMAGE input that holds textures, checked and on the device: [N,S,S,3]."""
    check_square(images)
    _check_finite(images, "texture")
    return to_device(images[..., :3].expand(-1, -1, -1, 3).float())


def check_not_empty(images: Tensor) -> None:
    if not len(images):
        raise AvatarTexError("The batch holds no pictures. Check the node that made it.")


def check_square(images: Tensor) -> None:
    check_not_empty(images)
    height, width = images.shape[1:3]
    if height != width or not MIN_TEXTURE_SIZE <= height <= MAX_TEXTURE_SIZE:
        raise AvatarTexError(
            f"A texture must be square, {MIN_TEXTURE_SIZE} to {MAX_TEXTURE_SIZE} px wide, but this is "
            f"{width}x{height}. Connect a UV texture here, not a portrait."
        )


def mask_for(masks: Tensor | None, number: int, count: int) -> Tensor | None:
    """The mask [H,W] for image `number` of a batch of `count`. A single mask serves them all."""
    if masks is None:
        return None
    masks = mask_batch(masks)
    if len(masks) not in (1, count):
        raise AvatarTexError(f"There are {len(masks)} masks for {count} images. Give one, or one for each.")
    return masks[number % len(masks)].clamp(0, 1)


def mask_batch(masks: Tensor) -> Tensor:
    """A MASK input, which some nodes give with no batch axis, checked: [N,H,W]."""
    _check_finite(masks, "mask")
    return masks.reshape(-1, *masks.shape[-2:]).float()


def views_of(images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Textures [N,S,S,3] with their masks [N,S,S] at the same size, checked and on the device."""
    textures = square_textures(images)
    each = [cast(Tensor, mask_for(masks, number, len(images))) for number in range(len(images))]
    size = textures.shape[1], textures.shape[2]
    return textures, torch.stack([resize(to_device(mask)[..., None], size)[..., 0] for mask in each])


def _check_finite(values: Tensor, what: str) -> None:
    if not values.sum(dtype=torch.float32).isfinite():
        raise AvatarTexError(f"The {what} holds NaN or infinite values. Check the node that made it.")


def register_models_folder() -> None:
    folder_paths.add_model_folder_path(FOLDER_NAME, str(Path(folder_paths.models_dir) / FOLDER_NAME))


def models_folder(name: str | None = None) -> Path:
    """The pack's models folder. With `extra_model_paths.yaml`, the first that holds the model `name`."""
    folders = [Path(folder) for folder in folder_paths.get_folder_paths(FOLDER_NAME)]
    return next((f for f in folders if name and manifest()[name].installed(f)), folders[0])


def face_models() -> FaceModels:
    return load_face_models(models_folder("face_landmarks"), device())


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
    # By its spelling first: on Windows, merely resolving a network path would contact that host.
    spelled = Path(os.path.normpath(root / name))
    if "\0" in name or not spelled.is_relative_to(root) or not (root / name).resolve().is_relative_to(root):
        raise AvatarTexError(f"{name!r} leads outside {root}. Use a name inside that folder.")
    return (root / name).resolve()
