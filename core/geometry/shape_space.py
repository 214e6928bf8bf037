"""The shapes that a fit can reach: the template's identity modes, then a smooth free-form layer."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from ..face import numbering
from ..pixels import smoothstep
from .bumps import gaussian, spaced
from .cartoon import cartoon_offsets
from .template import Anchors, Template

# Radius of the bumps, their standard deviation on a human head, and whether only the face has them.
_LAYERS = ((0.06, 0.0012, False), (0.028, 0.0007, False), (0.013, 0.0005, True))
_IDENTITY_SPREAD = 0.45  # the modes come from sliders, which vary more than people do
_SKULL_SPREAD = 0.09  # of the skull's size against the face's
_SKULL_LIMIT = 1.5


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """A code [D] holds the modes, then the x, y and z of each bump, all in standard deviations."""

    template: Template
    modes: Tensor  # [K,V,3]
    bumps: Tensor  # [3,V,M] along each axis; mirrored, so the head stays symmetric

    @property
    def size(self) -> int:
        return len(self.modes) + 3 * self.bumps.shape[2]

    @cached_property
    def cartoon(self) -> Tensor:
        """[V,3] where the fit of a drawn face starts."""
        return cartoon_offsets(self.template)

    def deviations(self, boldness: float) -> Tensor:
        """The prior [D]. `boldness` frees only what a front view shows, so that the depth stays a head's."""
        along = torch.tensor([boldness, boldness, 1]).repeat_interleave(self.bumps.shape[2])
        return torch.cat([torch.ones(len(self.modes)), along])

    def within_reason(self, code: Tensor) -> Tensor:
        """`code` with a skull that no hood or helmet, taken for skin, has blown up."""
        skull = len(self.modes) - 1
        return code.index_fill(0, torch.tensor(skull), code[skull].clamp(-_SKULL_LIMIT, _SKULL_LIMIT))

    def offsets(self, code: Tensor) -> Tensor:
        """[V,3]"""
        modes = len(self.modes)
        free_form = (self.bumps @ code[modes:].view(3, -1, 1))[..., 0].T
        return torch.tensordot(code[:modes], self.modes, 1) + free_form

    def jacobian(self, anchors: Anchors, directions: Tensor) -> Tensor:
        """How far the code moves N anchors along `directions` [N,R,3]: [N,R,D]."""
        identity = directions @ anchors.on(self.modes).permute(1, 2, 0)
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
        centres = spaced(points[where], radius * 1.1)
        near.append(gaussian(points, centres, radius) * deviation)
        far.append(gaussian(mirrored, centres, radius) * deviation)
    ear = _ear_shapes(template)
    own, other = torch.cat([*near, ear], 1), torch.cat([*far, ear[template.mirror]], 1)
    modes = torch.cat([template.identity * _IDENTITY_SPREAD, _skull_growth(template)[None] * _SKULL_SPREAD])
    return ShapeSpace(template, modes, torch.stack([own - other, own + other, own + other]))


def _skull_growth(template: Template) -> Tensor:
    """Offsets [V,3] that scale the skull alone. One that is wide and tall in a picture is long too."""
    nose = template.landmarks.on(template.vertices)[numbering.NOSE_TIP]
    skull = smoothstep(0.04, 0.14, (template.vertices - nose).norm(dim=1)) * (1 - template.regions["neck"])
    return (template.vertices - nose - nose.new_tensor([0, 0.012, -0.068])) * skull[:, None]


def _ear_shapes(template: Template) -> Tensor:
    """How the left ear slides, sticks out and grows taller [V,3], so that the skull need not."""
    points = template.vertices
    ear = (template.regions["ears"] > 0.5) & (points[:, 0] > 0)
    if not ear.any():
        return points.new_zeros(len(points), 0)
    near = smoothstep(0.02, 0, torch.cdist(points, points[ear][::8]).amin(1))
    front = points[ear, 2].max()
    flap = template.regions["ears"] * (points[:, 0] > 0) * smoothstep(0.002, 0.035, front - points[:, 2])
    height = points[:, 1] - points[ear, 1].mean()
    return torch.stack([near * 0.001, flap * 0.004, flap * height * 0.08], 1)
