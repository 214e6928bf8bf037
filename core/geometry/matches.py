"""What a picture says about a head: where its landmarks and its outline should be."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..face import numbering
from ..face.face import Face
from ..pixels import smoothstep
from ..render.camera import Camera
from .template import Anchors, Template

SIGMA = {
    "feature": 0.0007,
    "brow": 0.0015,
    "nose": 0.001,
    "plain": 0.0025,
    "oval": 0.0025,
    "pin": 0.0002,
    "depth": 0.006,
    "outline": 0.001,
    "hair": 0.002,
}
_RAYS = 120
_SEARCH = 0.035  # metres to each side of the outline


@dataclass(frozen=True, eq=False)
class Matches:
    """Points on the head and where they belong in a picture."""

    anchors: Anchors  # [N]
    targets: Tensor  # [N,2] pixels
    pulls: Tensor  # [N,2,2] turns an error in metres across the picture into standard deviations

    def __add__(self, other: "Matches") -> "Matches":
        corners = torch.cat([self.anchors.corners, other.anchors.corners])
        weights = torch.cat([self.anchors.weights, other.anchors.weights])
        targets, pulls = torch.cat([self.targets, other.targets]), torch.cat([self.pulls, other.pulls])
        return Matches(Anchors(corners, weights), targets, pulls)


@dataclass(frozen=True, eq=False)
class Sighting:
    """A head's current shape through a camera."""

    template: Template
    vertices: Tensor  # [V,3]
    normals: Tensor  # [V,3]
    camera: Camera

    @property
    def pixels_per_metre(self) -> float:
        middle = self.template.landmarks.on(self.vertices).mean(0)
        return self.camera.focal / float(self.camera.project(middle)[2])

    def facing(self, anchors: Anchors) -> Tensor:
        """The cosine between the surface and the way to the camera: [N]."""
        return (anchors.on(self.normals) * self.camera.towards(anchors.on(self.vertices))).sum(1)

    def rim(self, where: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outermost of the vertices in `where` [V], all round: indices, pixels and outward normals."""
        index = where.nonzero()[:, 0]
        xy = self.camera.project(self.vertices[index])[:, :2]
        offset = xy - (xy.amin(0) + xy.amax(0)) / 2
        ray = (torch.atan2(offset[:, 1], offset[:, 0]) * (_RAYS / math.tau)).floor().long() % _RAYS
        reach = offset.norm(dim=1)
        outermost = reach == reach.new_zeros(_RAYS).scatter_reduce(0, ray, reach, "amax")[ray]
        index, xy = index[outermost], xy[outermost]
        towards = self.camera.towards(self.vertices[index])
        grazing = (self.normals[index] * towards).sum(1).abs() < 0.35
        index, xy = index[grazing], xy[grazing]
        ahead = self.camera.project(self.vertices[index] + self.normals[index] * 1e-3)[:, :2]
        return index, xy, normalize(ahead - xy, dim=1)


def landmark_matches(face: Face, sighting: Sighting) -> Matches:
    """The landmarks on the skin. Those of the oval slide to the face's edge once they turn away."""
    anchors = sighting.template.landmarks[: numbering.ON_SKIN]
    targets = face.landmarks[: numbering.ON_SKIN].clone()
    facing = sighting.facing(anchors)
    trust = face.weights[: numbering.ON_SKIN] * _shown(sighting) / _deviations()
    pinned = [index for index in face.pins if index < numbering.ON_SKIN]
    trust[pinned] = 1 / SIGMA["pin"]
    pulls = trust[:, None, None] * torch.eye(2)
    corners, weights = anchors.corners.clone(), anchors.weights.clone()

    regions = sighting.template.regions
    index, xy, outward = sighting.rim(regions["face"] > 0.05)
    oval = torch.tensor(numbering.OVAL)
    oval = oval[facing[oval] < 0.1]
    if len(index) and len(oval):
        nearest = torch.cdist(targets[oval], xy).argmin(1)
        corners[oval], weights[oval] = index[nearest, None], 1 / 3
        trust = face.weights / SIGMA["oval"]
        trust[pinned] = 1 / SIGMA["pin"]
        pulls[oval] = _along(outward[nearest]) * trust[oval, None, None]
    return Matches(Anchors(corners, weights), targets, pulls)


def outline_matches(face: Face, sighting: Sighting) -> Matches:
    """Where the head's edge meets the background. Hair counts only as far as it lies close."""
    regions, scale = sighting.template.regions, sighting.pixels_per_metre
    index, xy, outward = sighting.rim(regions["skin"] > 0.5)
    steps = torch.linspace(-_SEARCH, _SEARCH, 141)
    person = face.mask_at("person", xy[:, None] + outward[:, None] * steps[:, None] * scale)
    leaving = (person[:, :-1] >= 0.5) & (person[:, 1:] < 0.5)
    step = steps[:-1].abs().expand_as(leaving).masked_fill(~leaving, 1).argmin(1, keepdim=True)
    before, after = person.gather(1, step)[:, 0], person.gather(1, step + 1)[:, 0]
    gap = steps[step[:, 0]] + (steps[1] - steps[0]) * (before - 0.5) / (before - after).clamp(min=1e-3)
    gap = gap * leaving.any(1)
    targets = xy + outward * gap[:, None] * scale

    left, top, right, bottom = face.window
    inset = torch.minimum(targets - xy.new_tensor([left, top]), xy.new_tensor([right, bottom]) - targets)
    found = leaving.any(1) & (inset.amin(1) > 2 + 0.002 * scale)
    within = targets - outward * 0.004 * scale
    skin, hair = face.mask_at("skin", within), face.mask_at("hair", within)
    on_scalp = regions["scalp"][index]

    thick = gap.masked_fill(~found, _SEARCH)[on_scalp > 0.5]
    close = smoothstep(0.022, 0.01, thick.quantile(0.7)) if len(thick) else 0
    bare = smoothstep(0.4, 0.8, skin) / SIGMA["outline"] * (1 - 0.8 * regions["neck"][index])
    covered = smoothstep(0.3, 0.7, hair) * on_scalp * close / SIGMA["hair"]
    # Whatever covers it, the head cannot stick out into the background.
    sticks_out = (gap < 0) * (1 - regions["neck"][index]) / SIGMA["hair"]
    trust = torch.stack([bare, covered, sticks_out]).amax(0) * found
    anchors = Anchors(index[:, None].expand(-1, 3), torch.full((len(index), 3), 1 / 3))
    return Matches(anchors, targets, _along(outward) * trust[:, None, None])


def _shown(sighting: Sighting) -> Tensor:
    """Less than 1 for landmarks on the far side of a turned head, which the detector only guesses: [468]."""
    points = sighting.template.landmarks[: numbering.ON_SKIN].on(sighting.vertices)
    axis = points.mean(0) - points.new_tensor([0, 0, 0.06])
    around = normalize((points - axis) * points.new_tensor([1, 0.3, 1]), dim=1)
    return 0.1 + 0.9 * smoothstep(-0.1, 0.35, (around * sighting.camera.towards(points)).sum(1))


def _along(directions: Tensor) -> Tensor:
    """Projections [N,2,2] onto unit `directions` [N,2]."""
    return directions[:, :, None] * directions[:, None]


def _deviations() -> Tensor:
    """How far each landmark may be off, in metres: the detector sees edges, and guesses plain skin."""
    deviations = torch.full((numbering.ON_SKIN,), SIGMA["plain"])
    deviations[numbering.OVAL] = SIGMA["oval"]
    deviations[[*numbering.BROW["left"], *numbering.BROW["right"]]] = SIGMA["brow"]
    deviations[[*numbering.NOSE_BASE, numbering.NOSE_TIP]] = SIGMA["nose"]
    deviations[numbering.EYE["left"] + numbering.EYE["right"] + numbering.LIPS + numbering.MOUTH] = SIGMA[
        "feature"
    ]
    return deviations
