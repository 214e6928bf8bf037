"""Delight: takes each picture's light out of its projected texture.

Light changes slowly, so it is worked out on a small map, as the log of a gain for each channel.
A fitted lamp explains most of it. What that leaves on plain skin (cast shadows, highlights, errors
of the fitted shape) goes too, but only in a picture that the lamp shows to be unevenly lit.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..errors import AvatarTexError
from ..face import numbering
from ..geometry.expression import posed
from ..geometry.mesh import vertex_normals
from ..geometry.template import Template
from ..head import Head, View
from ..pixels import blur, resize, sample, smoothstep, spread
from ..progress import Progress, silent
from ..render.lighting import fit_lighting
from .atlas import atlas
from .zones import zones

_SIZE = 256  # about 1.5 mm a texel on the face
_FLOOR = 0.03  # added before a log: below it there is only noise
_LUMA = (0.3, 0.55, 0.15)
_EVEN = (0.06, 0.095)  # the spread of log shading below which a picture counts as evenly lit
_NATURAL = 0.04  # changes of log brightness this small are left as the skin's own
_KEPT = 0.08  # and this much of the shading that both sides of the face share
_MAX_GAIN, _MAX_HAIR_GAIN = 1.3, 0.8  # as logs. Hair does not lie along the scalp, so its light is less sure
_BRIGHTEST = 0.92  # skin that the sun has bleached is brought down to this


def delight(
    head: Head, textures: Tensor, confidence: Tensor, strength: float, progress: Progress = silent
) -> Tensor:
    """`textures` [N,S,S,3], one for each view, with `strength` (0..1) of their light removed."""
    if not 0 <= strength <= 1:
        raise AvatarTexError(f"Delight's strength is {strength}. Choose 0 to 1.")
    if len(textures) != len(head.views) or confidence.shape != textures.shape[:3]:
        raise AvatarTexError(
            f"Delight got textures of shape {tuple(textures.shape[:3])} and masks of shape "
            f"{tuple(confidence.shape)} for {len(head.views)} views. Give it both outputs of UV Project."
        )
    result = textures.clone()
    for index, (view, texture, seen) in enumerate(zip(head.views, result, confidence, strict=True)):
        progress(index / len(result))
        picture = _picture(head, view, texture, seen) if strength else None
        if picture is None or (log_gain := _log_gain(picture, view.face.stylized)) is None:
            continue
        gain = (log_gain * strength).exp()
        # Black shade on skin is lifted as well as scaled. Black hair stays black.
        lift = (gain - 1) * picture.skin[..., None] * _FLOOR
        size = (seen.shape[0], seen.shape[1])
        texture.mul_(resize(gain, size)).addcmul_(resize(lift, size), seen.sign()[..., None]).clamp_(0, 1)
    progress(1)
    return result


@dataclass(frozen=True, eq=False)
class _Layout:
    """Small maps of a template."""

    plain: Tensor  # [s,s] skin with no feature of its own
    beard: Tensor  # [s,s] where one may grow
    paired: Tensor  # [s,s] where what is dark on both sides is the face's own: stubble, eye shadow
    face: Tensor  # [s,s]
    mirror: Tensor  # [s,s,2] the UV on the other side


@lru_cache(maxsize=2)
def _layout(template: Template) -> _Layout:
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
    plain, beard, paired, face = small.bake(torch.stack([plain, beard, paired, regions["face"]], 1)).unbind(
        -1
    )
    return _Layout(plain, beard, paired, face, small.fragments.interpolate(zones(template).mirrored_uvs))


@dataclass(frozen=True, eq=False)
class _Picture:
    """Small maps of one view. Colours are logs."""

    layout: _Layout
    normals: Tensor  # [s,s,3]
    seen: Tensor  # [s,s]
    skin: Tensor  # [s,s] as against hair
    usable: Tensor  # [s,s] bare, plain skin that was seen
    cheeks: Tensor  # [s,s] the best of that: forehead, nose and cheeks
    brightness: Tensor  # [s,s] without moles, wrinkles and lines of ink
    peak: Tensor  # [s,s] the brightest channel
    tint: Tensor  # [s,s,3] how the colour differs from the skin's usual one


def _picture(head: Head, view: View, texture: Tensor, confidence: Tensor) -> _Picture | None:
    """None if too little skin shows to tell the light from."""
    layout, small = _layout(head.template), atlas(head.template, _SIZE)
    vertices = posed(head, view)
    on_skin = view.face.mask_at("skin", view.camera.project(vertices)[:, :2])
    baked = small.pad(
        small.bake(torch.cat([vertex_normals(vertices, head.template.triangles), on_skin[:, None]], 1))
    )
    normals, skin = normalize(blur(baked[..., :3], 1), dim=-1), baked[..., 3]

    colour, seen = _shrunk(texture, confidence)
    usable = smoothstep(0.05, 0.5, seen) * smoothstep(0.5, 0.9, skin) * layout.plain
    cheeks = usable * layout.face * (1 - layout.paired)
    if cheeks.sum() < 100:
        return None
    colour = (colour + _FLOOR).log()
    sharp = colour @ colour.new_tensor(_LUMA)
    brightness, tint = _median(sharp), colour - sharp[..., None]
    tint = tint - torch.stack([_quantile(channel, cheeks, 0.5) for channel in tint.unbind(-1)])
    rough = blur(((sharp - brightness).abs() * usable)[..., None], 2)[..., 0]
    hairy = layout.beard * smoothstep(1.5, 3, rough / (_quantile(rough, cheeks, 0.5) + 0.004))
    return _Picture(
        layout, normals, seen, skin, usable * (1 - hairy), cheeks, brightness, colour.amax(-1), tint
    )


def _log_gain(picture: _Picture, stylized: float) -> Tensor | None:
    """The log gain [s,s,3] that undoes the light; None if there is none to undo."""
    layout, brightness, cheeks = picture.layout, picture.brightness, picture.cheeks
    off_colour = picture.tint.norm(dim=-1)
    weight = picture.usable * (0.05 + 0.95 * smoothstep(0.3, 0.1, off_colour)) * (1 - 0.7 * layout.paired)
    weight *= 0.4 + 0.6 * layout.face
    where = weight > 0.01
    shading = fit_lighting(picture.normals[where], brightness[where], weight[where]).log_shading(
        picture.normals
    )
    amount = _unevenness(picture, shading, weight, stylized)
    if amount == 0:
        return None

    light = shading + _rest(brightness - shading, picture.tint, picture.usable, layout)
    light = light - _quantile(light, cheeks, 0.55)  # the skin keeps the tone of its middle light
    tone = _quantile(brightness - light, cheeks, 0.5)
    # Skin with no trace of its own hollows looks like wax, so a little of what both sides share stays.
    other, other_seen = sample(
        torch.stack([light, picture.seen.clamp(max=0.2) * 5], -1), layout.mirror
    ).unbind(-1)
    shared = blur(light.lerp(other, other_seen / 2)[..., None], 1)[..., 0]
    light = _bounded(light - _KEPT * (shared / (3 * _KEPT)).tanh(), brightness - tone)
    light += (_quantile(picture.peak - light, cheeks, 0.8) - math.log(_BRIGHTEST + _FLOOR)).clamp(min=0)

    on_skin = light[..., None] + _cast(light, picture.tint, picture.usable * smoothstep(0.6, 0.3, off_colour))
    on_hair = _MAX_HAIR_GAIN * (light[..., None] / _MAX_HAIR_GAIN).tanh()
    return on_hair.lerp(on_skin.clamp(-_MAX_GAIN, _MAX_GAIN), picture.skin[..., None]) * -amount


def _unevenness(picture: _Picture, shading: Tensor, weight: Tensor, stylized: float) -> Tensor:
    """0 for even light or flat colours, rising to 1 for a picture that is plainly lit."""
    brightness, cheeks = picture.brightness, picture.cheeks
    # Drawn shadows are the artist's, unless a lamp explains nearly all of them.
    level = (brightness - _quantile(brightness, cheeks, 0.7)).abs() < 0.015
    drawn = smoothstep(0.18, 0.3, (level * cheeks).sum() / cheeks.sum()).clamp(
        min=min(max(stylized * 3 - 1.5, 0), 1)
    )
    unexplained = _deviation(brightness - shading, weight) / (_deviation(brightness, weight) + 1e-6)
    return smoothstep(*_EVEN, _deviation(shading, weight)) * (1 - drawn * smoothstep(0.35, 0.5, unexplained))


def _rest(unexplained: Tensor, tint: Tensor, usable: Tensor, layout: _Layout) -> Tensor:
    """How much of the log brightness [s,s] that the lamp leaves `unexplained` is light all the same."""
    # A median keeps a shadow's edge but passes over moles, wrinkles and lines of ink.
    rest = _median(spread(unexplained[..., None], usable)[..., 0])
    rest = rest - rest.clamp(-_NATURAL, _NATURAL) * smoothstep(6 * _NATURAL, 0, rest.abs())
    # Shade leaves skin its own hue or a little redder; paint and ink do not.
    red, green, blue = blur(tint, 1).unbind(-1)
    painted = smoothstep(0.1, 0.2, (red + blue - 2 * green).abs()).maximum(
        smoothstep(0.15, 0.3, blue - red) * (rest < 0)
    )
    weight = usable * (1 - painted)
    # Stubble, grey hair and eye shadow are on both sides of a face: only what differs there can go.
    other, other_weight = sample(torch.stack([rest, weight], -1), layout.mirror).unbind(-1)
    shared = other.clamp(rest.clamp(max=0), rest.clamp(min=0) * layout.beard).lerp(rest / 2, 1 - other_weight)
    rest = rest - shared * layout.paired
    near = blur(torch.stack([rest * weight, weight], -1), 5)
    return blur((rest * weight + (1 - weight) * near[..., 0] / (near[..., 1] + 0.05))[..., None], 0.7)[..., 0]


def _bounded(light: Tensor, brightness: Tensor) -> Tensor:
    """Keeps the log `light` [s,s] to what the picture shows; its `brightness` is 0 at the skin's own tone.

    The fitted lips and lids never lie exactly as the real ones do, and removing a shadow that is
    not there would leave a glow.
    """
    broad, broad_brightness = blur(torch.stack([light, brightness], -1), 4).unbind(-1)
    shown = brightness - broad_brightness
    light = broad + (light - broad).clamp(shown.clamp(max=0) - 0.02, shown.clamp(min=0) + 0.02)
    return blur(light.maximum((brightness - _KEPT).clamp(max=0))[..., None], 0.6)[..., 0]


def _cast(light: Tensor, tint: Tensor, weight: Tensor) -> Tensor:
    """The log tint [s,s,3] of each level of `light` [s,s]: white highlights, a blue or red shade."""
    levels = torch.linspace(-0.9, 0.45, 10, device=light.device)
    place = ((light - levels[0]) / (levels[1] - levels[0])).clamp(0, len(levels) - 1)
    shares = (1 - (place[..., None] - torch.arange(len(levels), device=light.device)).abs()).clamp(min=0)
    weighted = (shares * weight[..., None]).flatten(0, 1).T
    means = weighted @ tint.flatten(0, 1) / (weighted.sum(1, keepdim=True) + 10)
    cast = shares @ ((means - means[6]) * smoothstep(0, 0.3, levels.abs())[:, None])
    # Deep shade takes its colour from whatever is near, and a strong gain would turn that into blotches.
    local = blur(torch.cat([tint - cast, torch.ones_like(light)[..., None]], -1) * weight[..., None], 2)
    return cast + local[..., :3] / (local[..., 3:] + 0.1) * 0.8 * smoothstep(0.2, 0.6, light.abs())[..., None]


def _shrunk(texture: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The small map of a texture's seen texels [s,s,3], and of its confidence [s,s]."""
    seen = resize(confidence[..., None], (_SIZE, _SIZE))
    colour = resize(texture * confidence[..., None], (_SIZE, _SIZE)) / seen.clamp(min=1e-6)
    return spread(colour.clamp(0, 1), (seen[..., 0] * 20).clamp(max=1)), seen[..., 0]


def _median(image: Tensor) -> Tensor:
    """The median of five along the rows and then the columns of `image` [s,s]."""
    for _ in range(2):
        a, b, c, d, e = pad(image[None], (2, 2), mode="replicate")[0].unfold(1, image.shape[1], 1).unbind(1)
        low, high = a.minimum(b).maximum(c.minimum(d)), a.maximum(b).minimum(c.maximum(d))
        image = e.clamp(low.minimum(high), low.maximum(high)).T.contiguous()
    return image


def _quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    return values[weight > 0.3 * weight.amax()].quantile(share)


def _deviation(values: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean distance of `values` from their mean."""
    weight = weight / weight.sum()
    return ((values - (values * weight).sum()).abs() * weight).sum()
