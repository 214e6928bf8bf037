"""Wraps a template round a located head."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..pixels import smoothstep
from ..progress import Progress, share, silent
from ..render.raster import rasterize
from ..render.visibility import unoccluded
from .ears import place_ear
from .locate import head_centre
from .marks import FEATURES, OPENINGS
from .mesh import edges, vertex_normals
from .nicp import Cloud, Marks, fit_modes, nicp
from .stiffness import Stiffness, farthest_points, stiffness_of
from .target import all_round, covered
from .template import Template

_NECK_FOUND = 0.15
_EAR_POINTS = 120
_EAR_FOUND, _EAR_ALIKE = 0.22, 0.45  # fits at which an ear is put there, and at which it is also reshaped


@dataclass(frozen=True, eq=False)
class Wrapper:
    """What is worked out once for a template."""

    stiffness: Stiffness
    exposed: Tensor  # [V] 1 on skin that shows, falling to 0 inside nostrils, lips and the folds of ears
    rims: Tensor  # [V] 1 at the edges of lids and lips, and where the neck ends


@lru_cache(maxsize=2)
def wrapper(template: Template) -> Wrapper:
    """For a template on the CPU."""
    vertices, triangles = template.vertices, template.triangles
    ears = vertices[template.regions["ears"] > 0.9]
    features = torch.cat([template.landmarks[FEATURES].on(vertices), ears[::20]])
    normals, views = vertex_normals(vertices, triangles), torch.zeros(len(vertices))
    solid = triangles[~template.faces_of("extras")]
    for camera in all_round(head_centre(template), 0.19, 384):
        points = camera.project(vertices)
        seen = unoccluded(points, rasterize(points[solid], camera.size).depth, 0.0012)
        views += seen * (normals @ camera.rotation[2]).clamp(min=0)
    stiffness = stiffness_of(vertices, triangles[template.faces_of("skin")], features)
    to_opening = torch.cdist(vertices, template.landmarks[OPENINGS].on(vertices)).amin(1)
    exposed = smoothstep(0.1, 0.9, views) * template.vertices_of("skin")
    ends, of_face = edges(stiffness.triangles)
    border = ends[of_face.flatten().bincount() == 1].unique()
    hem = vertices[border[template.regions["neck"][border] > 0.5]]
    to_hem = torch.from_numpy(KDTree(hem.numpy()).query(vertices.numpy())[0]).float().clamp(max=1)
    rims = smoothstep(0.005, 0.0025, to_opening).maximum(smoothstep(0.025, 0.012, to_hem))
    return Wrapper(stiffness, exposed, rims)


def wrap(
    template: Template,
    start: Tensor,
    cloud: Cloud,
    marks: Marks,
    hidden: Tensor | None = None,
    progress: Progress = silent,
) -> Tensor:
    """The skin of `start` [V,3] on a head's `cloud`. The `hidden` [V] vertices keep their own shape."""
    ready, ears = wrapper(template), template.regions["ears"]
    hidden = torch.zeros_like(ears, dtype=torch.bool) if hidden is None else hidden
    lacking = _lacking(template, start, cloud) | hidden
    trust = ready.exposed * smoothstep(0.3, 0, ears) * ~lacking
    held = torch.from_numpy(ready.stiffness.samples)
    held = held[lacking[held]]
    held = held[KDTree(start[trust > 0.5].numpy()).query(start[held].numpy())[0] > 0.03]
    marks += Marks.at_vertices(held, start[held], 0.03)
    rough = fit_modes(ready.stiffness, start, cloud, marks, trust)
    normals = vertex_normals(rough, template.triangles)
    for side in (template.vertices[:, 0] > 0, template.vertices[:, 0] < 0):
        ear = (side & (ears > 0.9) & (ready.exposed > 0.5) & ~hidden).nonzero()[:, 0]
        if len(ear) < _EAR_POINTS / 8:
            continue
        ear = ear[farthest_points(template.vertices[ear].numpy(), np.ones(len(ear)), _EAR_POINTS)]
        places, fit = place_ear(rough[ear], normals[ear], cloud)
        if fit > _EAR_FOUND:
            marks += Marks.at_vertices(ear, places, 0.002)
        if fit > _EAR_ALIKE:
            trust = trust.maximum(ready.exposed * side * (ears > 0) * ~hidden)
    progress(0.4)
    stiff = ears.maximum(ready.rims)
    return nicp(ready.stiffness, start, cloud, marks, trust, stiff, 2, share(progress, 0.4, 1))


def _lacking(template: Template, start: Tensor, cloud: Cloud) -> Tensor:
    """The vertices [V] for which the target has nothing: the back of a mask, or a missing neck."""
    nothing = ~covered(torch.from_numpy(cloud.points[::8]), start, head_centre(template))
    neck = template.regions["neck"] > 0.5
    normals = vertex_normals(start, template.triangles)
    if (
        neck.any()
        and cloud.match(start[neck].numpy(), normals[neck].numpy(), 0.02, 4)[2].mean() < _NECK_FOUND
    ):
        nothing |= template.regions["neck"] > 0.05
    return nothing & (template.regions["face"] < 0.5) & (template.regions["ears"] < 0.1)
