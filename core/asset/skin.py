"""The skin's normal map, roughness and tangents."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..face import numbering
from ..geometry.template import Template
from ..pixels import blur, smoothstep
from ..texture.atlas import atlas
from .asset import Map, Surface

_FINE = 1 / 400  # of the texture's side, about 1 mm: anything wider is colour or light, not relief
_DEPTH = 1 / 5000  # of the side, about 0.08 mm: how deep the darkest line is cut
_SKIN_ROUGHNESS, _NOSE_ROUGHNESS = 0.58, 0.46
_REGION_ROUGHNESS = {"face": 0.54, "neck": 0.62, "ears": 0.52, "scalp": 0.72, "lips": 0.38}
_ROUGHNESS_SIZE = 256


def normal_map(texture: Tensor) -> Map:
    """Reads the fine detail of `texture` [S,S,3] as relief: pores and wrinkles are dark, and deep."""
    size = len(texture)
    grey = texture[..., 1:2].contiguous()  # green has the most of the relief and little of the blood
    around = blur(grey, max(size * _FINE, 0.6))
    height = ((grey - around) / (around + 0.15) * 10).tanh_().mul_(_DEPTH * size)
    height = pad(height.movedim(-1, 0), (1, 1, 1, 1), mode="replicate")[0]
    right, up = (height[1:-1, :-2] - height[1:-1, 2:]) / 2, (height[2:, 1:-1] - height[:-2, 1:-1]) / 2
    out = (right.square() + up.square()).add_(1).rsqrt_()
    # Steps of three levels, about 1.3 degrees, are lost in the grain and halve the file.
    planes = [(plane * 42.5).round_().mul_(3).add_(128) for plane in (right * out, up * out)]
    planes = [plane.to(torch.uint8) for plane in (*planes, (out * 127.5).add_(128))]
    return Map("normal", torch.stack(planes, -1))


@lru_cache(maxsize=2)
def roughness_map(template: Template) -> Map:
    """Moist lips, an oily nose and dull hair. Grey, so that it serves glTF and MTL alike."""
    roughness = torch.full_like(template.vertices[:, 0], _SKIN_ROUGHNESS)
    for region, value in _REGION_ROUGHNESS.items():
        if region in template.regions:
            roughness += (value - roughness) * template.regions[region]
    bridge = template.landmarks[numbering.NOSE_BRIDGE].on(template.vertices)
    nose = smoothstep(0.025, 0.008, torch.cdist(template.vertices, bridge).amin(1))
    roughness += (_NOSE_ROUGHNESS - roughness) * nose
    layout = atlas(template, _ROUGHNESS_SIZE)
    return Map.of("roughness", layout.pad(layout.bake(roughness[:, None])).expand(-1, -1, 3))


def tangents(surface: Surface, vertices: Tensor, normals: Tensor) -> Tensor:
    """At each point, the unit direction of rising U, and the sign of a bitangent that points up: [N,4]."""
    corners, uvs = vertices[surface.vertex][surface.triangles], surface.uvs[surface.triangles]
    (edge_1, edge_2), (step_1, step_2) = (
        (values[:, 1:] - values[:, :1]).unbind(1) for values in (corners, uvs)
    )
    winding = (step_1[:, :1] * step_2[:, 1:] - step_2[:, :1] * step_1[:, 1:]).sign()
    along_u = normalize(edge_1 * step_2[:, 1:] - edge_2 * step_1[:, 1:], dim=1, eps=1e-20) * winding
    summed = vertices.new_zeros(len(surface.vertex), 4)
    summed.index_add_(
        0, surface.triangles.flatten(), torch.cat([along_u, -winding], 1).repeat_interleave(3, 0)
    )
    normals = normals[surface.vertex]
    along_u = summed[:, :3] + summed.new_tensor([1e-4, 3e-5, 1e-5])  # polygons with no UV area give none
    along_u = normalize(along_u - normals * (along_u * normals).sum(1, keepdim=True), dim=1)
    return torch.cat([along_u, torch.where(summed[:, 3:] < 0, -1.0, 1.0)], 1)
