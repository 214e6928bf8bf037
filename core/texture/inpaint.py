"""Completing a texture with the trained inpainter."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..geometry.template import Template
from ..networks.precision import autocast, quick_dtype
from ..pixels import resize, smoothstep
from ..progress import Progress, silent
from .layout import check_layout

if TYPE_CHECKING:
    from ..networks.inpainter import Inpainter

STEPS = 20
SEEN = 0.5  # the confidence from which a texel counts as seen


@torch.no_grad()
def inpaint(
    template: Template,
    texture: Tensor,
    confidence: Tensor,
    model: "Inpainter",
    steps: int = STEPS,
    seed: int = 0,
    progress: Progress = silent,
) -> Tensor:
    """Paints the texels of `texture` [S,S,3] that `confidence` [S,S] calls unseen, and keeps the others.

    The model works at the size it was trained for, whatever S is.
    """
    check_layout(model.layout, template, "inpainter")
    with autocast(texture.device, quick_dtype(texture.device)):
        told = condition(model, texture, confidence)
        painted = model.decode(model.denoise(model.noise(1, seed).to(texture), told, steps, progress))[0]
    painted = resize(painted, (len(texture), len(texture))).clamp(0, 1)
    blended = painted.lerp(texture, smoothstep(SEEN / 2, SEEN, confidence)[..., None])
    return torch.where(confidence[..., None] >= SEEN, texture, blended)


def condition(model: "Inpainter", texture: Tensor, confidence: Tensor) -> Tensor:
    """What `model` is told of a partial texture of any size."""
    seen = (confidence >= SEEN).float()[..., None]
    colour, cover = resize(torch.cat([texture * seen, seen], -1), (model.size, model.size)).split(3, -1)
    return model.condition((colour / cover.clamp(min=1e-6))[None], cover[None, ..., 0] >= 0.5)
