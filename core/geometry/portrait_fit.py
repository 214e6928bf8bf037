"""Fit Portrait: a head from the landmarks and outlines of one or more pictures."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..devices import moved
from ..errors import AvatarTexError
from ..face import numbering
from ..face.face import Face
from ..head import Head, View
from ..limits import MAX_VIEWS
from ..pixels import smoothstep
from ..progress import Progress, share, silent
from .expression import posed
from .fairing import faired
from .fit_solver import Pose, solve
from .landing import landing_offsets
from .parts import seat_parts
from .shading import with_brightness
from .shape_space import shape_space
from .sighting import sight
from .template import Template

MAX_TURN = 60  # degrees. Beyond it a picture shows too little of the face's front


def fit_portrait(faces: Sequence[Face], template: Template, progress: Progress = silent) -> Head:
    """One neutral head, with a view for each of `faces`, on the template's device."""
    device, template = template.vertices.device, moved(template, "cpu")
    lean_faces = _on_cpu(faces)
    vertices, poses = solve(shape_space(template), lean_faces, share(progress, 0, 0.8))
    facing = [
        (face, pose) for face, pose in zip(lean_faces, poses, strict=True) if _turn(pose) < MAX_TURN + 2
    ]
    if not facing:
        raise AvatarTexError(
            f"The head is turned more than {MAX_TURN} degrees, so the front of the face is not seen. "
            "Use a picture that shows both eyes. A profile can be added to it as a second view."
        )

    # What the pictures agree on, away from any expression, is the person's own shape.
    own = torch.zeros_like(vertices)
    for face, pose in facing:
        offsets = pose.offsets(template)
        at_rest = smoothstep(0.004, 0.001, offsets.norm(dim=1, keepdim=True))
        landing = landing_offsets(face, sight(template, vertices + offsets, pose.camera), shut_lips=True)
        own += _with_far_side(template, landing * at_rest, pose)
    vertices = vertices + own / len(facing)
    if drawn := sum(face.drawn for face in faces) / len(faces):
        vertices = vertices.lerp(faired(template, vertices), drawn)
    head = Head(template, seat_parts(template, vertices))
    return _with_views(head, faces, lean_faces, poses, device)


def fit_views(faces: Sequence[Face], head: Head, progress: Progress = silent) -> Head:
    """`head` in its own shape, with a view for each of `faces` in place of any that it had."""
    device, head = head.vertices.device, moved(replace(head, views=()), "cpu")
    shaped = replace(head.template, vertices=head.vertices, identity=head.template.identity[:0])
    lean_faces = _on_cpu(faces)
    poses = solve(shape_space(shaped), lean_faces, progress, rigid=True)[1]
    # The shape did not come from these pictures, so their features may lie well off its own.
    return _with_views(head, faces, lean_faces, poses, device, slack=4)


def _turn(pose: Pose) -> float:
    """Degrees from the front, to either side."""
    x, _, z = pose.camera.position.tolist()
    return abs(math.degrees(math.atan2(x, z)))


def _with_far_side(template: Template, offsets: Tensor, pose: Pose) -> Tensor:
    """`offsets` [V,3] made symmetric as far as the picture is turned, since it then shows no asymmetry."""
    turn = pose.camera.rotation[2, 0]
    far = smoothstep(0.01, -0.01, template.vertices[:, :1] * turn.sign()) * smoothstep(0.2, 0.6, turn.abs())
    return offsets.lerp(offsets[template.mirror] * torch.tensor([-1, 1, 1]), far)


def _on_cpu(faces: Sequence[Face]) -> list[Face]:
    """The faces without their pixels, which may be very many."""
    if not 1 <= len(faces) <= MAX_VIEWS:
        raise AvatarTexError(f"A head takes 1 to {MAX_VIEWS} pictures, not {len(faces)}.")
    return [moved(replace(with_brightness(face), image=face.image[..., :0]), "cpu") for face in faces]


def _with_views(
    head: Head,
    faces: Sequence[Face],
    lean_faces: list[Face],
    poses: list[Pose],
    device: torch.device,
    slack: float = 1,
) -> Head:
    views, errors = [], []
    for face, pose in zip(lean_faces, poses, strict=True):
        neck = pose.neck_offsets(head.template)
        view = View(face, pose.camera, pose.expression, torch.zeros(2), neck)
        sighting = sight(head.template, posed(head, view), pose.camera)
        landing = landing_offsets(face, sighting, shut_lips=False, slack=slack)
        vertices = sighting.vertices + landing
        views.append(replace(view, gaze=_gaze(head.template, vertices, view), residual=neck + landing))
        miss = pose.camera.project(head.template.landmarks.on(vertices))[:, :2] - face.landmarks
        weights = face.weights[: numbering.ON_SKIN]
        errors.append(
            (miss[: numbering.ON_SKIN].norm(dim=1) @ weights) / weights.sum() / sighting.pixels_per_metre
        )
    report = {**head.report, "landmark_error_mm": round(float(torch.stack(errors).mean()) * 1000, 3)}
    head = moved(replace(head, views=tuple(views), report=report), device)
    return replace(
        head, views=tuple(replace(view, face=face) for view, face in zip(head.views, faces, strict=True))
    )


def _gaze(template: Template, vertices: Tensor, view: View) -> Tensor:
    """Radians towards +X and +Y, from how far the irises lie from where they would look ahead."""
    points = template.landmarks.on(vertices)
    centres = [iris[0] for iris in numbering.IRIS.values()]
    ahead = view.camera.project(points[centres])
    miss = (view.face.landmarks[centres] - ahead[:, :2]) * ahead[:, 2:] / view.camera.focal
    shift = (miss.mean(0) * torch.tensor([1, -1])) @ view.camera.rotation[:2]
    corners = points[[numbering.UPPER_LID["left"][0], numbering.UPPER_LID["left"][-1]]]
    return (shift[:2] / ((corners[0] - corners[1]).norm() / 2)).clamp(-0.6, 0.6).asin()
