"""What drawn heads have in common, and no single picture of one can show."""

import torch
from torch import Tensor

from ..face import numbering
from ..pixels import smoothstep
from .bumps import gaussian
from .fairing import faired
from .template import Template

# A feature's landmarks, its radius, how much it grows along X, Y and Z, and how far it moves forward.
_FEATURES = (
    (numbering.EYE["left"], 0.02, (0.35, 0.7, 0), -0.003),
    (numbering.EYE["right"], 0.02, (0.35, 0.7, 0), -0.003),
    (numbering.NOSE_BASE, 0.018, (-0.3, -0.2, -0.6), -0.005),
    (numbering.LIPS, 0.024, (-0.2, -0.35, -0.2), 0.002),
)


def cartoon_offsets(template: Template) -> Tensor:
    """Offsets [V,3] to a smooth face with big eyes, a small nose and jaw, and a thin neck."""
    points, marks = template.vertices, template.landmarks.on(template.vertices)
    offsets = torch.zeros_like(points)
    for ring, radius, growth, forward in _FEATURES:
        middle = marks[ring].mean(0, keepdim=True)
        change = (points - middle) * torch.tensor(growth) + torch.tensor([0, 0, forward])
        offsets += gaussian(points, middle, radius) * change

    eyes, chin = marks[numbering.EYE["left"]].mean(0), marks[numbering.CHIN]
    below = (eyes[1] - points[:, 1]).clamp(min=0)
    lower = smoothstep(0.01, float(eyes[1] - chin[1]), below)
    offsets[:, 0] -= 0.25 * lower * points[:, 0]
    offsets[:, 1] += 0.22 * lower.sqrt() * below
    neck = template.regions["neck"]
    axis = neck @ points[:, 2] / neck.sum().clamp(min=1)
    offsets[:, 2] -= lower * (points[:, 2] - axis) * (0.03 + 0.22 * neck)

    # The skull is a ball: tall, with a forehead that bulges, and no deeper than it is wide.
    above, middle = points[:, 1] - eyes[1], template.joints["head"] @ points[:, 2]
    upper = above * smoothstep(-0.02, 0.05, above)
    offsets[:, 1] += 0.14 * upper
    offsets[:, 2] += 0.3 * upper * smoothstep(middle - 0.09, eyes[2], points[:, 2])
    offsets[:, 2] -= 0.12 * (points[:, 2] - middle)
    offsets[:, 0] += (
        0.07 * points[:, 0] * smoothstep(-0.04, 0.05, above) * smoothstep(0.03, 0.07, points[:, 0].abs())
    )
    return faired(template, points + offsets) - points
