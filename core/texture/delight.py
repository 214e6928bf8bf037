"""Delight: takes each picture's light out of its projected texture.

Light changes slowly, so it is worked out on a small map, as the log of a gain for each channel.
A fitted lamp explains most of it. What that leaves on plain skin (cast shadows, highlights, errors
of the fitted shape) goes too, but only in a picture that the lamp shows to be unevenly lit.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import AvatarTexError
from ..head import Head
from ..pixels import blur, dilate, resize, sample, smoothstep, spread
from ..progress import Progress, silent
from ..render.lighting import fit_lighting
from .skin_maps import FLOOR, SkinLayout, SkinMaps, median_filter, quantile, skin_maps
from .spares import match_spares

_EVEN = (0.06, 0.095)  # the spread of log shading below which a picture counts as evenly lit
_GLARE = 0.35  # in log brightness above the median
_NATURAL = 0.04  # changes of log brightness this small are left as the skin's own
_KEPT = 0.12  # and this much of the shading that both sides of the face share
_MAX_GAIN, _MAX_HAIR_GAIN = 1.3, 0.8  # as logs. Hair does not lie along the scalp, so its light is less sure
_DEEP_SHADE = (0.4, 0.7)  # in log gain, against the other side
_MAX_CONTRAST = 1.9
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
        picture = skin_maps(head, view, texture, seen) if strength else None
        if picture is None or (log_gain := _log_gain(picture, view.face.stylized)) is None:
            continue
        whole = (log_gain * strength).exp()
        # Shade is lifted as well as scaled, or its noise and glints would grow too. Black hair stays black.
        gain = whole.minimum(1.1 + (_MAX_CONTRAST - 1.1) * picture.skin[..., None])
        lift = (whole - gain) * picture.colour + (whole - 1) * picture.skin[..., None] * FLOOR
        size = (seen.shape[0], seen.shape[1])
        texture.mul_(resize(gain, size)).addcmul_(resize(lift, size), seen.sign()[..., None]).clamp_(0, 1)
        _borrow_lit_side(texture, seen, picture, log_gain.mean(-1), strength)
    progress(1)
    return match_spares(head, result, confidence)


def _borrow_lit_side(texture: Tensor, seen: Tensor, picture: SkinMaps, gain: Tensor, strength: float) -> None:
    """Overwrites deep shade, which holds noise and the colours of things nearby, with its mirror image.

    `gain` [s,s] is the log gain that `texture` [S,S,3] has had.
    """
    own = blur(torch.stack([gain, picture.seen * picture.skin], -1), 2)
    other = sample(own, picture.layout.mirror)
    deeper = smoothstep(*_DEEP_SHADE, own[..., 0] - other[..., 0]) * smoothstep(0.15, 0.35, own[..., 0])
    amount = blur(dilate(deeper * picture.skin, 2)[..., None], 2) * strength
    # A mole or a tattoo is neither lost nor doubled.
    marks = blur(dilate(picture.marks, 1)[..., None], 1).mul(2).clamp(max=1)
    amount *= 1 - marks.maximum(sample(marks, picture.layout.mirror))
    amount = resize(amount, (len(seen), len(seen)))[..., 0] * seen.sign()
    where = (amount > 0.01).nonzero(as_tuple=True)
    across = sample(picture.layout.mirror, (torch.stack(where[::-1], 1) + 0.5) / len(seen))
    lit, lit_seen = sample(texture, across), sample(seen[..., None], across)
    texture[where] = texture[where].lerp(lit, amount[where][:, None] * smoothstep(0.1, 0.5, lit_seen))


def _log_gain(picture: SkinMaps, stylized: float) -> Tensor | None:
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
    light = light - quantile(light, cheeks, 0.55)  # the skin keeps the tone of its middle light
    tone = quantile(brightness - light, cheeks, 0.5)
    # Skin with no trace of its own hollows looks like wax, so a little of what both sides share stays.
    other, other_seen = sample(
        torch.stack([light, picture.seen.clamp(max=0.2) * 5], -1), layout.mirror
    ).unbind(-1)
    shared = blur(light.lerp(other, other_seen / 2)[..., None], 1)[..., 0]
    broad = blur(shared[..., None], 4)[..., 0]
    kept = _KEPT * (broad / (3 * _KEPT)).tanh() + 0.7 * (shared - broad)
    light = _bounded(light - kept, brightness - tone)
    # A camera flattens highlights, so the lamp alone would darken them below the skin's own tone.
    glare = blur(spread((brightness - tone)[..., None], weight.clamp(max=0.3) / 0.3), 1.5)[..., 0]
    light = light.minimum(0.9 * glare.clamp(min=0) + 0.02)
    light -= quantile(light, picture.seen * picture.skin * layout.face, 0.55)  # dark skin stays as dark
    light += (quantile(picture.peak - light, cheeks, 0.8) - math.log(_BRIGHTEST + FLOOR)).clamp(min=0)

    own_shade = 1 - min(stylized, 0.3)  # a cartoon with no shading at all loses its form
    on_skin = light[..., None] + _cast(light, picture)
    on_hair = _MAX_HAIR_GAIN * (light[..., None] / _MAX_HAIR_GAIN).tanh()
    return on_hair.lerp(on_skin.clamp(-_MAX_GAIN, _MAX_GAIN), picture.skin[..., None]) * (-amount * own_shade)


def _unevenness(picture: SkinMaps, shading: Tensor, weight: Tensor, stylized: float) -> Tensor:
    """0 for even light or flat colours, rising to 1 for a picture that is plainly lit."""
    brightness, cheeks = picture.brightness, picture.cheeks
    # Drawn shadows are the artist's, unless a lamp explains nearly all of them.
    level = (brightness - quantile(brightness, cheeks, 0.7)).abs() < 0.015
    drawn = smoothstep(0.18, 0.3, (level * cheeks).sum() / cheeks.sum()).clamp(
        min=min(max(stylized * 3 - 1.5, 0), 1)
    )
    unexplained = _deviation(brightness - shading, weight) / (_deviation(brightness, weight) + 1e-6)
    # A rim light or a sheen fits no lamp.
    glaring = (brightness > quantile(brightness, cheeks, 0.5) + _GLARE) * picture.usable * picture.layout.face
    uneven = smoothstep(*_EVEN, _deviation(shading, weight))
    return uneven.maximum(smoothstep(0.015, 0.04, glaring.sum() / cheeks.sum())) * (
        1 - drawn * smoothstep(0.35, 0.5, unexplained)
    )


def _rest(unexplained: Tensor, tint: Tensor, usable: Tensor, layout: SkinLayout) -> Tensor:
    """How much of the log brightness [s,s] that the lamp leaves `unexplained` is light all the same."""
    # A median keeps a shadow's edge but passes over moles, wrinkles and lines of ink.
    rest = median_filter(spread(unexplained[..., None], usable)[..., 0])
    rest = rest - rest.clamp(-_NATURAL, _NATURAL) * smoothstep(6 * _NATURAL, 0, rest.abs())
    # Shade leaves skin its own hue or a little redder; paint and ink do not.
    red, green, blue = blur(tint, 1).unbind(-1)
    purple = red + blue - 2 * green
    painted = smoothstep(0.1, 0.2, (-purple).maximum(purple - 0.15))
    painted = painted.maximum(smoothstep(0.15, 0.3, blue - red) * (rest < 0))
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


def _cast(light: Tensor, picture: SkinMaps) -> Tensor:
    """The log tint [s,s,3] that came with the log `light` [s,s]: white highlights, a blue or red shade."""
    weight = (picture.usable * smoothstep(0.6, 0.3, picture.tint.norm(dim=-1)))[..., None]
    tint = blur(spread(picture.tint, weight[..., 0]), 2.5) * smoothstep(0, 0.1, blur(weight, 6))
    # Light mostly makes skin paler or deeper in its own hue. Rouge turns the hue, and stays.
    depth = (tint @ picture.hue)[..., None] * picture.hue
    changed = 0.9 * smoothstep(0.03, 0.25, light.abs()).maximum(0.45 * (1 - picture.layout.paired))
    # Deep shade takes its colour from whatever is near, and a strong gain would turn that into blotches.
    turned = 0.8 * smoothstep(0.1, 0.6, light.abs())
    chin = picture.layout.beard * picture.layout.face * picture.layout.plain * picture.seen
    whiskers = smoothstep(0.35, 0.6, (picture.stubbly * chin).sum() / (chin.sum() + 1e-6))
    grizzled = (picture.layout.beard * whiskers).maximum(picture.stubbly)
    grizzled *= smoothstep(0, -0.05, tint @ picture.hue)
    cast = (depth * changed[..., None] + (tint - depth) * turned[..., None]) * (1 - grizzled[..., None])
    # Skin is never greener than itself; that is light off leaves, clothes or fair hair.
    green = tint.new_tensor([-1, 2, -1])
    green = normalize(green - (green @ picture.hue) * picture.hue, dim=0)
    cast += (((tint - cast) @ green).clamp(min=0) * (1 - grizzled))[..., None] * green
    # What hue is left on the shaded side alone is the fill light's.
    own = torch.cat([tint - cast, blur(picture.brightness[..., None], 4), blur(weight, 2.5)], -1)
    other = sample(own, picture.layout.mirror)
    shaded = smoothstep(0.02, 0.12, other[..., 3] - own[..., 3]) * smoothstep(
        0.1, 0.5, other[..., 4] * own[..., 4]
    )
    cast += (own - other)[..., :3] * shaded[..., None]
    return cast * (1 - picture.marks.maximum(picture.layout.lips))[..., None]


def _deviation(values: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean distance of `values` from their mean."""
    weight = weight / weight.sum()
    return ((values - (values * weight).sum()).abs() * weight).sum()
