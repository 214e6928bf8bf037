"""The last step of a fit: slides the skin across the picture until lids, lips and outline land."""

import torch
from torch import Tensor

from ..face import numbering
from ..face.face import Face
from .bumps import gaussian
from .landmark_matches import FEATURES, landmark_matches
from .outline_matches import outline_matches
from .sighting import Sighting
from .template import Template

# Radius and standard deviation of the slide, in metres, at each scale.
_SCALES = ((0.02, 0.0003), (0.006, 0.0007))


def landing_offsets(face: Face, sighting: Sighting, shut_lips: bool, slack: float = 1) -> Tensor:
    """Offsets [V,3] parallel to the picture: the mean of a Gaussian process through the matches.

    With `shut_lips` both lips move alike, so that a closed mouth stays closed.
    """
    template, camera = sighting.template, sighting.camera
    matches = landmark_matches(face, sighting) + outline_matches(face, sighting, 0)
    keep = torch.arange(len(matches.targets)) >= numbering.ON_SKIN
    keep[FEATURES + [index for index in face.pins if index < numbering.ON_SKIN]] = True
    keep[numbering.OVAL] |= face.stylized > 0.5
    anchors, pulls = matches.anchors[keep], matches.pulls[keep, :2, :2]
    miss = (matches.targets[keep] - sighting.measure(anchors.on(sighting.vertices)))[:, :2]

    places = template.vertices if shut_lips else _parted(template)
    moving = template.vertices_of("skin", "sockets", "mouth")
    freedom = max(1 + 2 * face.stylized, slack)
    kernel = sum(
        gaussian(places[moving], anchors.on(places), radius) * (size * freedom) ** 2
        for radius, size in _SCALES
    )
    among = sum(
        gaussian(anchors.on(places), anchors.on(places), radius) * (size * freedom) ** 2
        for radius, size in _SCALES
    )
    # A match far beyond what the solver reached is more likely wrong than right.
    pulls = pulls * 2 / (1 + (miss.norm(dim=1) / (0.004 * freedom)) ** 2)[:, None, None]
    system = torch.einsum("nab,nm,mcb->namc", pulls, among, pulls).flatten(2).flatten(0, 1)
    solved = torch.linalg.solve(system + torch.eye(len(system)), (pulls @ miss[..., None]).flatten())
    slide = kernel @ (pulls.mT @ solved.view(-1, 2, 1))[..., 0]
    offsets = torch.zeros_like(places)
    offsets[moving] = slide * torch.tensor([1, -1]) @ camera.rotation[:2]
    return offsets


def _parted(template: Template) -> Tensor:
    """The template with its mouth open, so that the lips are not each other's neighbours."""
    if "jawOpen" not in template.expression_names:
        return template.vertices
    return template.vertices + 0.6 * template.expressions[template.expression_names.index("jawOpen")]
