"""Small maps of the skin in one view's texture, from which its light is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..face import numbering
from ..geometry.expression import posed
from ..geometry.mesh import vertex_normals
from ..geometry.template import Template
from ..head import Head, View
from ..pixels import blur, resize_known, smoothstep, spread
from .atlas import atlas
from .zones import zones

_SIZE = 256  # about 1.5 mm a texel on the face
FLOOR = 0.03  # added before a log: below it there is only noise
_LUMA = (0.3, 0.55, 0.15)


@dataclass(frozen=True, eq=False)
class SkinLayout:
    """Small maps of a template."""

    plain: Tensor  # [s,s] skin with no feature of its own
    beard: Tensor  # [s,s] where one may grow
    paired: Tensor  # [s,s] where what is dark on both sides is the face's own: stubble, eye shadow
    face: Tensor  # [s,s]
    lips: Tensor  # [s,s]
    scalp: Tensor  # [s,s]
    mirror: Tensor  # [s,s,2] the UV on the other side


@lru_cache(maxsize=2)
def _layout(template: Template) -> SkinLayout:
    small, regions = atlas(template, _SIZE), template.regions
    marks = template.landmarks.on(template.vertices)
    beard = zones(template).beard

    def away_from(outlines: Iterable[list[int]], near: float, far: float) -> Tensor:
        points = marks[[index for outline in outlines for index in outline]]
        return smoothstep(near, far, torch.cdist(template.vertices, points).amin(1))

    plain = away_from([*numbering.EYE.values(), numbering.LIPS], 0.003, 0.006) * (1 - regions["lips"])
    plain *= away_from(numbering.BROW.values(), 0.006, 0.011) * (1 - regions["ears"])
    plain *= smoothstep(0.35, 0.05, regions["scalp"])
    paired = beard.maximum(1 - away_from([*numbering.EYE.values(), *numbering.BROW.values()], 0.01, 0.017))
    maps = small.bake(
        torch.stack([plain, beard, paired, *(regions[name] for name in ("face", "lips", "scalp"))], 1)
    )
    plain, beard, paired, face, lips, scalp = maps.unbind(-1)
    mirror = small.pad(small.fragments.interpolate(zones(template).mirrored_uvs))
    return SkinLayout(plain, beard, paired, face, lips, scalp, mirror)


@dataclass(frozen=True, eq=False)
class SkinMaps:
    """Small maps of one view. Colours are logs."""

    layout: SkinLayout
    normals: Tensor  # [s,s,3]
    seen: Tensor  # [s,s]
    skin: Tensor  # [s,s] as against hair
    usable: Tensor  # [s,s] bare, plain skin that was seen
    cheeks: Tensor  # [s,s] the best of that: forehead, nose and cheeks
    brightness: Tensor  # [s,s] without moles, wrinkles and lines of ink
    peak: Tensor  # [s,s] the brightest channel
    tint: Tensor  # [s,s,3] how the colour differs from the skin's usual one
    hue: Tensor  # [3] the direction of that usual colour
    marks: Tensor  # [s,s] moles and tattoos
    colour: Tensor  # [s,s,3] soft, and not a log
    stubbly: Tensor  # [s,s] where a beard may grow and the skin is not smooth


def skin_maps(head: Head, view: View, texture: Tensor, confidence: Tensor) -> SkinMaps | None:
    """None if too little skin shows to tell the light from."""
    layout, small = _layout(head.template), atlas(head.template, _SIZE)
    vertices = posed(head, view)
    on_skin = view.face.mask_at("skin", view.camera.project(vertices)[:, :2])
    baked = small.pad(
        small.bake(torch.cat([vertex_normals(vertices, head.template.triangles), on_skin[:, None]], 1))
    )
    normals, skin = normalize(blur(baked[..., :3], 1), dim=-1), baked[..., 3]

    # Specks of "skin" among hair are its highlights.
    skin = skin * smoothstep(0.5, 0.9, blur(skin[..., None], 5)[..., 0]).maximum(1 - layout.scalp)

    colour, seen = _shrunk(texture, confidence)
    usable = smoothstep(0.05, 0.5, seen) * smoothstep(0.5, 0.9, skin) * layout.plain
    cheeks = usable * layout.face * (1 - layout.paired)
    if cheeks.sum() < 100:
        return None
    weighted = blur(torch.cat([colour, torch.ones_like(skin)[..., None]], -1) * (1.001 - skin[..., None]), 5)
    soft = (weighted[..., :3] / weighted[..., 3:]).lerp(blur(colour, 0.8), skin[..., None])
    colour = (colour + FLOOR).log()
    sharp = colour @ colour.new_tensor(_LUMA)
    brightness, tint = median_filter(sharp), colour - sharp[..., None]
    usual = torch.stack([quantile(channel, cheeks, 0.5) for channel in tint.unbind(-1)])
    tint, hue = tint - usual, normalize(usual, dim=0)
    rough = blur(((sharp - brightness).abs() * usable)[..., None], 2)[..., 0]
    hairy = layout.beard * smoothstep(1.5, 3, rough / (quantile(rough, cheeks, 0.5) + 0.004))
    stubbly = layout.beard * smoothstep(0.012, 0.025, rough)
    moles = smoothstep(0.12, 0.22, brightness - sharp)
    ink = smoothstep(0.3, 0.45, tint[..., 2] - tint[..., 0]) * (
        brightness < quantile(brightness, cheeks, 0.6)
    )
    marks = moles.maximum(ink) * cheeks
    usable, peak = usable * (1 - hairy), colour.amax(-1)
    return SkinMaps(
        layout, normals, seen, skin, usable, cheeks, brightness, peak, tint, hue, marks, soft, stubbly
    )


def _shrunk(texture: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The small map of a texture's seen texels [s,s,3], and of its confidence [s,s]."""
    colour, seen = resize_known(texture, confidence, _SIZE)
    return spread(colour.clamp(0, 1), (seen[..., 0] * 20).clamp(max=1)), seen[..., 0]


def median_filter(image: Tensor) -> Tensor:
    """The median of five along the rows and then the columns of `image` [s,s]."""
    for _ in range(2):
        a, b, c, d, e = pad(image[None], (2, 2), mode="replicate")[0].unfold(1, image.shape[1], 1).unbind(1)
        low, high = a.minimum(b).maximum(c.minimum(d)), a.maximum(b).minimum(c.maximum(d))
        image = e.clamp(low.minimum(high), low.maximum(high)).T.contiguous()
    return image


def quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    return values[weight > 0.3 * weight.amax()].quantile(share)
