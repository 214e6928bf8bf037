"""Giving a head an expression.

A template's expressions were made for its own face. Here they are scaled to another's features,
and then corrected on the mesh itself, so that lids and lips that meet on the template meet here too.
"""

from functools import lru_cache
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..curves import piecewise_linear
from ..face import numbering
from ..head import Head, View
from ..pixels import smoothstep
from .eyeball import EYES, Eyeball, eyeballs, rest_eyeballs
from .opening import opening
from .template import Template

_LID_OVERLAP = 0.0014  # metres that the upper lid passes below the lower one, and in front of it
_HUGE_EYE = (0.011, 0.016)  # the height from which an eye is taken for a drawn one
_LASHES = 0.35  # of that height: how far above the lid a drawn lash line reaches
_LIP_OVERLAP = 0.0001
_LIP_LINING = 0.0015  # how much farther each lip reaches where it is hidden, so that no slanted view gets in
_AJAR = (0.002, 0.004)  # lips less far apart than this are meant to be shut

_adapted: WeakKeyDictionary[Head, Tensor] = WeakKeyDictionary()


def expression_offsets(head: Head) -> Tensor:
    """The template's expressions for this head: [E,V,3]. They are cached, so never change them in place."""
    if head not in _adapted:
        with torch.inference_mode(False), torch.no_grad():
            _adapted[head] = _adapt(head.template, head.vertices.detach().clone())
    return _adapted[head]


def posed(head: Head, view: View) -> Tensor:
    """The head's vertices [V,3] with the expression that it has in `view`."""
    vertices = head.vertices + torch.tensordot(view.expression, expression_offsets(head), 1)
    return vertices if view.residual is None else vertices + view.residual


def sealed(template: Template, vertices: Tensor) -> Tensor:
    """`vertices` [V,3] with any chink between the lips closed. A mouth that is open stays open."""
    mouth, vertices = opening(template, "mouth"), vertices.clone()
    shut = smoothstep(_AJAR[1], _AJAR[0], mouth.gaps(vertices).mean())
    for _ in range(2):
        excess = _widest((mouth.gaps(vertices) + _LIP_OVERLAP).clamp(min=0)) * shut
        vertices[mouth.vertex, 1] -= mouth.side * mouth.spread(excess, vertices) / 2
    vertices[mouth.vertex, 1] -= mouth.side * mouth.hidden * (_LIP_LINING * shut)
    return vertices


def _adapt(template: Template, vertices: Tensor) -> Tensor:
    if not template.expression_names:
        return template.expressions
    ours, theirs = (_sizes(template.landmarks.on(shape)) for shape in (vertices, template.vertices))
    scales = {feature: (ours[feature] / theirs[feature]).nan_to_num(1).clamp(0.3, 4) for feature in ours}
    balls, mouth = eyeballs(template, vertices), opening(template, "mouth")
    rest_gaps = mouth.gaps(vertices)
    adapted = torch.empty_like(template.expressions)
    for index, name in enumerate(template.expression_names):
        original, offsets, feature = template.expressions[index], adapted[index], _features(template)[index]
        scale = scales[feature]
        # Moves in step with a huge eye would fold its lids. A blink gets the rest of its way below.
        torch.mul(original, scale.minimum(scale**0.4) if feature in EYES else scale, out=offsets)
        if feature == "brows" or feature in EYES:
            offsets.index_fill_(0, _behind_lips(template), 0)
        if feature in EYES and name.startswith("eyeBlink"):
            _shut_lids(template, feature, vertices, offsets)
            _carry_lashes(template, feature, vertices, offsets)
        if feature in balls:
            _follow_ball(template, feature, balls[feature], vertices, original, offsets)
        if _keeps_lips_shut(template)[index]:
            excess = mouth.gaps(vertices + offsets) - rest_gaps.clamp(min=-2 * _LIP_LINING)
            offsets[mouth.vertex, 1] -= (
                mouth.side * mouth.spread(_widest(excess.clamp(min=0)), vertices + offsets) / 2
            )
    return adapted


def _sizes(landmarks: Tensor) -> dict[str, Tensor]:
    """For each feature, lengths [3] that its moves along X, Y and Z grow with."""

    def span(first: int, second: int) -> Tensor:
        return (landmarks[first] - landmarks[second]).norm()

    lids, lips = numbering.UPPER_LID, numbering.UPPER_LIP_OUTER
    eyes, width = span(lids["left"][0], lids["right"][0]), span(lips[0], lips[-1])
    height = span(numbering.NOSE_BASE[3], numbering.CHIN)
    lip_height = (width * height).sqrt()
    sizes = {
        "brows": eyes.expand(3),
        "jaw": torch.stack([width, height, height]),
        "lips": torch.stack([width, lip_height, lip_height]),
    }
    for part, side in EYES.items():
        across, up = span(lids[side][0], lids[side][-1]), span(lids[side][4], numbering.LOWER_LID[side][4])
        sizes[part] = torch.stack([across, up, eyes])
    return sizes


@lru_cache(maxsize=2)
def _features(template: Template) -> list[str]:
    """Which of `_sizes` each expression belongs to, by its ARKit name."""
    features = []
    for name, offsets in zip(template.expression_names, template.expressions, strict=True):
        if name.startswith("eye"):
            features.append("eye_left" if offsets.norm(dim=1) @ template.vertices[:, 0] > 0 else "eye_right")
        elif name.startswith(("jaw", "mouthClose", "tongue")):  # mouthClose must undo jawOpen exactly
            features.append("jaw")
        else:
            features.append("brows" if name.startswith("brow") else "lips")
    return features


@lru_cache(maxsize=2)
def _behind_lips(template: Template) -> Tensor:
    return (~template.vertices_of("skin", "sockets", *EYES)).nonzero()[:, 0]


@lru_cache(maxsize=2)
def _keeps_lips_shut(template: Template) -> list[bool]:
    """For each expression, whether it moves the lips without parting them."""
    mouth = opening(template, "mouth")
    return [
        bool(
            offsets[mouth.vertex].abs().amax() > 1e-3
            and mouth.gaps(template.vertices + offsets).amax() < _AJAR[0]
        )
        for offsets in template.expressions
    ]


def _shut_lids(template: Template, part: str, vertices: Tensor, offsets: Tensor) -> None:
    """Makes `offsets` [V,3] a blink in which this head's lids overlap from corner to corner."""
    eye = opening(template, part)
    upper, lower = eye.side.clamp(min=0), (-eye.side).clamp(min=0)
    across = eye.across(vertices, template.vertices)
    # The lower lid of a huge eye comes part of the way, or the shut eye would be a deep bowl.
    rise = 0.1 + 0.25 * smoothstep(0.01, 0.025, across[:, 1].abs().amax())
    offsets.zero_()
    offsets[eye.vertex] = eye.smoothed(across * (upper * (1 - rise) - lower * rise)[:, None], 8)
    offsets[eye.vertex, 2] += upper * _LID_OVERLAP * 0.7
    closing = smoothstep(0, 0.6, upper) - 0.3 * smoothstep(0, 0.6, lower)
    gaps = eye.gaps(vertices)
    overlap = _LID_OVERLAP * (
        0.35 + 0.65 * smoothstep(0, 0.004, gaps)
    )  # less where the corners already touch
    for steps in (12, 6, 2, 1):
        shut = vertices + offsets
        excess = eye.spread(_widest((eye.gaps(shut) + overlap).clamp(min=0)), shut)
        offsets[eye.vertex, 1] -= closing * eye.smoothed(excess, steps) * 0.75


def _carry_lashes(template: Template, part: str, vertices: Tensor, offsets: Tensor) -> None:
    """Brings the band above a huge eye down in one piece. Stretched, its lash line would be a black patch."""
    eye = opening(template, part)
    height = eye.gaps(vertices).amax()
    if (huge := smoothstep(*_HUGE_EYE, height)) == 0:
        return
    lid = eye.outlines[0]
    edge, order = lid.on(vertices), lid.on(vertices)[:, 0].argsort()
    x, y, z = vertices.T.contiguous()
    level, depth, drop = (
        piecewise_linear(edge[order, 0], values[order], x)
        for values in (edge[:, 1], edge[:, 2], lid.on(offsets)[:, 1])
    )
    beyond = (x - x.clamp(edge[:, 0].amin(), edge[:, 0].amax())).abs()
    brow = template.landmarks[numbering.BROW[EYES[part]]].on(vertices)
    room = brow[:, 1] - piecewise_linear(edge[order, 0], edge[order, 1], brow[:, 0].contiguous())
    end = (2 * _LASHES * height).minimum(0.9 * room.amin()).clamp(min=1e-4)  # the brow must stay where it is
    share = smoothstep(end, (_LASHES * height).minimum(0.7 * end), y - level) * smoothstep(0.004, 0, beyond)
    share *= (y > level) * (z > depth - 0.001) * _on_skin(template)
    offsets[:, 1] += huge * (share * drop - offsets[:, 1]).clamp(max=0) * (share > 0)


def _follow_ball(
    template: Template, part: str, ball: Eyeball, vertices: Tensor, original: Tensor, offsets: Tensor
) -> None:
    """Changes `offsets` [V,3] so that the eyeball turns within its own shape and the lids clear it."""
    eye = opening(template, part)
    offsets[ball.vertex] = original[ball.vertex] @ rest_eyeballs(template)[part].inverse @ ball.axes
    start, move = ball.to_local(vertices[eye.vertex]), offsets[eye.vertex] @ ball.inverse
    # A morph target moves in a straight line, which could cut the ball on its way.
    push, radius = torch.zeros_like(start[:, 0]), start.norm(dim=1)
    for weight, clearance in ((0.5, 1.05), (1.0, 1.15)):
        at = start + weight * move
        height = (radius.clamp(max=clearance).square() - at[:, :2].square().sum(1)).clamp(min=0).sqrt()
        slide = (height - at[:, 2]) * smoothstep(0, 0.2, height) * (start[:, 2] > 0) / weight
        push = push.maximum(slide)
    # The lid's lining slides at its own depth, or it would come through the outside.
    push = eye.smoothed(eye.smoothed(push, 4).maximum(push), 2)
    move[:, 2] += push.lerp(slide, smoothstep(1.05, 1.0, radius).maximum(~_on_skin(template)[eye.vertex]))
    offsets[eye.vertex] = move @ ball.axes


@lru_cache(maxsize=2)
def _on_skin(template: Template) -> Tensor:
    return template.vertices_of("skin")


def _widest(per_column: Tensor) -> Tensor:
    """Each column's value [K], or its neighbours' if that is larger: the mesh is coarser than the columns."""
    return torch.nn.functional.max_pool1d(per_column[None], 3, 1, 1)[0]
