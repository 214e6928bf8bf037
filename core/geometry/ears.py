"""Finds a target's ears, which have no landmarks, by trying the template's at many places."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional

from .nicp import Cloud

_SHIFTS = (-0.02, -0.01, 0, 0.01, 0.02)  # metres, up and forwards
_SHAPES = ((1, 0), (1.35, 0.8))  # size, and how far it sticks out
_REACHES = (0.008, 0.006, 0.004, 0.003, 0.002, 0.002, 0.0015)
_RIGIDITY = 2e-5  # square metres for each point: what it costs to stretch the ear by its own size
_FINALISTS = 12


def place_ear(points: Tensor, normals: Tensor, cloud: Cloud) -> tuple[Tensor, float]:
    """Where the target has the ear with `points` and `normals` [N,3], and how well it fits there, 0..1."""
    middle = points.mean(0)
    local, outwards = functional.pad(points - middle, (0, 1), value=1), float(middle[0].sign())
    starts = torch.tensor(
        [
            [
                [0, 0, -flare * outwards, 0.012 * flare * outwards],
                [0, size - 1, 0, y],
                [0, 0, (size - 1) - flare / 2, z],
            ]
            for (size, flare), y, z in itertools.product(_SHAPES, _SHIFTS, _SHIFTS)
        ]
    )  # affine offsets [T,3,4]
    maps, prior = starts, torch.tensor([_RIGIDITY * len(points)] * 3 + [1e-3]).repeat(3).diag()
    # Bare skull suits the side of an ear that faces outwards; only a real ear also has a back.
    behind = normals[:, 0] * outwards < 0
    for number, reach in enumerate(_REACHES):
        tried = points + local @ maps.mT
        turned = functional.normalize(normals @ torch.linalg.inv(torch.eye(3) + maps[..., :3]), dim=-1)
        matched = cloud.match(tried.flatten(0, 1).numpy(), turned.flatten(0, 1).numpy(), reach, 6)
        place, normal, trust = (
            torch.from_numpy(each).float().unflatten(0, tried.shape[:2]) for each in matched
        )
        slopes = (normal[..., None] * local[:, None]).flatten(2)
        weighted, wanted = (slopes * trust[..., None]).mT, ((place - points) * normal).sum(-1, keepdim=True)
        held = torch.cat([starts[..., :3], maps[..., 3:]], 2).view(-1, 12, 1)
        maps = torch.linalg.solve(weighted @ slopes + prior, weighted @ wanted + prior @ held).view(-1, 3, 4)
        fits = (trust[:, behind].mean(1) * trust[:, ~behind].mean(1)).sqrt()
        best = (fits - 0.1 * maps[..., :3].norm(dim=(1, 2))).argsort(descending=True)[
            : _FINALISTS if number > 1 else None
        ]
        maps, starts, fits = maps[best], starts[best], fits[best]
    return points + local @ maps[0].T, float(fits[0].nan_to_num())
