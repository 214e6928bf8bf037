"""Finds what lies on a projected skin but is not the skin's own.

Beside a fringe, a collar, a frame or an ear there are stray hairs, contact shadows and the edges of
things that the masks just missed. They are told by their colour, and only in such places, so that a
mole or a tattoo in the open stays.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..face import numbering
from ..geometry.template import Template
from ..pixels import blur, dilate, resize_known, sample, smoothstep, spread
from .atlas import atlas
from .lookup import Lookup
from .zones import zones

_SIZE = 256  # about 1.5 mm a texel on the face
_UNLIKE = (0.13, 0.24)  # in log colour
_WHOLE_BROW = 0.55
_STRAND = 0.16  # how much darker than the skin round it a stray lock is


@dataclass(frozen=True, eq=False)
class _Layout:
    """Small maps [s,s] of a template."""

    bare: Tensor  # below the hairline
    plain: Tensor  # well away from eyes, brows, nose and lips
    unlined: Tensor  # just clear of them
    edge: Tensor  # the neck and round the ears, where the mesh is never exactly the person
    beard: Tensor
    face: Tensor
    lashes: Tensor  # where a drawing has its thick upper line
    brows: Tensor  # [s,s,2] on the left and on the right
    round_brows: Tensor  # [s,s,2]
    mirror: Tensor  # [s,s,2]


@lru_cache(maxsize=2)
def _layout(template: Template) -> _Layout:
    small, zone, face = atlas(template, _SIZE), zones(template), template.regions["face"]
    bare = smoothstep(0.002, -0.006, zone.hairline) * (1 - zone.nose)
    eye_level = template.landmarks.on(template.vertices)[numbering.NOSE_BRIDGE[0], 1]
    edge = (1 - face) * smoothstep(0, -0.02, template.vertices[:, 1] - eye_level)
    edge = edge.maximum(smoothstep(0.03, 0.018, zone.from_ears))
    unlined = smoothstep(0.004, 0.007, zone.from_features)
    lids = template.landmarks[[n for lid in numbering.UPPER_LID.values() for n in lid[1:-1]]].on(
        template.vertices
    )
    lashes = smoothstep(0.013, 0.005, torch.cdist(template.vertices, lids).amin(1))
    maps = small.bake(
        torch.stack([bare, zone.plain * bare, unlined * bare, edge, zone.beard, face, lashes], 1)
    )
    sides = smoothstep(-0.004, 0.004, template.vertices[:, :1] * face.new_tensor([1, -1]))
    brows, round_brows = (small.bake(each[:, None] * sides) for each in (zone.brows, zone.round_brows * bare))
    bare, plain, unlined, edge, beard, face, lashes = maps.unbind(-1)
    mirror = small.fragments.interpolate(zone.mirrored_uvs)
    return _Layout(bare, plain, unlined, edge, beard, face, lashes, brows, round_brows, mirror)


def stains(lookup: Lookup, texture: Tensor, confidence: Tensor) -> Tensor:
    """1 where the projected `texture` [S,S,3] is stained: [s,s]."""
    template = lookup.head.template
    layout, drawn = _layout(template), lookup.view.face.drawn
    baked = atlas(template, _SIZE).bake(torch.cat([lookup.per_vertex, zones(template).trusted[:, 1:]], 1))
    facing, (skin, hair) = baked[..., 3], lookup.shown(baked[..., :4]).unbind(-1)
    # The lids' and lips' own margins are no occluders, and neither is hair that grows where it lies.
    hanging = hair * (1 - baked[..., 4])
    hidden = ((1 - skin - hair) * smoothstep(0, 0.3, facing) * layout.plain).maximum(hanging)
    closeness = blur(torch.stack([hidden, hanging], -1), 4)
    near, by_hair = smoothstep(0.01, 0.08, closeness).unbind(-1)
    grazing = smoothstep(0.55, 0.4, facing) * smoothstep(0.95, 0.6, blur(layout.face[..., None], 8)[..., 0])
    suspect = torch.stack([near, grazing, layout.edge]).amax(0)

    colour, seen = resize_known(texture, confidence, _SIZE)
    colour = (colour + 0.04).log()
    usable = smoothstep(0.01, 0.2, seen[..., 0]) * skin
    clean = usable * layout.plain * (1 - suspect)
    if clean.sum() < 50:
        return _broken_brows(usable, layout)
    tone = _typical(colour, clean * (1 - 0.9 * layout.beard))
    chin = _typical(colour, usable * layout.plain * layout.beard * layout.face) - tone
    beard = layout.beard * bearded(chin) * (1 - drawn)
    suspect *= 1 - beard
    expected = blur(spread(colour, clean), 4)
    # The neck lies in the chin's shadow, so it is held to the face's tone and not to the chin's.
    expected = expected.lerp(tone, (layout.edge * (1 - beard))[..., None] * 0.7)
    unlike = smoothstep(*_UNLIKE, (colour - expected).square().mean(-1).sqrt()) * usable * layout.plain

    grey = spread(colour.mean(-1, keepdim=True), usable)
    stained = _widened(unlike) * suspect * layout.plain
    shade = smoothstep(0.2, 0.35, (expected - colour).mean(-1)) * usable
    # A lock that touches a brow takes that end of it along.
    touched = smoothstep(0.04, 0.15, closeness[..., 1]) * layout.round_brows.sum(-1)
    in_reach = (by_hair * layout.unlined).maximum(touched)
    stained = stained.maximum(_widened(shade * (in_reach > 0)) * in_reach)
    stained = stained.maximum(_widened(hanging) * layout.unlined)  # a lock's own soft edge
    stained = stained.maximum(_under_a_fringe(grey, usable, by_hair, layout))
    frames = blur((hidden * (facing > 0.6) * layout.face)[..., None], 4)[..., 0] > 0.08
    roots = frames | (by_hair.maximum(near * drawn * layout.face) > 0.9)  # other lines are wrinkles
    stained = stained.maximum(_stray_lines(grey, roots & (beard < 0.1), layout))
    rim = smoothstep(0.8, 0.65, facing) * usable * layout.plain * (1 - beard)
    coloured = _coloured_light(colour - tone)
    rim *= smoothstep(0.15, 0.08, (coloured * clean).sum() / clean.sum())  # more than a rim is the main light
    stained = stained.maximum(_widened(coloured * rim) * layout.plain)
    stained = stained.maximum(_broken_brows(usable * (1 - stained), layout))
    stained *= (
        1 - smoothstep(0, 0.3, layout.lashes * (dilate(shade, 1) + 0.3 * (layout.lashes > 0.9))) * drawn
    )
    # Scraps that are left between stains would be blotches themselves.
    left = blur((usable * (1 - stained))[..., None], 4)[..., 0]
    return stained.maximum(
        smoothstep(0.85, 0.45, left) * layout.edge * (1 - beard) * layout.bare * (1 - layout.face)
    )


def bearded(chin: Tensor) -> Tensor:
    """1 if the `chin` [3], as a log colour over the face's, is greyer or much darker than skin."""
    return smoothstep(0.06, 0.12, chin[2] - chin[0]).maximum(smoothstep(0.4, 0.6, -chin.mean()))


def _typical(colour: Tensor, weight: Tensor) -> Tensor:
    return colour[weight >= 0.5 * weight.max()].median(0).values


def _under_a_fringe(grey: Tensor, usable: Tensor, by_hair: Tensor, layout: _Layout) -> Tensor:
    """Beside hanging hair, what is much darker than its mirror image, even on a brow or a lid: [s,s]."""
    own = blur(torch.cat([grey, usable[..., None]], -1), 2.5)
    other = sample(own, layout.mirror)
    darker = smoothstep(0.15, 0.3, other[..., 0] - own[..., 0]) * smoothstep(0.5, 0.8, other[..., 1])
    return _widened(darker * usable) * by_hair * layout.bare


def _stray_lines(grey: Tensor, roots: Tensor, layout: _Layout) -> Tensor:
    """Thin dark lines that run on over the skin from `roots` at a lock or a frame: [s,s]."""
    lines = ((blur(grey, 3) - grey)[..., 0] * layout.unlined > _STRAND).float()
    pieces, _ = ndimage.label(dilate(lines, 1).cpu().numpy())
    rooted = np.isin(pieces, pieces[roots.cpu().numpy()]) & (pieces > 0)
    return _widened(torch.from_numpy(rooted).to(grey) * lines) * layout.unlined


def _coloured_light(change: Tensor) -> Tensor:
    """Where a `change` [s,s,3] of log colour is both brighter and of another hue, as a rim light is."""
    brighter = change.mean(-1)
    return smoothstep(0.03, 0.15, brighter) * smoothstep(
        0.16, 0.26, (change - brighter[..., None]).norm(dim=-1)
    )


def _broken_brows(left: Tensor, layout: _Layout) -> Tensor:
    """All round a brow of which too little is `left` [s,s] to look like one: [s,s]."""
    shares = (layout.brows * left[..., None]).sum((0, 1)) / layout.brows.sum((0, 1)).clamp(min=1e-6)
    return layout.round_brows @ (shares < _WHOLE_BROW).float()


def _widened(mask: Tensor) -> Tensor:
    return blur(dilate(mask, 1)[..., None], 1.2)[..., 0].mul(1.5).clamp(max=1)
