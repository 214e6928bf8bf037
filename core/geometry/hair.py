"""Telling where the surface of a mesh is a mass of hair, which a head should not be wrapped round."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..face.face import Face
from .locate import Located
from .marks import FEATURES
from .mesh import vertex_normals
from .nicp import Cloud
from .template import Template

_MUCH = 0.4  # the hair's area in the picture, as a share of the skin's
_THICK, _BERTH = 0.015, 0.008  # metres


def has_much_hair(face: Face) -> bool:
    return bool(face.masks["hair"].mean() > _MUCH * face.masks["skin"].mean())


def under_hair(located: Located, template: Template, start: Tensor, cloud: Cloud) -> Tensor:
    """Which vertices [V] of the guessed head `start` [V,3] have no bare skin to go to on the mesh.

    Hair that lies close is taken for the skull. Under a mass of it, only skin in plain view counts.
    """
    distance, nearest = cloud.tree.query(start.numpy())
    outwards = ((cloud.points[nearest] - start.numpy()) * cloud.normals[nearest]).sum(1)
    depth = torch.from_numpy(distance * np.sign(outwards))[template.regions["scalp"] > 0.5]
    if not has_much_hair(located.face) or depth.quantile(0.9) < _THICK:
        return torch.zeros(len(start), dtype=torch.bool)
    xy, ears = located.camera.project(start)[:, :2], template.regions["ears"] > 0.1
    facing = vertex_normals(start, template.triangles) @ located.camera.rotation[2]
    features = torch.cdist(start, template.landmarks[FEATURES].on(start)).amin(1) < 0.015
    hidden = ((facing < 0.2) & ~features) | (template.regions["scalp"] + template.regions["neck"] > 0.3)
    hidden |= located.face.mask_at("skin", xy) < 0.5
    # Hair blends into the skin of a generated mesh, so its edge is given a wide berth.
    edge = KDTree(start[hidden & template.vertices_of("skin")].numpy()).query(start.numpy())[0] < _BERTH
    hidden |= torch.from_numpy(edge) & ~features
    for side in (ears & (start[:, 0] > 0), ears & (start[:, 0] < 0)):
        hidden[side] = located.face.mask_at("hair", xy[side]).mean() > 0.4
    return hidden
