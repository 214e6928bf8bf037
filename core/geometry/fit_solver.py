"""Gauss-Newton over one shape, and a camera and an expression for each picture. It runs on the CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..face import numbering
from ..face.face import Face
from ..progress import Progress
from ..render.camera import Camera
from .expression_prior import expression_prior
from .matches import SIGMA, Matches, Sighting, landmark_matches, outline_matches
from .mesh import vertex_normals
from .shape_space import ShapeSpace
from .template import Template

P = dict(ident=1.0, free=1.0, styl=5.0, dist=0.35, robust=3.0, steps=12)
_USUAL_DISTANCE = 1.0  # metres from the camera
_NECK_SWAY = 0.012  # metres, one standard deviation at the base of the neck
_CAMERA = 7  # turn, shift, and a dolly that keeps the face's size


@dataclass(frozen=True, eq=False)
class Pose:
    """What belongs to one picture."""

    camera: Camera
    expression: Tensor  # [E] in 0..1
    sway: Tensor  # [3] of the neck against the head, in standard deviations

    def offsets(self, template: Template) -> Tensor:
        """[V,3]"""
        return torch.tensordot(self.expression, template.expressions, 1) + self.neck_offsets(template)

    def neck_offsets(self, template: Template) -> Tensor:
        return _neck_reach(template)[:, None] * self.sway


def solve(
    space: ShapeSpace, faces: Sequence[Face], rigid: bool, progress: Progress
) -> tuple[Tensor, list[Pose]]:
    """The neutral vertices [V,3] and each picture's pose. A `rigid` head keeps the template's shape."""
    template, stylized = space.template, max(face.stylized for face in faces)
    poses = [
        Pose(_first_camera(template, face), torch.zeros(len(template.expressions)), torch.zeros(3))
        for face in faces
    ]
    code = torch.zeros(space.size)
    freedom = torch.full_like(code, P["free"] * (1 + P["styl"] * stylized))
    freedom[: len(template.identity)] = P["ident"] * (1 + stylized)
    sealing = _sealed_lips(space)
    for step in range(P["steps"]):
        progress(step / P["steps"])
        neutral = space.vertices(code)
        # The camera settles first, so that the shape does not take up its error.
        stiffness = (1e4 if rigid or step == 0 else 1 + 30 / 4**step) ** (2 if rigid else 1) / freedom**2
        hessian = torch.diag(stiffness) + sealing.T @ sealing
        gradient = stiffness * code + sealing.T @ (sealing @ code)
        blocks = []
        for face, pose in zip(faces, poses, strict=True):
            by_code, by_pose, errors = _linearised(space, neutral, face, pose, with_outline=step >= 3)
            hessian += by_code.T @ by_code
            gradient += by_code.T @ errors
            prior, slope = _pose_prior(template, face, pose)
            blocks.append((by_pose.T @ by_pose + prior, by_pose.T @ by_code, by_pose.T @ errors + slope))
        change, pose_changes = _bounded_step(hessian, gradient, blocks, poses)
        code = code + change
        poses = [_stepped(pose, each) for pose, each in zip(poses, pose_changes, strict=True)]
    return space.vertices(code), poses


def sight(template: Template, vertices: Tensor, camera: Camera) -> Sighting:
    normals = vertex_normals(vertices, template.triangles[template.faces_of("skin")])
    return Sighting(template, vertices, normals, camera)


def _first_camera(template: Template, face: Face) -> Camera:
    """From the affine map that takes the template's landmarks to the picture's."""
    points, weights = template.landmarks.on(template.vertices), face.weights[:, None] + 0.01
    seen = face.landmarks * torch.tensor([1, -1])
    middle, seen_middle = ((each * weights).sum(0) / weights.sum() for each in (points, seen))
    affine = torch.linalg.lstsq(
        (points - middle) * weights, (seen - seen_middle) * weights, driver="gelsd"
    ).solution.T
    left, scales, right = torch.linalg.svd(affine, full_matrices=False)
    across, scale = left @ right, float(scales.mean())
    rotation = torch.cat([across, torch.linalg.cross(across[0], across[1])[None]])
    height, width = face.image.shape[:2]
    distance = _likely_distance(face, scale)
    place = torch.cat([(seen_middle - torch.tensor([width, -height]) / 2) / scale, torch.tensor([-distance])])
    return Camera(rotation, place - rotation @ middle, height / 2 / (scale * distance), (height, width))


def _likely_distance(face: Face, pixels_per_metre: float) -> float:
    """A face that is small in its picture is far away, since lenses are seldom very wide."""
    return max(_USUAL_DISTANCE * (1 + face.stylized), 0.9 * max(face.image.shape[:2]) / pixels_per_metre)


def _linearised(
    space: ShapeSpace, neutral: Tensor, face: Face, pose: Pose, with_outline: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Errors [R] in standard deviations, and how they change with the code [R,D] and the pose [R,P]."""
    template, camera = space.template, pose.camera
    sighting = sight(template, neutral + pose.offsets(template), camera)
    matches = landmark_matches(face, sighting)
    if with_outline:
        matches += outline_matches(face, sighting)
    points, scale = matches.anchors.on(sighting.vertices), sighting.pixels_per_metre
    seen = points @ camera.rotation.T + camera.translation
    errors, by_seen = _picture_errors(matches, camera, points, seen, scale)
    depth_errors, depth_by_seen = _depth_errors(face, seen, scale)
    errors, by_seen = torch.cat([errors, depth_errors], 1), torch.cat([by_seen, depth_by_seen], 1)

    by_point = by_seen @ camera.rotation
    dolly = (by_seen[:, :2] * (seen - camera.translation)[:, None])[..., 2] * -1
    by_pose = torch.cat([
        torch.linalg.cross((seen - camera.translation)[:, None].expand_as(by_seen), by_seen),
        by_seen,
        torch.nn.functional.pad(dolly, (0, 1))[..., None],
        by_point * matches.anchors.on(_neck_reach(template)[:, None])[..., None],
        by_point @ matches.anchors.on(template.expressions).permute(1, 2, 0),
    ], 2)  # fmt: skip
    by_code = space.jacobian(matches.anchors, by_point)
    if face.depths is not None:
        for each in (errors, by_pose, by_code):
            each[: numbering.ON_SKIN, 2] = _without_offset_and_gain(each[: numbering.ON_SKIN, 2], face)
    return by_code.flatten(0, 1), by_pose.flatten(0, 1), errors.flatten()


def _picture_errors(
    matches: Matches, camera: Camera, points: Tensor, seen: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """Errors [N,2] and their slopes [N,2,3] in camera space, with outliers weighed down."""
    errors = (matches.pulls @ ((camera.project(points)[:, :2] - matches.targets) / scale)[..., None])[..., 0]
    x, y, z = seen.unbind(1)
    one, zero = torch.ones_like(z), torch.zeros_like(z)
    slopes = torch.stack([one, zero, -x / z, zero, -one, y / z], 1).view(-1, 2, 3)
    slopes = matches.pulls @ slopes * (camera.focal / scale / -z)[:, None, None]
    robust = (1 + errors.square().sum(1, keepdim=True) / P["robust"] ** 2) ** -0.25
    return errors * robust, slopes * robust[..., None]


def _depth_errors(face: Face, seen: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """The same for the detector's depths: [N,1] and [N,1,3]. They come first in `seen`."""
    errors, slopes = torch.zeros(len(seen), 1), torch.zeros(len(seen), 1, 3)
    if face.depths is not None:
        own = slice(numbering.ON_SKIN)
        trust, distance = _depth_trust(face), seen[own].norm(dim=1)
        errors[own, 0] = (distance - distance.mean() - face.depths[own] / scale) * trust
        slopes[own, 0] = seen[own] * (trust / distance)[:, None]
    return errors, slopes


def _depth_trust(face: Face) -> Tensor:
    return face.weights[: numbering.ON_SKIN] * (1 - 0.7 * face.stylized) / SIGMA["depth"]


def _without_offset_and_gain(rows: Tensor, face: Face) -> Tensor:
    """The detector's depths have no origin and a doubtful scale, so neither may count as an error."""
    assert face.depths is not None
    trust = _depth_trust(face)
    cols = [trust, trust * face.depths[: numbering.ON_SKIN]][: P.get("nuis", 2)]
    unknown = torch.linalg.qr(torch.stack(cols, 1))[0]
    return rows - unknown @ (unknown.T @ rows)


def _pose_prior(template: Template, face: Face, pose: Pose) -> tuple[Tensor, Tensor]:
    """The prior's curvature [P,P] and slope [P] at `pose`."""
    curvature, cost = expression_prior(template.expression_names)
    curvature, cost = curvature * (1 + 3 * face.stylized), cost * (1 + 3 * face.stylized)
    distance = -float(pose.camera.translation[2])
    too_far = math.log(distance / _likely_distance(face, pose.camera.focal / distance))
    rigid = torch.tensor([1.0] * 6 + [P["dist"] ** -2] + [1.0] * 3)
    slope = torch.cat([torch.zeros(6), rigid[6:7] * too_far, pose.sway, curvature @ pose.expression + cost])
    return torch.block_diag(torch.diag(rigid), curvature), slope


def _sealed_lips(space: ShapeSpace) -> Tensor:
    """Rows [R,D] that are 0 while the neutral lips meet as the template's do."""
    landmarks = space.template.landmarks
    axes = torch.diag(torch.tensor([1e3, 1e4, 1e3])).expand(len(numbering.UPPER_LIP_INNER), 3, 3)
    upper, lower = (
        space.jacobian(landmarks[lip], axes) for lip in (numbering.UPPER_LIP_INNER, numbering.LOWER_LIP_INNER)
    )
    return (upper - lower).flatten(0, 1)


def _bounded_step(
    hessian: Tensor, gradient: Tensor, blocks: list[tuple[Tensor, Tensor, Tensor]], poses: list[Pose]
) -> tuple[Tensor, list[Tensor]]:
    """The Newton step for the code and each pose, with the expressions kept within 0..1.

    The code is eliminated first, which leaves a small problem with bounds.
    """
    own, coupling, slope = zip(*blocks, strict=True)
    coupled = torch.cat(coupling).double()
    factor = torch.linalg.cholesky(hessian.double())
    solved = torch.cholesky_solve(torch.cat([coupled.T, gradient.double()[:, None]], 1), factor)
    reduced = torch.block_diag(*own).double() - coupled @ solved[:, :-1]
    pull = torch.cat(slope).double() - coupled @ solved[:, -1]

    unbounded = torch.full((_CAMERA + 3,), torch.inf)
    low = torch.cat([torch.cat([-unbounded, -pose.expression]) for pose in poses]).double()
    high = torch.cat([torch.cat([unbounded, 1 - pose.expression]) for pose in poses]).double()
    step = torch.zeros_like(pull)
    for _ in range(12):
        slope_now = pull + reduced @ step
        free = ~(((step <= low) & (slope_now > 0)) | ((step >= high) & (slope_now < 0)))
        for _ in range(8):  # hold at its bound whatever would pass it
            trial = step.clone()
            trial[free] -= torch.linalg.solve(reduced[free][:, free], (pull + reduced @ step)[free])
            outside = (trial < low) | (trial > high)
            step = torch.where(outside, trial.clamp(low, high), step) if outside.any() else trial
            free &= ~outside
            if not outside.any():
                break
        if _ == 0:
            break
    return (-solved[:, -1] - solved[:, :-1] @ step).float(), list(step.float().chunk(len(poses)))


def _stepped(pose: Pose, change: Tensor) -> Pose:
    turn, shift, dolly, sway, expression = change.split([3, 3, 1, 3, len(pose.expression)])
    camera, zoom = pose.camera, math.exp(float(dolly.clamp(-0.5, 0.5)))
    rotation = torch.from_numpy(Rotation.from_rotvec(turn.numpy()).as_matrix()).float() @ camera.rotation
    translation = (camera.translation + shift) * torch.tensor([1, 1, zoom])
    camera = replace(
        camera, rotation=rotation, translation=translation, half_height=camera.half_height / zoom
    )
    return Pose(camera, (pose.expression + expression).clamp(0, 1), pose.sway + sway)


def _neck_reach(template: Template) -> Tensor:
    return template.regions["neck"] * _NECK_SWAY
