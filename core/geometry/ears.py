"""Finds a target's ears, which have no landmarks, by trying the template's at many places."""

import itertools

import torch
from torch import Tensor

from .nicp import Cloud

_SHIFTS = (-0.024, -0.012, 0, 0.012, 0.024)  # metres, up and forwards
_REACHES = (0.008, 0.006, 0.004, 0.003, 0.002, 0.002, 0.0015)
_RIGIDITY = 2e-5  # square metres for each point: what it costs to stretch the ear by its own size


def place_ear(points: Tensor, normals: Tensor, cloud: Cloud) -> Tensor | None:
    """Where the target has the ear with `points` and `normals` [N,3]; None if it shows none near there."""
    middle = points.mean(0)
    local = torch.nn.functional.pad(points - middle, (0, 1), value=1)
    shifts = torch.tensor([(0, y, z) for y, z in itertools.product(_SHIFTS, repeat=2)])
    maps = torch.cat([torch.zeros(len(shifts), 3, 3), shifts[..., None]], 2)  # affine offsets [T,3,4]
    prior = torch.tensor([_RIGIDITY * len(points)] * 3 + [1e-3]).repeat(3).diag()
    every_normal = normals.repeat(len(shifts), 1).numpy()
    for reach in _REACHES:
        tried = points + local @ maps.mT
        matched = cloud.match(tried.flatten(0, 1).numpy(), every_normal, reach, 6)
        place, normal, trust = (
            torch.from_numpy(each).float().unflatten(0, tried.shape[:2]) for each in matched
        )
        slopes = (normal[..., None] * local[:, None]).flatten(2)
        weighted = (slopes * trust[..., None]).mT
        wanted = ((place - points) * normal).sum(-1, keepdim=True)
        pull = weighted @ wanted + 1e-3 * (maps * torch.tensor([0, 0, 0, 1])).view(-1, 12, 1)
        maps = torch.linalg.solve(weighted @ slopes + prior, pull).view(-1, 3, 4)

    # Bare skull suits the side of an ear that faces outwards; only a real ear also has a back.
    behind = normals[:, 0] * middle[0].sign() < 0
    scores = trust.mean(1) + trust[:, behind].mean(1) - 0.5 * maps[..., :3].square().sum((1, 2))
    best = int(scores.argmax())
    return points + local @ maps[best].T if trust[best, behind].mean() > 0.25 else None
