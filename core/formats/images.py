"""Pictures as tensors, channels last and 0..1. No metadata is carried in or out."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import AvatarTexError
from .files import atomic_file, write_bytes
from .pictures import check_size, encode_png, open_picture, plain_picture

ImageSource = str | Path | Image.Image | np.ndarray | Tensor


def load_image(source: ImageSource) -> Tensor:
    """[H,W,3] sRGB, upright, white where it is transparent."""
    return load_cutout(source)[0]


def load_cutout(source: ImageSource) -> tuple[Tensor, Tensor | None]:
    """The picture as `load_image` gives it, and its opacity [H,W] if any of it is transparent."""
    pixels = _pixels(source)
    if pixels.shape[2] == 3:
        return pixels, None
    return on_white(pixels[..., :3], pixels[..., 3]), pixels[..., 3].clone()


def load_mask(source: ImageSource) -> Tensor:
    """[H,W]: how bright the picture is, or how opaque if it was painted on a transparent layer."""
    pixels = _pixels(source)
    return pixels[..., 3].clone() if pixels.shape[2] == 4 else pixels.amax(-1)


def on_white(image: Tensor, opacity: Tensor) -> Tensor:
    """`image` [H,W,3] over white, so that what lies under transparent pixels is never used."""
    return (image - 1).mul_(opacity[..., None]).add_(1)


def to_pil(image: Tensor) -> Image.Image:
    """`image` [H,W] or [H,W,1|3|4] in 8 bits."""
    levels = image.detach().mul(255).round_().clamp_(0, 255).to("cpu", torch.uint8)
    return Image.fromarray((levels.squeeze(2) if levels.ndim == 3 else levels).contiguous().numpy())


def png_bytes(image: Tensor) -> bytes:
    return encode_png(to_pil(image))


def save_image(image: Tensor, path: Path) -> None:
    """Writes `image`, whole or not at all, in the format that the suffix names."""
    if path.suffix.lower() == ".png":
        write_bytes(path, png_bytes(image))
        return
    with atomic_file(path) as partial:
        to_pil(image).save(partial, quality=92)


def _pixels(source: ImageSource) -> Tensor:
    """[H,W,3], or [H,W,4] if any of it is transparent."""
    if isinstance(source, str | Path):
        source = np.array(open_picture(Path(source)))
    elif isinstance(source, Image.Image):
        source = np.array(plain_picture(source))
    pixels = (
        source
        if isinstance(source, Tensor)
        else torch.from_numpy(np.require(source, requirements=["C", "W"]))
    )
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.numel() == 0:
        raise AvatarTexError(
            f"A picture must be [height, width, 1, 3 or 4 channels], not {list(pixels.shape)}."
        )
    check_size(*pixels.shape[:2])
    if pixels.dtype in (torch.uint8, torch.uint16):
        pixels = pixels.float().div_(torch.iinfo(pixels.dtype).max)
    else:
        pixels = pixels.detach().float()
        low, high = float(pixels.min()), float(pixels.max())
        if not (low > -1 and high < 2):  # true of NaN too
            raise AvatarTexError(
                f"The picture's values run from {low:g} to {high:g}. Give 0..1, or 8-bit integers."
            )
        if low < 0 or high > 1:  # resampling overshoots a little
            pixels = pixels.clamp(0, 1)
    if pixels.shape[2] == 4 and pixels[..., 3].min() == 1:
        return pixels[..., :3]
    return pixels.expand(-1, -1, 3) if pixels.shape[2] == 1 else pixels
