"""Where a head's hair grows."""

import torch
from torch import Tensor

from ..head import Head
from ..pixels import smoothstep
from .diffusion import diffuse
from .lookup import Lookup
from .zones import zones


def hair_seen(head: Head, colours: Tensor, tone: Tensor) -> Tensor:
    """How much of what was seen at each vertex, or at its mirror image, is hair: [V].

    `colours` [V,3] are what was seen, and `tone` [3] is the face's.
    """
    template, zone = head.template, zones(head.template)
    shown = torch.zeros_like(zone.trusted)
    for view in head.views:
        lookup = Lookup(head, view)
        masks = torch.stack(
            [view.face.mask_at(name, lookup.projected[:, :2]) for name in ("skin", "hair")], 1
        )
        shown += masks * zone.trusted * lookup.per_vertex[:, 3:].clamp(min=0)
    shown = shown + 0.2 * shown[template.mirror]
    # Where no picture tells (a scan's own colours), what is on the scalp and unlike the face is hair.
    guess = smoothstep(0.1, 0.25, (colours - tone).norm(dim=1)) * smoothstep(-0.02, -0.01, zone.hairline)
    return (shown[:, 1] + 1e-3 * guess) / (shown.sum(1) + 1e-3)


def hairline(head: Head, hairy: Tensor, known: Tensor) -> Tensor:
    """Metres inside this head's hair [V]: the template's hairline, moved to agree with what was seen."""
    template, zone = head.template, zones(head.template)
    scalp = known * smoothstep(0.005, 0.02, zone.hairline)
    # Seen from below, a high forehead is all that shows of a scalp with plenty of hair.
    in_sight = any(
        view.face.masks["hair"].sum() > 0.08 * view.face.masks["skin"].sum() for view in head.views
    )
    bald = (scalp * (1 - hairy)).sum() > 12 * (scalp * hairy).sum() + 1 and not in_sight
    usual = zone.hairline.clamp(-0.03, 0.02) - (0.04 if bald else 0)
    seen = torch.where(hairy > 0.5, usual.clamp(min=0.004), usual.clamp(max=-0.004))
    sure = smoothstep(0.05, 0.6, known) * (2 * hairy - 1).abs() * ((seen != usual) + 0.05) * 0.5
    moved = usual + diffuse(template, (seen - usual)[:, None], sure, usual.new_zeros(1), 0.02)[:, 0]
    return moved.minimum(zone.clear_of_ears)
