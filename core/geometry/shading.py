"""Renders a head's shading and compares it with the picture's, which tells depth where landmarks cannot.

A face's colours are much the same on both sides. So when the light comes from one side, how much
brighter a spot is than its mirror image depends on the slope of the skin alone.
"""

from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..face import numbering
from ..face.face import Face
from ..pixels import blur, resize, smoothstep
from ..render.lighting import Lighting, fit_lighting
from .bumps import spaced
from .mesh import vertex_normals
from .shape_space import ShapeSpace
from .sighting import Sighting
from .template import Anchors, Template

# Standard deviations of the log brightness: between the two sides, and of what they share.
_BETWEEN, _SHARED = 0.06, 0.15
_GAP, _REACH = 0.006, 0.003  # metres between spots, and to the vertices that give each its slope
_PIXELS = 256
_SIDE_LIGHT = (0.05, 0.12)  # the mean log ratio between the two sides, from which it counts
_NUDGE = 0.01


def with_brightness(face: Face) -> Face:
    """`face` with a map "brightness" beside its masks: the log of a small, soft grey picture."""
    left, top, right, bottom = face.window
    scale = _PIXELS / max(right - left, bottom - top)
    size = (max(round((bottom - top) * scale), 1), max(round((right - left) * scale), 1))
    grey = resize(face.image[top:bottom, left:right], size).mean(-1, keepdim=True)
    return replace(face, masks={**face.masks, "brightness": (blur(grey, 0.8)[..., 0] + 0.01).log()})


def shading_rows(space: ShapeSpace, face: Face, sighting: Sighting) -> tuple[Tensor, Tensor] | None:
    """How the errors change with the code [R,D], and the errors [R]; None without light from a side."""
    stencils = _stencils(space.template)
    points = sighting.vertices[stencils]
    across, up = points[:, :, 1] - points[:, :, 2], points[:, :, 3] - points[:, :, 4]
    areas = torch.linalg.cross(across, up)
    areas = areas * (areas * sighting.normals[stencils[..., 0]]).sum(-1, keepdim=True).sign()
    normals, xy = normalize(areas, dim=-1), sighting.camera.project(points[:, :, 0])[..., :2]
    seen = face.mask_at("brightness", xy)
    facing = (normals * sighting.camera.towards(points[:, :, 0])).sum(-1)
    weight = (smoothstep(0.2, 0.5, facing) * smoothstep(0.7, 0.95, face.mask_at("skin", xy))).amin(0)
    if weight.sum() < 30:
        return None
    amount = smoothstep(*_SIDE_LIGHT, ((seen[0] - seen[1]) @ weight).abs() / weight.sum()) * (1 - face.drawn)
    if amount == 0:
        return None

    lighting = fit_lighting(normals.flatten(0, 1), seen.flatten(), weight.repeat(2))
    rendered = lighting.log_shading(normals)
    by_normal = (
        lighting.log_shading(normals[:, :, None] + torch.eye(3) * _NUDGE) - rendered[..., None]
    ) / _NUDGE
    by_area = by_normal - normals * (by_normal * normals).sum(-1, keepdim=True)
    by_area = by_area / (torch.linalg.cross(across, up) * normals).sum(-1, keepdim=True)
    by_across, by_up = torch.linalg.cross(up, by_area), torch.linalg.cross(by_area, across)
    pulls = torch.stack([by_across, -by_across, by_up, -by_up], 2).view(-1, 1, 3)
    by_code = (
        space.jacobian(Anchors.at(stencils[..., 1:].flatten()), pulls).view(2, len(weight), 4, -1).sum(2)
    )

    columns = torch.cat([(rendered - seen)[..., None], _by_light(lighting, normals), by_code], -1)
    rows = torch.cat([(columns[0] - columns[1]) / _BETWEEN, (columns[0] + columns[1]) / 2 / _SHARED])
    # Cast shadows, highlights and marks fit no shape.
    rows = rows * (weight.repeat(2) * amount / (1 + (rows[:, 0] / 1.5).square())).sqrt()[:, None]
    by_light = rows[:, 1:8]
    rows = rows - by_light @ torch.linalg.solve(by_light.T @ by_light + torch.eye(7), by_light.T @ rows)
    return rows[:, 8:], rows[:, 0]


def _by_light(lighting: Lighting, normals: Tensor) -> Tensor:
    """How the log shading changes with each of the light's values: [...,7]."""
    values = torch.cat([lighting.ambient[None], lighting.lamp, lighting.fill])
    nudged = [
        Lighting.of(values + step).log_shading(normals) for step in torch.eye(7) * values.norm() * _NUDGE
    ]
    return (torch.stack(nudged, -1) - lighting.log_shading(normals)[..., None]) / _NUDGE


@lru_cache(maxsize=2)
def _stencils(template: Template) -> Tensor:
    """Spots of plain skin on the left and on the right, each with four vertices round it: [2,N,5]."""
    points, regions = template.vertices, template.regions
    features = [*numbering.EYE.values(), *numbering.BROW.values(), numbering.LIPS, numbering.NOSE_BASE]
    marks = template.landmarks[[index for feature in features for index in feature]].on(points)
    plain = (torch.cdist(points, marks).amin(1) > 0.006) & (regions["lips"] < 0.1) & (regions["face"] > 0.3)
    centres = spaced(points[plain & (points[:, 0] > 0.003)], _GAP)
    on_face = ((regions["face"] > 0) & template.vertices_of("skin")).nonzero()[:, 0]
    centre = on_face[torch.cdist(centres, points[on_face]).argmin(1)]
    normals = vertex_normals(points, template.triangles)[centre]
    across = normalize(torch.linalg.cross(torch.tensor([[0.0, 1, 0.05]]), normals), dim=1) * _REACH
    up = torch.linalg.cross(normals, across)
    around = centres[:, None] + torch.stack([across * 0, across, -across, up, -up], 1)
    left = on_face[torch.cdist(around, points[on_face][None]).argmin(-1)]
    corners = points[left]
    area = torch.linalg.cross(corners[:, 1] - corners[:, 2], corners[:, 3] - corners[:, 4])
    left = left[(area * normals).sum(1) > _REACH**2]
    return torch.stack([left, template.mirror[left]])
