"""Heads of many shapes, made from the built-in template without any fitting."""

import torch

from avatartex.core.face import numbering
from avatartex.core.formats.template import builtin_template
from avatartex.core.geometry.parts import seat_parts
from avatartex.core.head import Head
from avatartex.core.pixels import smoothstep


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
