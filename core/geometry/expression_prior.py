"""Which ARKit expressions a portrait is likely to show."""

from functools import cache

import torch
from torch import Tensor

# What it costs to start using an expression, by the start of its name. A cheap one is preferred to
# a change of identity; a dear one looks so like somebody's face at rest that it needs strong evidence.
_COSTS = {
    "jawOpen": 2.0,
    "eyeBlink": 8.0,
    "mouthSmile": 4.0,
    "mouthUpperUp": 5.0,
    "mouthLowerDown": 5.0,
    "mouthStretch": 12.0,
    "eyeSquint": 12.0,
    "eyeLook": 1e4,  # the gaze is read from the irises
    "tongue": 1e4,
    "mouthClose": 1e4,
    "cheekPuff": 1e4,
    "jawForward": 1e4,
}
_OTHER_COST = 25.0
_CURVATURE = 6.0
_SYMMETRY = 30.0


@cache
def expression_prior(names: tuple[str, ...]) -> tuple[Tensor, Tensor]:
    """The curvature [E,E] and the cost [E] of a prior `w.curvature.w / 2 + cost.w` on weights w >= 0."""
    cost = torch.tensor(
        [next((c for start, c in _COSTS.items() if n.startswith(start)), _OTHER_COST) for n in names]
    )
    curvature = torch.eye(len(names)) * _CURVATURE
    for left, name in enumerate(names):
        partner = name.removesuffix("Left") + "Right"
        if partner in names and name not in ("jawLeft", "mouthLeft"):
            difference = torch.zeros(len(names))
            difference[left], difference[names.index(partner)] = 1, -1
            curvature += torch.outer(difference, difference) * _SYMMETRY
    return curvature, cost
