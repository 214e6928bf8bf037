"""TexHub Inpaint without a model: completes a texture from what the pictures showed.

The far side is mirrored from the near one. What is still missing is painted as two layers, skin and
hair, each a smooth colour times a grain quilted from its own kind, and parted by a hairline.
"""

import torch
from torch import Tensor

from ..head import Head
from ..pixels import blur, resize, sample, smoothstep, spread
from ..progress import Progress, silent
from .atlas import atlas
from .layers import read_layers
from .lids import lid_edges
from .zones import zones

_TINT_SIZE = 64
_TEXELS_AT_ONCE = 1 << 19


def complete(
    head: Head, texture: Tensor, confidence: Tensor, seed: int = 0, progress: Progress = silent
) -> Tensor:
    """The whole texture [S,S,3]. Where `confidence` [S,S] is 1, `texture` comes through untouched."""
    size = len(texture)
    layout = atlas(head.template, size)
    texture, confidence = with_far_side(head, texture, confidence * layout.covered)
    progress(0.25)
    layers = read_layers(head, texture, confidence, torch.Generator().manual_seed(seed))
    lids = lid_edges(head.template, texture, confidence)
    progress(0.5)
    painted = texture.flatten(0, 1).clone()
    missing = ((confidence < 1) & layout.covered).flatten().nonzero()[:, 0]
    for done, texels in enumerate(missing.split(_TEXELS_AT_ONCE)):
        progress(0.5 + 0.5 * done * _TEXELS_AT_ONCE / max(len(missing), 1))
        made = layers.paint(layout, texels)
        made = lids.over(made, texels, size)
        painted[texels] = made.lerp(painted[texels], smoothstep(0, 1, confidence.flatten()[texels, None]))
    return layout.pad(painted.view(size, size, 3)).clamp(0, 1)


def with_far_side(head: Head, texture: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """Fills in from the mirror image wherever that was seen better, tinted to meet what is there."""
    layout = atlas(head.template, len(texture))
    across = layout.fragments.interpolate(zones(head.template).mirrored_uvs)
    seen = torch.cat([texture * confidence[..., None], confidence[..., None]], -1)
    mirrored = sample(seen, across) * layout.covered[..., None]
    other_confidence = mirrored[..., 3]
    other = mirrored[..., :3] / other_confidence[..., None].clamp(min=1e-4)

    own_low, other_low = (resize(each, (_TINT_SIZE,) * 2) for each in (seen, mirrored))
    ratio = (
        (own_low[..., :3] / own_low[..., 3:].clamp(min=1e-4) + 0.02)
        / (other_low[..., :3] / other_low[..., 3:].clamp(min=1e-4) + 0.02)
    ).clamp(0.5, 2)
    both = smoothstep(0.05, 0.5, torch.minimum(own_low[..., 3], other_low[..., 3]))
    both *= atlas(head.template, len(both)).bake(zones(head.template).hairline[:, None])[..., 0] < -0.015
    # Far from where both sides were seen, the tint fades out, so that they agree at the back.
    tint = resize(_faded(ratio - 1, both), (layout.size, layout.size)) + 1

    gain = (other_confidence - confidence).clamp(min=0)
    total = confidence + gain
    amount = smoothstep(0.1, 0.9, gain / total.clamp(min=1e-4))[..., None]
    return texture.lerp((other * tint).clamp(0, 1), amount), total


def _faded(values: Tensor, known: Tensor) -> Tensor:
    near = blur(known[..., None], len(known) / 20)
    return blur(spread(values, known), 1) * smoothstep(0, 0.15, near)
