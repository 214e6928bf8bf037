"""Matching the renders of a mesh to the portraits whose gaps they fill."""

import torch
from torch import Tensor

from ..head import Head
from ..pixels import resize
from .atlas import atlas

_SMALL = 64
_MOST = (3.0, 1.5)  # for skin and scalp; some of the scalp is bare, and must not glow


def match_spares(head: Head, textures: Tensor, confidences: Tensor) -> Tensor:
    """`textures` [N,S,S,3], changed in place so that the spare views have the portraits' skin and hair."""
    spare = torch.tensor([view.spare for view in head.views])
    if spare.all() or not spare.any():
        return textures
    size = textures.shape[1]
    at = (torch.arange(_SMALL, device=textures.device) * 2 + 1) * size // (2 * _SMALL)
    colours, seen = textures[:, at[:, None], at].cpu(), confidences[:, at[:, None], at].cpu() > 0.7
    chart = atlas(head.template, _SMALL)
    scalp = chart.pad(chart.bake(head.template.regions["scalp"][:, None])).cpu()
    gains = []
    for region, most in zip((scalp[..., 0] < 0.1, scalp[..., 0] > 0.9), _MOST, strict=True):
        wanted, own = (colours[seen & region & views[:, None, None]] for views in (~spare, spare))
        if min(len(wanted), len(own)) < 10:
            gains.append(torch.ones(3))
        else:
            gains.append(
                ((wanted.median(0).values + 0.02) / (own.median(0).values + 0.02)).clamp(1 / most, most)
            )
    gain = resize(gains[0].lerp(gains[1], scalp).to(textures), (size, size))
    for index in spare.nonzero()[:, 0].tolist():
        textures[index].mul_(gain).clamp_(max=1)
    return textures
