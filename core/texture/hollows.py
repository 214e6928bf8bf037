"""Shade for the folds that no picture shows well. Without it an ear is a blank flap."""

import torch
from torch import Tensor

from ..face import numbering
from ..head import Head
from ..pixels import smoothstep

_DEEP = (0.66, 0.42, 0.38)  # light that bounces in a fold of skin comes out red
_FLUSH = (1.0, 0.94, 0.93)


def hollows(head: Head, normals: Tensor) -> Tensor:
    """A tint [V,3] for the ears and the nostrils, by how much skin looms over each vertex."""
    template, points = head.template, head.vertices
    nose = template.landmarks[numbering.NOSE_BASE].on(points).mean(0)
    ears = template.regions["ears"]
    nostrils = smoothstep(0.02, 0.014, (points - nose).norm(dim=1)) * template.regions["skin"]
    tint = torch.ones_like(points).lerp(points.new_tensor(_FLUSH), ears[:, None])
    for amount in (ears * (points[:, 0] > 0), ears * (points[:, 0] < 0), nostrils):
        own = (amount > 0.02).nonzero()[:, 0]
        others = points[own[:: 1 + len(own) // 300]]
        distance = torch.cdist(points[own], others).clamp(min=1e-4)
        above = (normals[own] @ others.T - (normals[own] * points[own]).sum(1, keepdim=True)) / distance
        close = (-(distance / 0.008).square()).clamp(min=-20).exp()
        looming = (above.clamp(min=0) * close).sum(1) / close.sum(1)
        depth = 0.8 * smoothstep(-0.03, 0.55, looming) * amount[own]
        tint[own] = tint[own].lerp(points.new_tensor(_DEEP), depth[:, None])
    return tint
