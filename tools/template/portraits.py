"""Portraits of the template, on which the detector is measured."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...core.geometry.mesh import vertex_normals
from ...core.geometry.template import Template
from ...core.pixels import sample, smoothstep
from ...core.render.camera import Camera
from ...core.render.raster import rasterize


def picture(
    template: Template, vertices: Tensor, texture: Tensor, camera: Camera, light: Sequence[float] = (0, 0)
) -> Tensor:
    """A softly lit portrait [H,W,3] with plain brown eyes. `light` moves the lamp right and up."""
    fragments = rasterize(camera.project(vertices)[template.triangles], camera.size, True)
    normals = fragments.interpolate(vertex_normals(vertices, template.triangles)[template.triangles])
    ahead = normals[..., 2:]
    eye = smoothstep(0.92, 0.9, ahead) * 0.6 + smoothstep(0.99, 0.98, ahead) * ahead.new_tensor(
        [0.28, 0.2, 0.16]
    )
    colour = torch.where(template.faces_of("eye_left", "eye_right")[fragments.face, None], eye, 0.15)
    skin = sample(texture, fragments.interpolate(template.triangle_uvs))
    colour = torch.where(template.faces_of("skin")[fragments.face, None], skin, colour)
    lamp = normalize(ahead.new_tensor([0.5 * light[0], 0.3 + 0.3 * light[1], 1]), dim=0) @ camera.rotation
    shade = 0.6 + 0.44 * (normals @ lamp).clamp(min=0)
    return torch.where(fragments.covered[..., None], colour * shade[..., None], 0.5)


def portrait_camera(template: Template, yaw: float, pitch: float, size: int) -> Camera:
    eyes = (template.joints["eye_left"] + template.joints["eye_right"]) @ template.vertices / 2
    return Camera.orbit(eyes - eyes.new_tensor([0, 0.015, 0.05]), 0.15, (size, size), yaw, pitch, 0.9)
