"""Portraits of heads whose shape and colour are known."""

from dataclasses import replace

import torch
import trimesh
from scipy.spatial import cKDTree

from avatartex.core.face import numbering
from avatartex.core.face.face import Face
from avatartex.core.geometry.mesh import vertex_normals
from avatartex.core.head import View
from avatartex.core.pixels import resize, sample
from avatartex.core.render.camera import Camera
from avatartex.core.render.raster import rasterize

BACKDROP = (0.0, 1.0, 0.0)


def camera(yaw=0.0, size=512):
    return Camera.orbit(torch.tensor([0, 0.01, 0.03]), 0.17, (size, size), yaw, 0, 1.0)


def photograph(head, texture, lens, hair=None, lamp=None):
    """`head` with one exact view of itself, before a green backdrop, with white eyes and teeth.

    `hair` [V] is where its hair grows.
    """
    template = head.template
    fine = replace(lens, size=(lens.size[0] * 2, lens.size[1] * 2))
    fragments = rasterize(fine.project(head.vertices)[template.triangles], fine.size, True)
    colour = sample(texture, fragments.interpolate(template.triangle_uvs))
    colour = colour.where(template.faces_of("skin")[fragments.face, None], 1.0)
    if lamp is not None:
        normals = fragments.interpolate(vertex_normals(head.vertices, template.triangles)[template.triangles])
        colour = colour * (0.2 + 0.9 * (normals @ torch.tensor(lamp)).clamp(min=0))[..., None] ** (1 / 2.2)
    image = resize(colour.where(fragments.covered[..., None], torch.tensor(BACKDROP)), lens.size)
    hair = torch.zeros(len(head.vertices)) if hair is None else hair
    hairy, person = fragments.interpolate(hair[template.triangles, None])[..., 0], fragments.covered.float()
    masks = {"person": person, "skin": person - hairy, "hair": hairy}
    landmarks = lens.project(template.landmarks.on(head.vertices))[:, :2]
    face = Face(image, landmarks, None, torch.ones(numbering.COUNT), (0, 0, *lens.size[::-1]), masks)
    return replace(head, views=(View(face, lens, torch.zeros(len(template.expressions)), torch.zeros(2)),))


def millimetres(template, vertices, truth, region):
    """The mean distance over `region` to the true surface, after the best similarity on the face."""
    face, where = (template.regions[name] > 0.5 for name in ("face", region))
    matrix = trimesh.registration.procrustes(vertices[face].numpy(), truth[face].numpy(), reflection=False)[0]
    points = trimesh.transform_points(vertices[where].numpy(), matrix)
    nearest = cKDTree(truth[where]).query(points)[1]
    normals = vertex_normals(truth, template.triangles)[where].numpy()[nearest]
    return float(abs(((points - truth[where].numpy()[nearest]) * normals).sum(1)).mean() * 1000)
