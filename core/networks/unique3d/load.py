"""Loading Unique3D's published folders. Every weight must be there, and nothing else."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import CLIPVisionModelWithProjection

from ...errors import AvatarTexError
from ...formats.checkpoint import expecting, read_tensors
from ...formats.files import read_json
from .denoisers import Denoiser, NormalDenoiser, ViewDenoiser
from .settings import find_folders

_REFERENCE = "ref_unet."
_BASE_MODEL = "sd-image-variations-diffusers"


@dataclass(frozen=True, eq=False)
class Diffuser:
    """One of the two models. Each field is a plain module that a memory manager can move by itself."""

    denoiser: Denoiser
    coders: nn.ModuleDict  # "vae" and "image_encoder"


@dataclass(frozen=True, eq=False)
class Unique3D:
    views: Diffuser
    normals: Diffuser


def load_unique3d(folder: Path, dtype: torch.dtype = torch.float32) -> Unique3D:
    """Reads both models onto the CPU from `folder`, which holds the two published folders."""
    views, normals = find_folders(folder)
    return Unique3D(
        Diffuser(load_denoiser(ViewDenoiser, views, dtype), _load_coders(views, dtype)),
        Diffuser(load_denoiser(NormalDenoiser, normals, dtype), _load_coders(normals, dtype)),
    )


def load_denoiser(kind: type[Denoiser], folder: Path, dtype: torch.dtype = torch.float32) -> Denoiser:
    """Upstream lays `unet_state_dict.pth` over the weights in `unet/`, and either may lack some."""
    config = read_json(folder / "unet" / "config.json")
    with expecting(folder, "a Unique3D model"), torch.device("meta"):
        denoiser = kind({key: value for key, value in config.items() if not key.startswith("_")})
    wanted = denoiser.unet.state_dict()
    tensors = _read_weights(folder / "unet_state_dict.pth")
    if wanted.keys() - tensors.keys():
        tensors = _read_unet(folder) | tensors
    if kind is NormalDenoiser and tensors and not any(key.startswith(_REFERENCE) for key in tensors):
        if not (base := _read_unet(folder.parent / _BASE_MODEL)):
            raise AvatarTexError(
                f"{folder} has no reference network. Put the `unet` folder of lambdalabs/{_BASE_MODEL} "
                f"from Hugging Face into {folder.parent / _BASE_MODEL}."
            )
        tensors |= {_REFERENCE + key: tensor for key, tensor in base.items()}
    _check_keys(folder, wanted, tensors)
    denoiser.unet.load_state_dict({key: tensor.to(dtype) for key, tensor in tensors.items()}, assign=True)
    return denoiser.eval().requires_grad_(False)


def _read_unet(folder: Path) -> dict[str, Tensor]:
    stem = folder / "unet" / "diffusion_pytorch_model"
    return _read_weights(stem.with_suffix(".safetensors")) or _read_weights(stem.with_suffix(".bin"))


def _read_weights(path: Path) -> dict[str, Tensor]:
    """Empty if there is no such file."""
    if not path.is_file():
        return {}
    if path.suffix == ".safetensors":
        return read_tensors(path)[0]
    try:
        return dict(torch.load(path, "cpu", weights_only=True, mmap=True))
    except (pickle.UnpicklingError, RuntimeError, OSError, ValueError, TypeError) as error:
        raise AvatarTexError(
            f"{path} is cut short, or holds more than weights. Download it again."
        ) from error


def _check_keys(folder: Path, wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> None:
    shared = wanted.keys() & given.keys()
    _refuse(
        folder,
        missing=wanted.keys() - shared,
        unknown=given.keys() - shared,
        misshapen={key for key in shared if getattr(given[key], "shape", None) != wanted[key].shape},
    )


def _refuse(folder: Path, **faults: Any) -> None:
    for fault, keys in faults.items():
        if keys:
            raise AvatarTexError(
                f"{folder} has {len(keys)} {fault} weights, such as {min(keys)}. Download that folder again."
            )


def _load_coders(folder: Path, dtype: torch.dtype) -> nn.ModuleDict:
    coders = nn.ModuleDict()
    kinds: dict[str, Any] = {"vae": AutoencoderKL, "image_encoder": CLIPVisionModelWithProjection}
    for name, kind in kinds.items():
        if not (folder / name / "config.json").is_file():
            raise AvatarTexError(f"{folder / name} is missing. Download {folder.name} again, whole.")
        try:
            coder, report = kind.from_pretrained(
                folder / name, local_files_only=True, output_loading_info=True
            )
        except (OSError, RuntimeError, ValueError, SafetensorError) as error:
            raise AvatarTexError(f"{folder / name} is incomplete or damaged. Download it again.") from error
        _refuse(folder / name, missing=report["missing_keys"], unknown=report["unexpected_keys"])
        coders[name] = coder
    return coders.to(dtype).eval().requires_grad_(False)
