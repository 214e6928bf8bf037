"""Which ARKit expressions a portrait is likely to show."""

from functools import cache

import torch
from torch import Tensor

from ..face import numbering
from ..face.face import Face
from ..pixels import smoothstep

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
_SHUT = 0.15  # of an eye's width; narrow open eyes have 0.25


def expression_prior(names: tuple[str, ...], face: Face) -> tuple[Tensor, Tensor]:
    """The curvature [E,E] and the cost [E] of a prior `w.curvature.w / 2 + cost.w` on weights w >= 0."""
    # A drawn face's odd proportions are its own. Only an open mouth is what it seems.
    doubt = torch.tensor([1 if name == "jawOpen" else 1 + 3 * face.stylized for name in names])
    curvature, cost = _usual(names)
    curvature, cost = curvature * torch.outer(doubt, doubt).sqrt(), cost * doubt
    plain = {f"eyeBlink{side.title()}": (1.1, 1e4) for side in shut_eyes(face)}
    if grin := _grin(face):
        plain |= {f"mouthSmile{side}": (grin, 150 * grin) for side in ("Left", "Right")}
    for index, name in enumerate(names):
        weight, certainty = plain.get(name, (0, 0))
        curvature[index, index] += certainty
        cost[index] -= certainty * weight
    return curvature, cost


def shut_eyes(face: Face) -> list[str]:
    """The sides whose lids meet. The detector never quite closes them."""
    return [
        side
        for side, upper in numbering.UPPER_LID.items()
        if _span(face, upper[4], numbering.LOWER_LID[side][4]) < _SHUT * _span(face, upper[0], upper[-1])
    ]


def _grin(face: Face) -> float:
    """The smile's weight for a mouth both wide and open, which a fit would take for a big mouth."""
    upper, lower, lids = numbering.UPPER_LIP_INNER, numbering.LOWER_LIP_INNER, numbering.UPPER_LID
    width = _span(face, numbering.UPPER_LIP_OUTER[0], numbering.UPPER_LIP_OUTER[-1])
    wide = smoothstep(0.58, 0.8, width / _span(face, lids["left"][0], lids["right"][0]))
    return 0.8 * float(wide * smoothstep(0.04, 0.1, _span(face, upper[5], lower[5]) / width))


def _span(face: Face, first: int, second: int) -> Tensor:
    return (face.landmarks[first] - face.landmarks[second]).norm().clamp(min=1e-6)


@cache
def _usual(names: tuple[str, ...]) -> tuple[Tensor, Tensor]:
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
