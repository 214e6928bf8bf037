"""Heads of many shapes, made from the built-in template without any fitting."""

from dataclasses import replace

import torch

from avatartex.core.face import numbering
from avatartex.core.face.face import Face
from avatartex.core.formats.template import builtin_template
from avatartex.core.geometry.expression import expression_offsets
from avatartex.core.geometry.parts import seat_parts
from avatartex.core.head import Head, View
from avatartex.core.pixels import blur, smoothstep
from avatartex.core.render.camera import Camera


def person(seed, spread=1.0):
    template = builtin_template()
    amounts = torch.randn(len(template.identity), generator=torch.Generator().manual_seed(seed)) * spread
    return Head(
        template, seat_parts(template, template.vertices + torch.tensordot(amounts, template.identity, 1))
    )


def stretched(head, eye=(1.0, 1.0), mouth=1.0):
    """`head` with its eyes scaled by `eye` along X and Y, and the width of its mouth by `mouth`."""
    template, old = head.template, head.vertices
    landmarks, new = template.landmarks.on(old), old.clone()
    middle = landmarks[numbering.EYE["left"]].mean(0)
    sign = torch.ones_like(old)
    sign[:, 0] = old[:, 0].sign()
    away = old * sign - middle
    # The skin round each eye is pushed aside, and squeezed back into place over the next few centimetres.
    limit, reach = torch.tensor([0.016, 0.007, 1]), torch.tensor([0.032, 0.05, 0.05])
    change = away.clamp(-limit, limit) * torch.tensor([eye[0] - 1, eye[1] - 1, 0])
    new += sign * change * smoothstep(reach, limit.clamp(max=0.016), away.abs()).prod(1, keepdim=True)
    middle = landmarks[numbering.MOUTH].mean(0)
    reach = ((old - middle) * torch.tensor([0.7, 1.0, 0.3])).norm(dim=1)
    new[:, 0] += old[:, 0] * (mouth - 1) * smoothstep(0.06, 0.015, reach)
    return Head(template, seat_parts(template, new))


def shapes():
    return {
        "mean": person(0, 0),
        "first": person(1),
        "second": person(2),
        "unusual": person(3, 1.8),
        "narrow eyes": stretched(person(4), (1, 0.55), 1.2),
        "anime": stretched(person(0, 0), (1.35, 3.0), 0.6),
    }


def grainy_skin(tone=(0.78, 0.6, 0.5), size=512, seed=0):
    noise = torch.randn(size, size, 1, generator=torch.Generator().manual_seed(seed))
    return (torch.tensor(tone) * (1 + 0.06 * blur(noise, 1))).clamp(0, 1)


def seen_in(head, camera, image, iris=None, expression=None, stylized=0.0):
    """`head` with one view, whose landmarks are exact. `iris` moves the irises' landmarks, in pixels."""
    template = head.template
    weights = torch.tensor([float((expression or {}).get(name, 0)) for name in template.expression_names])
    vertices = head.vertices + torch.tensordot(weights, expression_offsets(head), 1)
    landmarks = camera.project(template.landmarks.on(vertices))[:, :2]
    landmarks[numbering.ON_SKIN :] += torch.tensor(iris or (0.0, 0.0))
    masks = {"person": torch.ones(8, 8), "skin": torch.ones(8, 8), "hair": torch.zeros(8, 8)}
    window = (0, 0, *camera.size[::-1])
    face = Face(image, landmarks, None, torch.ones(len(landmarks)), window, masks, stylized=stylized)
    return replace(head, views=(View(face, camera, weights, torch.zeros(2)),))


def face_camera(size=(400, 360), yaw=0.0, perspective=True):
    return Camera.orbit(torch.tensor([0.004, 0.01, 0.05]), 0.14, size, yaw, 3, 0.8, perspective)
