"""The user's own masks, which win over ours."""

from dataclasses import replace

import torch
from torch import Tensor

from ..errors import AvatarTexError
from .face import Face
from .window import Window


def with_own_masks(
    face: Face, window: Window, person: Tensor | None, parts: dict[str, Tensor | None]
) -> Face:
    """`face` under a `person` mask and masks of its `parts` ("skin", "hair"), each [h,w] over the picture."""
    masks = face.masks
    if (own := _in_window(person, face, window)) is not None:
        holds_face = replace(face, masks={"own": own}).mask_at("own", face.landmarks).mean() > 0.5
        masks = _keep(masks, own if holds_face else 1 - own)
    for name, part in parts.items():
        if (own := _in_window(part, face, window)) is not None:
            masks = {other: mask.minimum(1 - own) for other, mask in masks.items()} | {
                name: own,
                "person": masks["person"].maximum(own),
            }
    return replace(face, masks=masks)


def _in_window(mask: Tensor | None, face: Face, window: Window) -> Tensor | None:
    """None also for a mask that is empty or full round the head: Load Image gives one when it has none."""
    if mask is None:
        return None
    if mask.ndim != 2 or not mask.numel():
        raise AvatarTexError(f"The mask has the shape {tuple(mask.shape)}. Give one mask a picture, [H,W].")
    height, width = face.masks["person"].shape
    own = window.take(mask.float()[..., None], (height, width))[..., 0].nan_to_num(0).clamp(0, 1)
    return own.to(face.landmarks.device) if own.amax() - own.amin() > 0.05 else None


def _keep(masks: dict[str, Tensor], own: Tensor) -> dict[str, Tensor]:
    """A cut-out replaces our outline. A mask that keeps the background too only marks what not to use."""
    background = 1 - masks["person"]
    cut_out = (own * background).sum() < 0.7 * background.sum()
    share = own / masks["person"].clamp(min=0.05) if cut_out else own
    parts = {name: torch.minimum(masks[name] * share, own) for name in ("skin", "hair")}
    return {"person": own if cut_out else masks["person"], **parts}
