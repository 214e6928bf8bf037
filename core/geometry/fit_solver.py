"""Gauss-Newton over one shape, and a camera and an expression for each picture. It runs on the CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import pad

from ..face import numbering
from ..face.face import Face
from ..progress import Progress
from ..render.camera import Camera
from .bounded import bounded_minimum
from .expression_prior import expression_prior
from .landmark_errors import PATTERNS
from .landmark_matches import landmark_matches
from .matches import Matches
from .outline_matches import ear_tip_matches, hair_closeness, outline_matches
from .shading import shading_rows
from .shape_space import ShapeSpace
from .sighting import Sighting, sight
from .template import Template

_STEPS = 8
_FIRST_OUTLINE_STEP, _FIRST_SHADING_STEP = 3, 5
_OUTLIER = 3.0  # standard deviations from which a match counts for less
_DISTANCE_SPREAD = 0.15  # of its log. It is tight because a near lens and a long nose look alike
_USUAL_DISTANCE = 1.0  # metres from the camera
_DRAWN_PITCH = 0.01  # radians
_NECK_SWAY = 0.012  # metres, one standard deviation at the base of the neck
# A pose's unknowns: turn, shift, a dolly that keeps the face's size, sway, quirks, then the expression.
_UNBOUNDED = (3, 3, 1, 3, PATTERNS)


@dataclass(frozen=True, eq=False)
class Pose:
    """What belongs to one picture."""

    camera: Camera
    expression: Tensor  # [E] in 0..1
    sway: Tensor  # [3] of the neck against the head, in standard deviations
    quirks: Tensor  # [K] how much of each of its usual errors the detector made
    close_hair: float = 0  # 1 where the hair's outline is the skull's

    def offsets(self, template: Template) -> Tensor:
        """[V,3]"""
        return torch.tensordot(self.expression, template.expressions, 1) + self.neck_offsets(template)

    def neck_offsets(self, template: Template) -> Tensor:
        return template.regions["neck"][:, None] * self.sway * _NECK_SWAY


def solve(
    space: ShapeSpace, faces: Sequence[Face], progress: Progress, rigid: bool = False
) -> tuple[Tensor, list[Pose]]:
    """The neutral vertices [V,3] and each picture's pose. A `rigid` head keeps the template's shape."""
    template = space.template
    stylized = 0 if rigid else sum(face.stylized for face in faces) / len(faces)
    start = template.vertices + stylized * space.cartoon
    at_rest = torch.zeros(len(template.expressions)), torch.zeros(3), torch.zeros(PATTERNS)
    poses = [Pose(_first_camera(template.landmarks.on(start), face), *at_rest) for face in faces]
    code, sealing = torch.zeros(space.size), _sealed_lips(space)
    stiffness = space.deviations(boldness=1 + 3 * stylized) ** -2
    for step in range(_STEPS):
        progress(step / _STEPS)
        # The camera settles first, so that the shape does not take up its error.
        prior = torch.diag(stiffness * (1e8 if rigid else 1 + 100 / 10**step)) + sealing.T @ sealing
        neutral, rows = start + space.offsets(code), []
        for index, face in enumerate(faces):
            pose = poses[index]
            sighting = sight(template, neutral + pose.offsets(template), pose.camera)
            matches = landmark_matches(face, sighting)
            if step == _FIRST_OUTLINE_STEP:  # judged once, or the skull would creep out to any hair
                poses[index] = pose = replace(pose, close_hair=hair_closeness(face, sighting))
            if step >= _FIRST_OUTLINE_STEP:
                matches += outline_matches(face, sighting, pose.close_hair)
            if step >= _FIRST_OUTLINE_STEP - 1 and face.stylized > 0.2:
                matches += ear_tip_matches(face, sighting)
            by_code, by_pose, errors = _linearised(space, sighting, matches, pose)
            if step >= _FIRST_SHADING_STEP and not rigid and (shading := shading_rows(space, face, sighting)):
                by_code, errors = torch.cat([by_code, shading[0]]), torch.cat([errors, shading[1]])
                by_pose = pad(by_pose, (0, 0, 0, len(shading[1])))
            rows.append((by_code, by_pose, errors))
        change, pose_changes = _step(prior, code, rows, faces, poses, template)
        code = space.within_reason(code + change)
        poses = [_stepped(pose, each) for pose, each in zip(poses, pose_changes, strict=True)]
    return start + space.offsets(code), poses


def _first_camera(points: Tensor, face: Face) -> Camera:
    """From the affine map that takes the head's landmarks, `points` [478,3], to the picture's."""
    weights, seen = face.weights[:, None] + 0.01, face.landmarks * torch.tensor([1, -1])
    middle, seen_middle = ((each * weights).sum(0) / weights.sum() for each in (points, seen))
    fit = torch.linalg.lstsq((points - middle) * weights, (seen - seen_middle) * weights, driver="gelsd")
    left, scales, right = torch.linalg.svd(fit.solution.T, full_matrices=False)
    across, scale = left @ right, float(scales.mean())
    rotation = torch.cat([across, torch.linalg.cross(across[0], across[1])[None]])
    height, width = face.image.shape[:2]
    distance = _likely_distance(face, scale)
    sideways = (seen_middle - torch.tensor([width, -height]) / 2) / scale
    translation = torch.cat([sideways, torch.tensor([-distance])]) - rotation @ middle
    return Camera(rotation, translation, height / 2 / (scale * distance), (height, width))


def _likely_distance(face: Face, pixels_per_metre: float) -> float:
    """A face that is small in its picture is far away, since lenses are seldom very wide."""
    return max(_USUAL_DISTANCE, 0.9 * max(face.image.shape[:2]) / pixels_per_metre)


def _linearised(
    space: ShapeSpace, sighting: Sighting, matches: Matches, pose: Pose
) -> tuple[Tensor, Tensor, Tensor]:
    """How the errors change with the code [R,D] and the pose [R,P], and the errors [R]."""
    template, camera, anchors = space.template, pose.camera, matches.anchors
    points = anchors.on(sighting.vertices)
    turned = points @ camera.rotation.T
    seen = turned + camera.translation
    misses = sighting.measure(points) - matches.targets + matches.patterns @ pose.quirks
    errors = (matches.pulls @ misses[..., None])[..., 0]
    robust = (1 + errors.square().sum(1, keepdim=True) / _OUTLIER**2) ** -0.4
    pulls = matches.pulls * robust[..., None]

    x, y, z = seen.unbind(1)
    one, zero = torch.ones_like(z), torch.zeros_like(z)
    across = torch.stack([one, zero, -x / z, zero, -one, y / z], 1).view(-1, 2, 3)
    across = across * (camera.focal / sighting.pixels_per_metre / -z)[:, None, None]
    by_seen = pulls @ torch.cat([across, torch.nn.functional.normalize(seen, dim=1)[:, None]], 1)
    by_point = by_seen @ camera.rotation
    by_pose = [
        torch.linalg.cross(turned[:, None].expand_as(by_seen), by_seen),
        by_seen,
        pulls[..., :2] @ (across[..., 2:] * -turned[:, None, 2:]),
        by_point * anchors.on(template.regions["neck"][:, None])[..., None] * _NECK_SWAY,
        pulls @ matches.patterns,
        by_point @ anchors.on(template.expressions).permute(1, 2, 0),
    ]
    by_code = space.jacobian(anchors, by_point)
    return by_code.flatten(0, 1), torch.cat(by_pose, 2).flatten(0, 1), (errors * robust).flatten()


def _pose_prior(template: Template, face: Face, pose: Pose) -> tuple[Tensor, Tensor]:
    """The prior's curvature [P,P] and slope [P] at `pose`."""
    curvature, cost = expression_prior(template.expression_names, face)
    distance = -float(pose.camera.translation[2])
    too_far = math.log(distance / _likely_distance(face, pose.camera.focal / distance))
    diagonal = torch.ones(sum(_UNBOUNDED))
    diagonal[6] = (_DISTANCE_SPREAD * (1 - 0.9 * face.stylized)) ** -2
    slopes = [
        torch.zeros(6),
        diagonal[6:7] * too_far,
        pose.sway,
        pose.quirks,
        curvature @ pose.expression + cost,
    ]
    # A drawing says little of its pitch, since its proportions are free. Most are level.
    rotation, level = pose.camera.rotation, face.stylized / _DRAWN_PITCH**2
    diagonal[0] += level
    slopes[0][0] = level * rotation[2, 1] * rotation[1, 1].sign()
    return torch.block_diag(torch.diag(diagonal), curvature), torch.cat(slopes)


def _sealed_lips(space: ShapeSpace) -> Tensor:
    """Rows [R,D] that are 0 while the neutral lips meet as the template's do."""
    lips = numbering.UPPER_LIP_INNER, numbering.LOWER_LIP_INNER
    axes = torch.diag(torch.tensor([1e3, 1e4, 1e3])).expand(len(lips[0]), 3, 3)
    upper, lower = (space.jacobian(space.template.landmarks[lip], axes) for lip in lips)
    return (upper - lower).flatten(0, 1)


def _step(
    prior: Tensor,
    code: Tensor,
    rows: list[tuple[Tensor, Tensor, Tensor]],
    faces: Sequence[Face],
    poses: list[Pose],
    template: Template,
) -> tuple[Tensor, list[Tensor]]:
    """The Newton step for the code and each pose, with the expressions kept within 0..1."""
    hessian, gradient = prior.clone(), prior @ code
    own, coupling, slope, low, high = [], [], [], [], []
    for (by_code, by_pose, errors), face, pose in zip(rows, faces, poses, strict=True):
        curvature, pull = _pose_prior(template, face, pose)
        hessian += by_code.T @ by_code
        gradient += by_code.T @ errors
        own.append(by_pose.T @ by_pose + curvature)
        coupling.append(by_pose.T @ by_code)
        slope.append(by_pose.T @ errors + pull)
        unbounded = torch.full((sum(_UNBOUNDED),), torch.inf)
        low += [-unbounded, -pose.expression]
        high += [unbounded, 1 - pose.expression]
    # The code is eliminated first, which leaves a small problem with bounds.
    coupled = torch.cat([*coupling, gradient[None]]).double()
    solved = torch.cholesky_solve(coupled.T, torch.linalg.cholesky(hessian.double()))
    products = coupled[:-1] @ solved
    reduced, pull = torch.block_diag(*own) - products[:, :-1], torch.cat(slope) - products[:, -1]
    step = bounded_minimum(reduced, pull, torch.cat(low).double(), torch.cat(high).double())
    return (-solved[:, -1] - solved[:, :-1] @ step).float(), list(step.float().chunk(len(poses)))


def _stepped(pose: Pose, change: Tensor) -> Pose:
    turn, shift, dolly, sway, quirks, expression = change.split([*_UNBOUNDED, len(pose.expression)])
    camera, zoom = pose.camera, math.exp(float(dolly.clamp(-0.5, 0.5)))
    camera = replace(
        camera,
        rotation=torch.from_numpy(Rotation.from_rotvec(turn.numpy()).as_matrix()).float() @ camera.rotation,
        translation=(camera.translation + shift) * torch.tensor([1, 1, zoom]),
        half_height=camera.half_height / zoom,
    )
    expression = (pose.expression + expression).clamp(0, 1)
    return Pose(camera, expression, pose.sway + sway, pose.quirks + quirks, pose.close_hair)
