"""Where a head's landmarks should lie in a picture."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..face import numbering
from ..face.face import Face
from ..pixels import smoothstep
from .expression_prior import shut_eyes
from .landmark_errors import landmark_errors
from .matches import Matches, along
from .sighting import Sighting
from .template import Anchors

# Standard deviations in metres, on top of the detector's measured noise.
_FEATURE, _PLAIN, _DEPTH, _PIN = 0.0006, 0.001, 0.025, 0.0002  # its depths are little more than a mean face
_NOISE_GAIN = 5.5  # it errs more on people than on the renders that it was measured on
# The landmarks that lie on edges which the detector can see; it guesses the rest.
FEATURES = [
    *numbering.EYE["left"], *numbering.EYE["right"], *numbering.BROW["left"], *numbering.BROW["right"],
    *numbering.LIPS, *numbering.MOUTH, *numbering.NOSE_BASE, numbering.NOSE_TIP,
]  # fmt: skip
# A drawing has these only as a hint, or not at all.
_SKETCHED = [*numbering.BROW["left"], *numbering.BROW["right"], *numbering.LIPS, *numbering.NOSE_BASE]


def landmark_matches(face: Face, sighting: Sighting) -> Matches:
    """The landmarks on the skin, less the error that the detector is known to make."""
    count, detected = numbering.ON_SKIN, 1 - face.stylized
    errors = landmark_errors(sighting.camera, sighting.landmarks.mean(0))
    depths = torch.zeros(count) if face.depths is None else face.depths[:count] - face.depths[:count].mean()
    found = torch.cat([face.landmarks[:count], depths[:, None]], 1) / sighting.pixels_per_metre
    targets = found - errors.bias * detected
    free_depth = torch.stack([torch.full((count,), 0.01), found[:, 2] * 0.03], 1)
    patterns = torch.cat([errors.patterns.permute(1, 2, 0), pad(free_depth[:, None], (0, 0, 2, 0))], 2)

    plain = _PLAIN * (1 + 3 * face.stylized + 8 * face.drawn)
    floor = torch.tensor([plain, plain, _DEPTH]).repeat(count, 1)
    floor[FEATURES, :2] = _FEATURE
    floor[_SKETCHED, :2] += 0.004 * face.drawn
    floor[numbering.OVAL, :2] = _PLAIN
    trust = (face.weights[:count] * _shown(sighting))[:, None] / floor.hypot(errors.noise * _NOISE_GAIN)
    trust[:, 2] *= 0 if face.depths is None else detected**2
    for side in shut_eyes(face):  # the blink takes the upper lid all the way, wherever it was detected
        trust[numbering.UPPER_LID[side][1:-1]] = 0
    pinned = [index for index in face.pins if index < count]
    trust[pinned, :2], targets[pinned, :2], patterns[pinned, :2] = 1 / _PIN, found[pinned, :2], 0
    matches = Matches(sighting.template.landmarks[:count], targets, torch.diag_embed(trust), patterns)
    drawn = [index for index in numbering.OVAL if face.stylized > 0.5 or index in face.pins]
    return _slid_to_edge(matches, torch.tensor(drawn, dtype=torch.long), sighting)


def _slid_to_edge(matches: Matches, oval: Tensor, sighting: Sighting) -> Matches:
    """Ties those of the `oval` landmarks that turn away to the face's present edge, as a hand draws it."""
    anchors = matches.anchors
    towards = sighting.camera.towards(sighting.landmarks[oval])
    oval = oval[(anchors[oval].on(sighting.normals) * towards).sum(1) < 0.3]
    if not len(oval):
        return matches
    index, xy, outward = sighting.rim(sighting.template.regions["face"] > 0.05)
    if not len(index):
        return matches
    nearest = torch.cdist(matches.targets[oval, :2], xy / sighting.pixels_per_metre).argmin(1)
    slid = Anchors.at(index[nearest])
    anchors = Anchors(
        anchors.corners.index_copy(0, oval, slid.corners), anchors.weights.index_copy(0, oval, slid.weights)
    )
    trust = matches.pulls[oval, 0, 0] / _shown(sighting)[oval]
    pulls = matches.pulls.index_copy(0, oval, along(outward[nearest]) * trust[:, None, None])
    return Matches(anchors, matches.targets, pulls, matches.patterns.index_fill(0, oval, 0))


def _shown(sighting: Sighting) -> Tensor:
    """Less than 1 for landmarks on the far side of a turned head, which the detector only guesses: [468]."""
    points = sighting.landmarks
    axis = points.mean(0) - points.new_tensor([0, 0, 0.06])
    around = normalize((points - axis) * points.new_tensor([1, 0.3, 1]), dim=1)
    facing = (around * sighting.camera.towards(points)).sum(1)
    return 0.01 + 0.19 * smoothstep(-0.55, -0.25, facing) + 0.8 * smoothstep(-0.2, 0.25, facing)
