"""The inpainter on disk, and the Stable Diffusion VAE that its training starts from."""

from collections.abc import Mapping
from pathlib import Path

from diffusers import AutoencoderKL
from torch import Tensor, nn

from ..limits import MAX_TEXTURE_SIZE
from ..networks.inpainter import LATENT_CHANNELS, LATENT_STEP, Inpainter, UnetShape
from .checkpoint import expecting, filled, numbered, read_checkpoint, read_tensors, save_checkpoint

# Stability's VAE files predate diffusers' names for the attention layers.
_OLD_NAMES = {".query.": ".to_q.", ".key.": ".to_k.", ".value.": ".to_v.", ".proj_attn.": ".to_out.0."}


def load_vae(path: Path) -> nn.Module:
    """A Stable Diffusion 1 or 2 VAE in diffusers' naming, such as `sd-vae-ft-mse`."""
    tensors = read_tensors(path)[0]
    for old, new in _OLD_NAMES.items():
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    with expecting(path, "a Stable Diffusion VAE in diffusers' format"):
        return filled(lambda: _vae(tensors, ""), tensors)


def load_inpainter(path: Path) -> Inpainter:
    tensors, facts = read_checkpoint(path, "inpainter")
    with expecting(path, "an inpainter"):
        size = int(facts["size"])
        if not 0 < size <= MAX_TEXTURE_SIZE or size % LATENT_STEP or facts["prediction"] != "velocity":
            raise ValueError(f"it predicts {facts['prediction']} at {size} px")
        shape = _unet_shape(tensors)
        return filled(lambda: Inpainter(shape.build(), _vae(tensors, "vae."), size, facts["layout"]), tensors)


def save_inpainter(model: Inpainter, path: Path) -> None:
    """One file, VAE included."""
    save_checkpoint(
        model, path, "inpainter", layout=model.layout, size=str(model.size), prediction="velocity"
    )


def _unet_shape(tensors: Mapping[str, Tensor]) -> UnetShape:
    widths = [len(bias) for bias in numbered(tensors, "unet.down_blocks.{}.resnets.0.conv1.bias")]
    return UnetShape(
        widths,
        [f"unet.down_blocks.{level}.attentions.0.norm.bias" in tensors for level in range(len(widths))],
        len(numbered(tensors, "unet.down_blocks.0.resnets.{}.conv1.bias")),
        tensors["unet.mid_block.attentions.0.transformer_blocks.0.attn2.to_k.weight"].shape[1],
    )


def _vae(tensors: Mapping[str, Tensor], prefix: str) -> nn.Module:
    widths = [len(bias) for bias in numbered(tensors, prefix + "encoder.down_blocks.{}.resnets.0.conv1.bias")]
    if 2 ** (len(widths) - 1) != LATENT_STEP:
        raise ValueError(f"its encoder has {len(widths)} levels")
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * len(widths),
        up_block_types=("UpDecoderBlock2D",) * len(widths),
        block_out_channels=tuple(widths),
        layers_per_block=len(numbered(tensors, prefix + "encoder.down_blocks.0.resnets.{}.conv1.bias")),
        latent_channels=LATENT_CHANNELS,
    )
