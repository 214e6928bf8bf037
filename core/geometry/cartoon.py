"""What drawn heads have in common, and no single picture of one can show."""

import torch
from torch import Tensor

from ..face import numbering
from ..pixels import smoothstep
from .bumps import gaussian
from .template import Template


def cartoon_offsets(template: Template) -> Tensor:
    """Offsets [V,3] to a flat face with big eyes, a small nose and jaw, and a thin neck."""
    points, marks = template.vertices, template.landmarks.on(template.vertices)
    offsets = torch.zeros_like(points)
    offsets[:, 2] = 0.8 * _flattening(template)
    features = [(ring, 0.02, [0.35, 0.7, 0]) for ring in numbering.EYE.values()]
    features += [(numbering.NOSE_BASE, 0.018, [-0.4, -0.25, 0]), (numbering.LIPS, 0.024, [-0.2, -0.35, 0])]
    for ring, radius, growth in features:
        middle = marks[ring].mean(0, keepdim=True)
        offsets += gaussian(points, middle, radius) * (points - middle) * torch.tensor(growth)

    eyes, chin = marks[numbering.EYE["left"]].mean(0), marks[numbering.CHIN]
    below = (eyes[1] - points[:, 1]).clamp(min=0)
    lower = smoothstep(0.01, float(eyes[1] - chin[1]), below)
    offsets[:, 0] -= 0.25 * lower * points[:, 0]
    offsets[:, 1] += 0.22 * lower.sqrt() * below
    neck = template.regions["neck"]
    axis = neck @ points[:, 2] / neck.sum().clamp(min=1)
    offsets[:, 2] -= lower * (points[:, 2] - axis) * (0.08 + 0.17 * neck)

    # The skull is a ball: tall, with an upright forehead, and no deeper than it is wide.
    above, middle = (points[:, 1] - eyes[1]).clamp(min=0), template.joints["head"] @ points[:, 2]
    offsets[:, 1] += 0.12 * above
    offsets[:, 2] += 0.16 * above * smoothstep(middle - 0.03, eyes[2], points[:, 2])
    offsets[:, 2] -= 0.12 * (points[:, 2] - middle)
    return offsets


def _flattening(template: Template) -> Tensor:
    """How far forward [V] each vertex must move to lie on the face's blurred relief."""
    marks = template.landmarks[: numbering.ON_SKIN].on(template.vertices)
    share = 1 / gaussian(marks, marks, 0.01).sum(1)  # landmarks crowd round the eyes and lips

    def blurred(values: Tensor, at: Tensor, radius: float) -> Tensor:
        weights = gaussian(at[:, :2], marks[:, :2], radius) * share
        return weights @ values / weights.sum(1)

    # A blur alone would also flatten the curve of the whole face, so that is taken out first.
    x, y = (marks[:, :2] - marks[:, :2].mean(0)).mul(10).unbind(1)
    terms = torch.stack([torch.ones_like(x), y, x**2, y**2, x**2 * y, x**4], 1) * share[:, None]
    relief = (
        marks[:, 2] - terms @ torch.linalg.lstsq(terms, marks[:, 2] * share, driver="gelsd").solution / share
    )
    inner = smoothstep(0.065, 0.04, template.vertices[:, 0].abs()) * template.regions["face"]
    near = inner.nonzero()[:, 0]
    return torch.zeros_like(inner).index_copy(
        0, near, -blurred(relief, template.vertices[near], 0.004) * inner[near]
    )
