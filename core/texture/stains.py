"""Finds what lies on a projected skin but is not the skin's own.

Beside a fringe, a collar, a frame or an ear there are stray hairs, contact shadows and the edges of
things that the masks just missed. They are told by their colour, and only in such places, so that a
mole or a tattoo in the open stays.
"""

import torch
from torch import Tensor

from ..pixels import blur, dilate, resize, smoothstep, spread
from .atlas import atlas
from .lookup import Lookup
from .zones import zones

_SIZE = 256  # about 1.5 mm a texel on the face
_UNLIKE = (0.13, 0.24)  # in log colour


def stains(lookup: Lookup, texture: Tensor, confidence: Tensor) -> Tensor:
    """1 where the projected `texture` [S,S,3] is stained: [s,s]."""
    template = lookup.head.template
    small, zone = atlas(template, _SIZE), zones(template)
    edge = template.regions["neck"].maximum(smoothstep(0.035, 0.02, zone.from_ears))
    outside_hair = smoothstep(0.002, -0.006, zone.hairline)
    own = torch.stack([zone.plain * outside_hair, edge, zone.beard, template.regions["face"]], 1)
    places, trusted, own = small.bake(torch.cat([lookup.per_vertex, zone.trusted, own], 1)).split(
        [4, 2, 4], -1
    )
    plain, edge, beard, face = own.unbind(-1)
    shown = lookup.shown(places)
    skin, facing = shown[..., 0], places[..., 3]

    # The lids' and lips' own margins are no occluders, and neither is hair that grows where it lies.
    hidden = (1 - skin - shown[..., 1] * trusted[..., 1]) * smoothstep(0, 0.3, facing)
    near, farther = (blur((hidden * plain)[..., None], sigma)[..., 0] for sigma in (4, 8))
    suspect = smoothstep(0.01, 0.08, near.lerp(farther, 1 - face)).maximum(edge)
    suspect = suspect.maximum(smoothstep(0.55, 0.4, facing)) * (1 - 0.8 * beard * face)

    seen = resize(confidence[..., None], (_SIZE, _SIZE))
    colour = (resize(texture * confidence[..., None], (_SIZE, _SIZE)) / seen.clamp(min=1e-6) + 0.04).log()
    usable = smoothstep(0.05, 0.4, seen[..., 0]) * skin * plain
    clean = usable * (1 - suspect)
    if clean.sum() < 50:
        return torch.zeros_like(clean)
    expected = blur(spread(colour, clean), 4)
    unlike = smoothstep(*_UNLIKE, (colour - expected).square().mean(-1).sqrt()) * (seen[..., 0] > 0.01) * skin
    return blur(dilate(unlike * plain, 1)[..., None], 1.2)[..., 0].mul(1.5).clamp(max=1) * suspect * plain
