"""UV Project: each view's picture, laid into the head's texture."""

import math

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..geometry.mesh import face_normals
from ..head import Head
from ..pixels import blur, resize, sample, smoothstep
from ..progress import Progress, silent
from .atlas import Atlas, atlas
from .lookup import Lookup
from .spares import match_spares
from .stains import stains
from .zones import zones

_TEXELS_AT_ONCE = 1 << 20
_RANK_SIZE = 128
_FIRST_VIEW = 1.15  # the portrait is preferred by this much
_GRAZING = (0.12, 0.55)  # cosines to the camera between which confidence rises


def project(
    head: Head, size: int, exclude: Tensor | None = None, progress: Progress = silent
) -> tuple[Tensor, Tensor]:
    """Textures [N,S,S,3] and confidences [N,S,S], one for each view. What was not seen is black.

    `exclude` is 1 where a picture must not be used: [h,w] for all views, or [N,h,w].
    """
    if not head.views:
        raise AvatarTexError("This head has no picture to project. Give the fit a portrait.")
    if exclude is not None and exclude.ndim == 3 and len(exclude) not in (1, len(head.views)):
        raise AvatarTexError(
            f"{len(exclude)} masks came for {len(head.views)} views. Give one, or one for each."
        )
    layout = atlas(head.template, size)
    textures = head.vertices.new_zeros(len(head.views), size * size, 3)
    confidences = head.vertices.new_zeros(len(head.views), size * size)
    sharpness = []
    for index, view in enumerate(head.views):
        lookup = Lookup(head, view)
        mask = None if exclude is None else exclude.expand(len(head.views), -1, -1)[index]
        levels, level_of = _pyramid(lookup, layout)
        trust = zones(head.template).trusted * _squareness(lookup)[:, None]
        values = torch.cat([lookup.per_vertex, level_of[:, None], trust], 1)
        facing_us = (values[layout.triangles, 3] > 0).any(1)
        texels = (facing_us[layout.fragments.face] & layout.covered).flatten().nonzero()[:, 0]
        for done, batch in enumerate(texels.split(_TEXELS_AT_ONCE)):
            progress((index + done * _TEXELS_AT_ONCE / max(len(texels), 1)) / len(head.views))
            places, level, trusted = layout.bake_at(values, batch).split([4, 1, 2], 1)
            confidence = (lookup.shown(places, mask) * trusted).sum(1)
            confidences[index, batch] = confidence.clamp(max=1)
            textures[index, batch] = _filtered(levels, places[:, :2], level[:, 0])
        stained = stains(lookup, textures[index].view(size, size, 3), confidences[index].view(size, size))
        confidences[index] *= 1 - resize(stained[..., None], (size, size)).flatten().clamp(max=1)
        textures[index] *= confidences[index, :, None] > 0
        sharpness.append(lookup.per_vertex[:, 3].clamp(min=0) * lookup.pixels_per_metre)
    if len(head.views) > 1:
        _rank(head, confidences.view(-1, size, size), torch.stack(sharpness, 1))
    if portraits := [index for index, view in enumerate(head.views) if not view.spare]:
        spares = [index for index, view in enumerate(head.views) if view.spare]
        confidences[spares] *= smoothstep(0.95, 0.6, confidences[portraits].amax(0)) if spares else 1
    confidences = confidences.view(-1, size, size)
    return match_spares(head, textures.view(-1, size, size, 3), confidences), confidences


def _rank(head: Head, confidences: Tensor, sharpness: Tensor) -> None:
    """Lowers `confidences` [N,S,S] where another view is better, so that one alone gives the detail.

    `sharpness` [V,N] is in pixels per metre of skin.
    """
    sharpness[:, 0] *= _FIRST_VIEW
    sharpness[:, [view.spare for view in head.views]] = 0
    small = atlas(head.template, _RANK_SIZE)
    merit = small.pad(small.bake(sharpness)) * resize(confidences.movedim(0, -1), (_RANK_SIZE,) * 2)
    shares = (merit + 1) / (merit.amax(-1, keepdim=True) + 1)
    for confidence, share in zip(confidences, shares.split(1, -1), strict=True):
        confidence *= resize(0.6 + 0.4 * share**3, (len(confidence),) * 2)[..., 0].clamp(max=1)


def _squareness(lookup: Lookup) -> Tensor:
    """1 where the surface faces the camera well enough to be read: [V]."""
    template, facing = lookup.head.template, lookup.per_vertex[:, 3]
    # The nose's sides and nostrils are steep in any picture, and a smear of them beats a guess.
    lenient = facing + 0.3 * zones(template).nose
    # What a turned head shows of its far side is worse than the near side's mirror image.
    outshone = smoothstep(0.35, 0.75, facing[template.mirror] - facing) * smoothstep(0.65, 0.4, facing)
    # A drawing's ears and the sides of its hair lie wherever the artist liked.
    aside = template.regions["scalp"].maximum(smoothstep(0.04, 0.025, zones(template).from_ears))
    aside *= (1 - template.regions["face"]) * smoothstep(0.8, 0.55, facing) * lookup.view.face.drawn
    # In a profile the features, and with them the ear, are placed only roughly.
    rough = smoothstep(0.025, 0.015, zones(template).from_features).maximum(zones(template).nose)
    rough = rough.maximum(smoothstep(0.04, 0.03, zones(template).from_ears) * (1 - template.regions["scalp"]))
    rough *= smoothstep(0.47, 0.42, lookup.view.camera.towards(torch.zeros_like(facing[:3]))[2])
    return (
        smoothstep(*_GRAZING, lenient) * (1 - outshone) * (1 - aside) * (1 - rough * (not lookup.view.spare))
    )


def _pyramid(lookup: Lookup, layout: Atlas) -> tuple[list[Tensor], Tensor]:
    """The head's part of the picture at falling sizes, and the level [V] that suits each vertex."""
    left, top, right, bottom = lookup.box
    picture = lookup.view.face.image[top:bottom, left:right]
    # Square on to the camera, a texel covers this many pixels each way.
    areas = [
        face_normals(lookup.vertices, layout.triangles).norm(dim=1),
        torch.linalg.det(layout.uvs[:, 1:] - layout.uvs[:, :1]).abs(),
    ]
    metres, texels = (
        area.new_zeros(len(lookup.vertices)).index_add(
            0, layout.triangles.flatten(), area.repeat_interleave(3)
        )
        for area in areas
    )
    footprint = (metres / texels.clamp(min=1e-12)).sqrt() / layout.size * lookup.pixels_per_metre

    # Bilinear reading softens, so the first level has about two pixels to a texel.
    finest = float(footprint[lookup.head.template.regions["face"] > 0.5].median())
    zoom = min(2 / finest, 3)
    size = (math.ceil(len(picture) * zoom), math.ceil(picture.shape[1] * zoom))
    if zoom > 1:
        # A pixel is a mean over its area. Interpolating as if it were a point would blur it twice.
        picture = picture.to(footprint.device)
        planes = picture.lerp(blur(picture, 0.6), -0.4)[None].movedim(-1, 1)
        levels = [torch.nn.functional.interpolate(planes, size, mode="bicubic")[0].movedim(0, -1).clamp(0, 1)]
    else:
        levels = [resize(picture, size).to(footprint.device)]
    for _ in range(3):
        levels.append(
            resize(levels[-1], (math.ceil(len(levels[-1]) / 2), math.ceil(levels[-1].shape[1] / 2)))
        )
    return levels, (footprint * zoom / 2.5).clamp(min=1).log2().clamp(max=len(levels) - 1)


def _filtered(levels: list[Tensor], uv: Tensor, level: Tensor) -> Tensor:
    """Trilinear reading at `uv` [N,2] and `level` [N]: [N,3]."""
    colour = sample(levels[0], uv)
    for index, picture in enumerate(levels[1:]):
        coarser = (level > index).nonzero()[:, 0]
        amount = (level[coarser, None] - index).clamp(max=1)
        colour[coarser] = colour[coarser].lerp(sample(picture, uv[coarser]), amount)
    return colour
