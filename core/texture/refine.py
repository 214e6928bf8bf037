"""SDEdit on a texture: all of it but the sampling, which is the host's."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..pixels import resize

# The paper's settings. Its LoRA is applied by the host's own loader, in the workflows.
STRENGTH = 0.3
CONTROL_STRENGTH = 0.5
STEPS = 20  # not in the paper; the host's usual number for FLUX
_DETAIL_FADE = 4  # at the paper's strength, 99% of the detail stays

# From a texture [R,R,3], and how free each texel [R,R] is to change, to the repainted texture.
Repaint = Callable[[Tensor, Tensor | None], Tensor]


def refine(texture: Tensor, protect: Tensor | None, size: int, strength: float, repaint: Repaint) -> Tensor:
    """Repaints `texture` [S,S,3] at `size`, keeping it exactly where `protect` [S,S] is 1."""
    if not strength:
        return texture
    working, original = (size, size), (len(texture), len(texture))
    before = resize(texture, working)
    free = None if protect is None else 1 - resize(protect[..., None], working)[..., 0]
    # Only the change is resampled, so a larger texture keeps its finest detail.
    change = resize(repaint(before, free).to(texture) - before, original)
    if len(texture) > size:  # but that detail belongs to a picture which full strength paints over
        change = change - (texture - resize(before, original)) * strength**_DETAIL_FADE
    if protect is not None:
        change = change * (1 - protect[..., None])
    return torch.clamp(texture + change, 0, 1)
