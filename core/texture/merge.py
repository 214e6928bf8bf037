"""One texture from the textures of several views."""

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..pixels import blur, spread

_COLOUR_BAND = 0.012  # of the texture's width: coarser than this is colour, finer is detail


def merge_views(textures: Tensor, confidences: Tensor) -> tuple[Tensor, Tensor]:
    """Merges `textures` [N,S,S,3] by their `confidences` [N,S,S] into one of each.

    Colour is averaged widely, so that no edge shows between views. Detail comes from the best view
    alone, since an average of slightly shifted pictures shows ghosts.
    """
    if textures.shape[:3] != confidences.shape:
        raise AvatarTexError(
            f"Textures of shape {tuple(textures.shape[:3])} came with masks of shape "
            f"{tuple(confidences.shape)}. Each view needs one mask of its texture's size."
        )
    if len(textures) == 1:
        return textures[0], confidences[0]
    sigma = _COLOUR_BAND * textures.shape[1]
    colour, detail, colour_weight, detail_weight = (torch.zeros(()) for _ in range(4))
    standing = torch.stack([blur(each[..., None], sigma)[..., 0] * each for each in confidences])
    best = standing.amax(0).clamp(min=1e-6)
    for texture, confidence, own in zip(textures, confidences, standing, strict=True):
        low = blur(spread(texture, (confidence * 4).clamp(max=1)), sigma)
        share, wins = own[..., None] + 1e-9, (own / best)[..., None] ** 40 + 1e-9
        colour, colour_weight = colour + low * share, colour_weight + share
        detail, detail_weight = detail + (texture - low) * wins, detail_weight + wins
    return (colour / colour_weight + detail / detail_weight).clamp(0, 1), confidences.amax(0)
