"""Gaussian bumps, of which smooth deformations are made."""

import torch
from torch import Tensor


def gaussian(points: Tensor, centres: Tensor, radius: float) -> Tensor:
    """Bumps round `centres` [M,C] at `points` [N,C]: [N,M]."""
    points, centres = ((each - centres[0]) / radius for each in (points, centres))
    exponent = torch.addmm(centres.square().sum(1) * -0.5, points, centres.T)
    # The floor keeps denormal numbers, which are very slow, out of later products.
    return exponent.sub_(points.square().sum(1, keepdim=True) / 2).clamp_(-20, 0).exp_()


def spaced(points: Tensor, gap: float) -> Tensor:
    """Picks among `points` [N,3] until none is farther than `gap` from a picked one."""
    points = points[:: 1 + len(points) // 2000]
    picked = [int(points[:, 2].argmax())]
    distance = (points - points[picked[0]]).norm(dim=1)
    while distance.max() > gap:
        picked.append(int(distance.argmax()))
        distance = distance.minimum((points - points[picked[-1]]).norm(dim=1))
    return points[picked]
