"""Wraps a template round a located head."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..face import numbering
from ..pixels import smoothstep
from ..progress import Progress, silent
from ..render.raster import rasterize
from ..render.surface import Drawing
from ..render.visibility import unoccluded
from .ears import place_ear
from .lids import lid_edges
from .locate import Located, head_centre, lift
from .mesh import vertex_normals
from .nicp import Cloud, Marks, fit_modes, nicp
from .stiffness import Stiffness, farthest_points, stiffness_of
from .surface import Surface, simplified
from .target import all_round, outside
from .template import Template

_OPENINGS = [*numbering.EYE["left"], *numbering.EYE["right"], *numbering.MOUTH]
_FEATURES = [*_OPENINGS, *numbering.LIPS, *numbering.NOSE_BASE]
_EAR_POINTS = 120


@dataclass(frozen=True, eq=False)
class Wrapper:
    """What is worked out once for a template."""

    stiffness: Stiffness
    exposed: Tensor  # [V] 1 on skin that shows, falling to 0 inside nostrils, lips and the folds of ears
    rims: Tensor  # [V] 1 at the edges of lids and lips


@lru_cache(maxsize=2)
def wrapper(template: Template) -> Wrapper:
    """For a template on the CPU."""
    vertices, triangles = template.vertices, template.triangles
    ears = vertices[template.regions["ears"] > 0.9]
    features = torch.cat([template.landmarks[_FEATURES].on(vertices), ears[::20]])
    normals, views = vertex_normals(vertices, triangles), torch.zeros(len(vertices))
    for camera in all_round(head_centre(template), 0.19, 384):
        points = camera.project(vertices)
        seen = unoccluded(points, rasterize(points[triangles], camera.size).depth, 0.0012)
        views += seen * (normals @ camera.rotation[2]).clamp(min=0)
    stiffness = stiffness_of(vertices, triangles[template.faces_of("skin")], features)
    to_opening = torch.cdist(vertices, template.landmarks[_OPENINGS].on(vertices)).amin(1)
    exposed = smoothstep(0.1, 0.9, views) * template.vertices_of("skin")
    return Wrapper(stiffness, exposed, smoothstep(0.005, 0.0025, to_opening))


def wrap(
    template: Template, start: Tensor, bare: Surface, marks: Marks, progress: Progress = silent
) -> tuple[Tensor, Cloud]:
    """The skin of `start` [V,3] on the `bare` head, and the points of that head that it was fitted to."""
    cloud = outside(bare, head_centre(template))
    progress(0.5)
    ready = wrapper(template)
    ears = template.regions["ears"]
    trust = ready.exposed * smoothstep(0.3, 0, ears)
    rough = fit_modes(ready.stiffness, start, cloud, marks, trust)
    normals = vertex_normals(rough, template.triangles)
    for side in (template.vertices[:, 0] > 0, template.vertices[:, 0] < 0):
        ear = (side & (ears > 0.9) & (ready.exposed > 0.5)).nonzero()[:, 0]
        if len(ear) < _EAR_POINTS / 8:
            continue
        ear = ear[farthest_points(template.vertices[ear].numpy(), np.ones(len(ear)), _EAR_POINTS)]
        if (places := place_ear(rough[ear], normals[ear], cloud)) is not None:
            marks, trust = marks.and_vertices(ear, places, 0.003), trust.maximum(ready.exposed * side)
    progress(0.7)
    return nicp(ready.stiffness, start, cloud, marks, trust, ears.maximum(ready.rims)), cloud


def marks_on(bare: Surface, located: Located, template: Template, start: Tensor) -> Marks:
    """Each landmark goes onto its line of sight, and to the surface if that is near its place on `start`."""
    camera, count = located.camera, numbering.ON_SKIN
    expected, back = template.landmarks[:count].on(start), camera.rotation[2]
    off = (located.face.landmarks[:count] - camera.project(expected)[:, :2]) / camera.focal
    places = expected + off[:, :1] * camera.rotation[0] - off[:, 1:] * camera.rotation[1]
    middle = places.mean(0)
    tight = replace(camera, translation=-camera.rotation @ (middle + back), half_height=0.12, size=(384, 384))
    bare = simplified(bare, 0.0003)
    points, hit = lift(Drawing(bare, tight), tight.project(places)[:, :2])
    depth = (points - places) @ back
    usual = depth[hit].nanmedian().nan_to_num()
    hit &= (depth - usual).abs() < 0.02
    hit[_OPENINGS + numbering.OVAL] = False  # there a pixel's error is a long way in depth
    places += back * depth.where(hit, usual)[:, None]

    errors = torch.full((count, 3), 0.003)
    errors[_FEATURES] = 0.0007
    errors[numbering.OVAL] = 0.012
    errors[:, 2] = torch.where(hit, 0.004, torch.inf)
    errors /= located.face.weights[:count, None].clamp(min=0.01).sqrt()
    for side, ring in numbering.EYE.items():
        if located.face.pins.keys().isdisjoint(ring) and (edge := lid_edges(bare, places, side)) is not None:
            places[ring], errors[ring] = edge, torch.tensor([0.0005, 0.0003, 0.0015])
    errors[[number for number in located.face.pins if number < count], :2] = 0.0003
    return Marks(template.landmarks[:count], places, errors)
