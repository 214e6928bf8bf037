"""What a picture says about a head: where its landmarks and its outline should be."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..face import numbering
from ..face.face import Face
from ..pixels import smoothstep
from ..render.camera import Camera
from .landmark_errors import PATTERNS, landmark_errors
from .mesh import vertex_normals
from .template import Anchors, Template

SIGMA = dict(
    feature=0.0004,
    plain=0.001,
    pin=0.0002,
    depth=0.003,
    outline=0.001,
    hair=0.002,
    pattern=1.0,
    noise=3.0,
    bias=1.0,
)
_SHUT = 0.15  # of an eye's width; narrow open eyes have 0.25
_RAYS = 120
_SEARCH = 0.035  # metres to each side of the outline
# The landmarks that lie on edges which the detector can see; it guesses the rest.
FEATURES = [
    *numbering.EYE["left"], *numbering.EYE["right"], *numbering.BROW["left"], *numbering.BROW["right"],
    *numbering.LIPS, *numbering.MOUTH, *numbering.NOSE_BASE, numbering.NOSE_TIP,
]  # fmt: skip
# A drawing has these only as a hint, or not at all.
_SKETCHED = [*numbering.BROW["left"], *numbering.BROW["right"], *numbering.LIPS, *numbering.NOSE_BASE]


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


@dataclass(frozen=True, eq=False)
class Sighting:
    """A head's current shape through a camera."""

    template: Template
    vertices: Tensor  # [V,3]
    normals: Tensor  # [V,3]
    camera: Camera

    @cached_property
    def landmarks(self) -> Tensor:
        """[468,3]"""
        return self.template.landmarks[: numbering.ON_SKIN].on(self.vertices)

    @cached_property
    def pixels_per_metre(self) -> float:
        return self.camera.focal / float(self.camera.project(self.landmarks.mean(0))[2])

    def measure(self, points: Tensor) -> Tensor:
        """`points` [N,3] in metres across the picture and behind the middle of the face."""
        distance, middle = ((each - self.camera.position).norm(dim=1) for each in (points, self.landmarks))
        across = self.camera.project(points)[:, :2] / self.pixels_per_metre
        return torch.cat([across, distance[:, None] - middle.mean()], 1)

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


def sight(template: Template, vertices: Tensor, camera: Camera) -> Sighting:
    normals = vertex_normals(vertices, template.triangles[template.faces_of("skin")])
    return Sighting(template, vertices, normals, camera)


def landmark_matches(face: Face, sighting: Sighting) -> Matches:
    """The landmarks on the skin, less the error that the detector is known to make."""
    count, detected = numbering.ON_SKIN, 1 - face.stylized
    errors = landmark_errors(sighting.camera, sighting.landmarks.mean(0))
    depths = torch.zeros(count) if face.depths is None else face.depths[:count] - face.depths[:count].mean()
    found = torch.cat([face.landmarks[:count], depths[:, None]], 1) / sighting.pixels_per_metre
    targets = found - errors.bias * detected * SIGMA["bias"]
    free_depth = pad(
        torch.stack([torch.full((count,), 0.01), found[:, 2] * SIGMA.get("gain", 0.03)], 1)[:, None],
        (0, 0, 2, 0),
    )
    patterns = torch.cat([errors.patterns.permute(1, 2, 0) * SIGMA["pattern"], free_depth], 2)

    floor = torch.tensor(
        [SIGMA["plain"] * (1 + 3 * face.stylized + 8 * face.drawn)] * 2 + [SIGMA["depth"]]
    ).repeat(count, 1)
    floor[FEATURES, :2] = SIGMA["feature"]
    floor[_SKETCHED, :2] += 0.004 * face.drawn
    floor[numbering.OVAL, :2] = SIGMA["plain"]
    trust = (face.weights[:count] * _shown(sighting))[:, None] / torch.hypot(
        floor, errors.noise * SIGMA["noise"]
    )
    trust[:, 2] *= 0 if face.depths is None else detected**2
    for side in shut_eyes(face):  # the blink takes the upper lid all the way, wherever it was detected
        trust[numbering.UPPER_LID[side][1:-1]] = 0
    pinned = [index for index in face.pins if index < count]
    trust[pinned, :2], targets[pinned, :2], patterns[pinned, :2] = 1 / SIGMA["pin"], found[pinned, :2], 0
    matches = Matches(sighting.template.landmarks[:count], targets, torch.diag_embed(trust), patterns)
    drawn = [index for index in numbering.OVAL if face.stylized > 0.5 or index in face.pins]
    return _slid_to_edge(matches, torch.tensor(drawn, dtype=torch.long), sighting)


def shut_eyes(face: Face) -> list[str]:
    """The sides whose lids meet. The detector never quite closes them."""
    sides = []
    for side, upper in numbering.UPPER_LID.items():
        top, bottom, outer, inner = face.landmarks[
            [upper[4], numbering.LOWER_LID[side][4], upper[0], upper[-1]]
        ]
        if (top - bottom).norm() < _SHUT * (outer - inner).norm():
            sides.append(side)
    return sides


def hair_closeness(face: Face, sighting: Sighting) -> float:
    """1 if the hair's outline is about where a skull's would be, falling to 0 for hair with volume."""
    index, _, _, gap, found = _edge(face, sighting)
    thickness = gap.masked_fill(~found, _SEARCH)[sighting.template.regions["scalp"][index] > 0.5]
    return (
        float(smoothstep(SIGMA.get("thick", 0.016), 0.006, thickness.quantile(0.75))) if len(thickness) else 0
    )


def outline_matches(face: Face, sighting: Sighting, close_hair: float) -> Matches:
    """Where the head's edge meets the background."""
    regions, scale = sighting.template.regions, sighting.pixels_per_metre
    index, edge, outward, gap, found = _edge(face, sighting)
    skin, hair = (face.mask_at(name, edge - outward * 0.003 * scale) for name in ("skin", "hair"))
    neck, ears = regions["neck"][index], regions["ears"][index]
    # An ear that is a little higher or lower than the mesh's must not pull the skull or the jaw out.
    to_ears = torch.cdist(edge, edge).masked_fill(ears < 0.5, torch.inf).amin(1) / scale if len(edge) else gap
    clear = smoothstep(0.008, 0.022, to_ears).maximum(ears * 0.6).maximum(gap < 0)
    bare = smoothstep(0.4, 0.8, skin) * (1 - 0.8 * neck) / SIGMA["outline"]
    # Well outside the detected jaw, the edge is a beard's.
    points, marks = sighting.vertices[index], sighting.landmarks[numbering.CHEEKS[0]]
    jaw = (points[:, 1] < marks[1] - 0.02) & (points[:, 2] > marks[2] - 0.04) & (ears < 0.1)
    bare *= 1 - jaw * smoothstep(0.008, 0.014, torch.cdist(edge, face.landmarks).amin(1) / scale)
    covered = smoothstep(0.3, 0.7, hair) * regions["scalp"][index] * close_hair / SIGMA["hair"]
    # Whatever covers it, the head cannot stick out into the background.
    sticks_out = (gap < 0) * (1 - neck) / SIGMA["hair"]
    trust = torch.stack([bare, covered, sticks_out]).amax(0) * found * clear
    pulls = _along(outward) * trust[:, None, None]
    return Matches(
        _at_vertices(index), pad(edge / scale, (0, 1)), pulls, torch.zeros(len(index), 3, PATTERNS)
    )


def _edge(face: Face, sighting: Sighting) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Looks for the person's edge from the head's own.

    Gives the rim's vertices [N], the edge in pixels [N,2], the way out [N,2], how many metres out the
    edge lies [N], and whether it was found [N].
    """
    scale = sighting.pixels_per_metre
    index, xy, outward = sighting.rim(sighting.template.regions["skin"] > 0.5)
    steps = torch.linspace(-_SEARCH, _SEARCH, 141)
    person = face.mask_at("person", xy[:, None] + outward[:, None] * steps[:, None] * scale)
    leaving = (person[:, :-1] >= 0.5) & (person[:, 1:] < 0.5)
    step = steps[:-1].abs().expand_as(leaving).masked_fill(~leaving, 1).argmin(1, keepdim=True)
    before, after = person.gather(1, step)[:, 0], person.gather(1, step + 1)[:, 0]
    gap = steps[step[:, 0]] + (steps[1] - steps[0]) * (before - 0.5) / (before - after).clamp(min=1e-3)
    gap = gap * leaving.any(1)
    edge = xy + outward * gap[:, None] * scale
    corner, far = xy.new_tensor(face.window).view(2, 2)
    framed = torch.minimum(edge - corner, far - edge).amin(1) > 2 + 0.002 * scale
    return index, edge, outward, gap, leaving.any(1) & framed


def _slid_to_edge(matches: Matches, oval: Tensor, sighting: Sighting) -> Matches:
    """Ties those of the `oval` landmarks that turn away to the face's present edge, where a hand drew them."""
    anchors = matches.anchors
    towards = sighting.camera.towards(sighting.landmarks[oval])
    oval = oval[(anchors[oval].on(sighting.normals) * towards).sum(1) < 0.3]
    if not len(oval):
        return matches
    index, xy, outward = sighting.rim(sighting.template.regions["face"] > 0.05)
    if not len(index):
        return matches
    nearest = torch.cdist(matches.targets[oval, :2], xy / sighting.pixels_per_metre).argmin(1)
    slid = _at_vertices(index[nearest])
    anchors = Anchors(
        anchors.corners.index_copy(0, oval, slid.corners), anchors.weights.index_copy(0, oval, slid.weights)
    )
    trust = matches.pulls[oval, 0, 0] / _shown(sighting)[oval]
    pulls = matches.pulls.index_copy(0, oval, _along(outward[nearest]) * trust[:, None, None])
    return Matches(anchors, matches.targets, pulls, matches.patterns.index_fill(0, oval, 0))


def _shown(sighting: Sighting) -> Tensor:
    """Less than 1 for landmarks on the far side of a turned head, which the detector only guesses: [468]."""
    points = sighting.landmarks
    axis = points.mean(0) - points.new_tensor([0, 0, 0.06])
    around = normalize((points - axis) * points.new_tensor([1, 0.3, 1]), dim=1)
    facing = (around * sighting.camera.towards(points)).sum(1)
    return 0.01 + 0.19 * smoothstep(-0.55, -0.25, facing) + 0.8 * smoothstep(-0.2, 0.25, facing)


def _at_vertices(index: Tensor) -> Anchors:
    return Anchors(index[:, None].expand(-1, 3), torch.full((len(index), 3), 1 / 3))


def _along(directions: Tensor) -> Tensor:
    """Projections [N,3,3] onto unit `directions` [N,2] in the picture."""
    directions = pad(directions, (0, 1))
    return directions[:, :, None] * directions[:, None]
