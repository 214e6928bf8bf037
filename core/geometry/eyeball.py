"""Eyeballs: each is a unit ball that looks along +Z, stretched and placed by an affine map."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from .template import Template

EYES = {"eye_right": "right", "eye_left": "left"}  # part, and its side in `face.numbering`
_UV_RADIUS = 0.49


@dataclass(frozen=True, eq=False)
class Eyeball:
    vertex: Tensor  # [N] its vertices in the template
    local: Tensor  # [N,3] where they lie on the unit ball
    centre: Tensor  # [3]
    axes: Tensor  # [3,3] the ball's X, Y and Z in the world, as rows

    @cached_property
    def inverse(self) -> Tensor:
        return torch.linalg.inv(self.axes.cpu()).to(self.axes.device)

    def to_local(self, points: Tensor) -> Tensor:
        return (points - self.centre) @ self.inverse

    def to_world(self, local: Tensor) -> Tensor:
        return local @ self.axes + self.centre

    def hit(self, origin: Tensor, direction: Tensor) -> Tensor:
        """Where a ray [3] first meets the ball, or comes nearest to it: a local unit vector [3]."""
        origin, direction = self.to_local(origin), normalize(direction @ self.inverse, dim=0)
        nearest = origin - direction * origin.dot(direction)
        return normalize(nearest - direction * (1 - nearest.dot(nearest)).clamp(min=0).sqrt(), dim=0)

    def pivot(self) -> Tensor:
        """The point [3] to turn it about: the centre of the sphere that best fits its front."""
        return _sphere(self.to_world(self.local[self.local[:, 2] > 0.2]))[0]


@lru_cache(maxsize=4)
def rest_eyeballs(template: Template) -> dict[str, Eyeball]:
    """The template's own eyeballs by part; there may be none."""
    balls = {}
    for part in EYES:
        if len(vertex := template.vertices_of(part).nonzero()[:, 0]):
            points = template.vertices[vertex]
            centre, radius = _sphere(points)
            balls[part] = Eyeball(vertex, (points - centre) / radius, centre, radius.expand(3).diag())
    return balls


def eyeballs(template: Template, vertices: Tensor) -> dict[str, Eyeball]:
    """The eyeballs of a head with `vertices` [V,3], by part."""
    balls = {}
    for part, rest in rest_eyeballs(template).items():
        affine = _least_squares(pad(rest.local, (0, 1), value=1), vertices[rest.vertex])
        balls[part] = Eyeball(rest.vertex, rest.local, affine[3], affine[:3])
    return balls


def turned(local: Tensor, towards: Tensor) -> Tensor:
    """`local` [...,3] after the shortest turn that takes +Z to the unit vector `towards` [3]."""
    axis = torch.stack([-towards[1], towards[0], torch.zeros_like(towards[0])]).expand_as(local)
    once = torch.linalg.cross(axis, local)
    return local + once + torch.linalg.cross(axis, once) / (1 + towards[2])


def eye_uvs(corners: Tensor) -> Tensor:
    """UVs [P,4,2] for polygons' local `corners` [P,4,3]: a disc that is mostly the eye's front."""
    across = corners[..., :2]
    angle = torch.atan2(across.norm(dim=-1), corners[..., 2])
    # The back pole is the whole rim, and each polygon there takes its own part of it.
    across = across.where(angle[..., None] < math.pi - 1e-3, across.mean(1, keepdim=True))
    radius = _UV_RADIUS * angle.tanh() / math.tanh(math.pi)
    return 0.5 + normalize(across, dim=-1) * radius[..., None] * across.new_tensor([1, -1])


def eye_directions(uvs: Tensor) -> Tensor:
    """The local unit vectors [...,3] at `uvs` [...,2]: the inverse of `eye_uvs`."""
    across = (uvs - 0.5) * uvs.new_tensor([1, -1])
    radius = across.norm(dim=-1, keepdim=True)
    angle = ((radius / _UV_RADIUS).clamp(max=1) * math.tanh(math.pi)).atanh()
    return torch.cat([across / radius.clamp(min=1e-9) * angle.sin(), angle.cos()], -1)


def _sphere(points: Tensor) -> tuple[Tensor, Tensor]:
    """The centre [3] and radius of the sphere nearest to `points` [N,3]."""
    middle = points.mean(0)
    near = points - middle
    centre = _least_squares(pad(2 * near, (0, 1), value=1), near.square().sum(1, keepdim=True))[:3, 0]
    return middle + centre, (near - centre).norm(dim=1).mean()


def _least_squares(matrix: Tensor, target: Tensor) -> Tensor:
    solution = torch.linalg.lstsq(matrix.cpu().double(), target.cpu().double(), driver="gelsd").solution
    return solution.to(target.dtype).to(target.device)
