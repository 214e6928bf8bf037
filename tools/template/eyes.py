"""The eyeball."""

import numpy as np
import torch

from ...core.geometry.eyeball import eye_uvs
from .piece import Piece
from .quads import catmull_clark


def eyeball() -> Piece:
    """A ball of radius 1 that looks along +Z."""
    vertices = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    for _ in range(3):
        subdivide, quads = catmull_clark(quads, len(vertices))
        vertices = subdivide @ vertices
    vertices /= np.linalg.norm(vertices, axis=1, keepdims=True)
    return Piece(vertices, quads, eye_uvs(torch.from_numpy(vertices[quads])).numpy())
