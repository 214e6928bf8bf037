"""What a picture says about a head, in the form that the fit takes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from .template import Anchors


@dataclass(frozen=True, eq=False)
class Matches:
    """Points on the head and where they belong, in metres along a picture's x, y and depth."""

    anchors: Anchors  # [N]
    targets: Tensor  # [N,3] as `Sighting.measure` gives them
    pulls: Tensor  # [N,3,3] turns a miss into standard deviations
    patterns: Tensor  # [N,3,K] the ways in which the targets may be wrong together

    def __add__(self, other: "Matches") -> "Matches":
        ours, theirs = (
            (m.anchors.corners, m.anchors.weights, m.targets, m.pulls, m.patterns) for m in (self, other)
        )
        corners, weights, *rest = map(torch.cat, zip(ours, theirs, strict=True))
        return Matches(Anchors(corners, weights), *rest)


def along(directions: Tensor) -> Tensor:
    """Projections [N,3,3] onto unit `directions` [N,2] in the picture."""
    directions = pad(directions, (0, 1))
    return directions[:, :, None] * directions[:, None]
