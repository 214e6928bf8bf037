"""The shapes that a fit can reach: the template's identity modes, then a smooth free-form layer."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from .template import Anchors, Template

# Radius of the bumps, their standard deviation on a human head, and whether only the face has them.
_LAYERS = ((0.06, 0.002, False), (0.028, 0.0007, False), (0.013, 0.0005, True))


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """A code [D] holds the identity, then the x, y and z of each bump, all in standard deviations."""

    template: Template
    bumps: Tensor  # [3,V,M] along each axis; mirrored, so the head stays symmetric

    @property
    def size(self) -> int:
        return len(self.template.identity) + 3 * self.bumps.shape[2]

    def vertices(self, code: Tensor) -> Tensor:
        """[V,3]"""
        modes = len(self.template.identity)
        free_form = (self.bumps @ code[modes:].view(3, -1, 1))[..., 0].T
        return self.template.vertices + torch.tensordot(code[:modes], self.template.identity, 1) + free_form

    def jacobian(self, anchors: Anchors, directions: Tensor) -> Tensor:
        """How far the code moves N anchors along `directions` [N,R,3]: [N,R,D]."""
        identity = directions @ anchors.on(self.template.identity).permute(1, 2, 0)
        bumps = directions[..., None] * anchors.on(self.bumps).transpose(0, 1)[:, None]
        return torch.cat([identity, bumps.flatten(2)], 2)


@lru_cache(maxsize=2)
def shape_space(template: Template) -> ShapeSpace:
    points = template.vertices
    mirrored = points * points.new_tensor([-1, 1, 1])
    left_skin = template.vertices_of("skin") & (points[:, 0] >= 0)
    near, far = [], []
    for radius, deviation, face_only in _LAYERS:
        where = left_skin & (template.regions["face"] > 0.5) if face_only else left_skin
        centres = _spaced(points[where], radius * 1.1)
        near.append(gaussian(points, centres, radius) * deviation)
        far.append(gaussian(mirrored, centres, radius) * deviation)
    own, other = torch.cat(near, 1), torch.cat(far, 1)
    return ShapeSpace(template, torch.stack([own - other, own + other, own + other]))


def gaussian(points: Tensor, centres: Tensor, radius: float) -> Tensor:
    """Bumps round `centres` [M,C] at `points` [N,C]: [N,M]."""
    # The floor keeps denormal numbers, which are very slow, out of later products.
    return (torch.cdist(points, centres) / radius).square_().mul_(-0.5).clamp_(min=-20).exp_()


def _spaced(points: Tensor, gap: float) -> Tensor:
    """Picks among `points` [N,3] until none is farther than `gap` from a picked one."""
    points = points[:: 1 + len(points) // 2000]
    picked = [int(points[:, 2].argmax())]
    distance = (points - points[picked[0]]).norm(dim=1)
    while distance.max() > gap:
        picked.append(int(distance.argmax()))
        distance = distance.minimum((points - points[picked[-1]]).norm(dim=1))
    return points[picked]
