"""Finding and undoing folds in a deformed mesh, on the CPU."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from .mesh import edges, face_normals
from .remesh import adjacency

_ATTEMPTS = 50


def hinges(triangles: Tensor) -> Tensor:
    """The pairs [H,2] of triangles that share an edge."""
    edge, corner = edges(triangles)[1].flatten().sort(stable=True)
    return torch.stack([corner[:-1], corner[1:]], 1)[edge[:-1] == edge[1:]] // 3


def folded(vertices: Tensor, rest: Tensor, triangles: Tensor, hinges: Tensor) -> Tensor:
    """Which triangles [F] have turned over since `rest`, or doubled back on a neighbour."""
    now, before = (functional.normalize(face_normals(v, triangles), eps=1e-20) for v in (vertices, rest))
    turned = (now * before).sum(1) < 0
    bent, was = ((normals[hinges[:, 0]] * normals[hinges[:, 1]]).sum(1) for normals in (now, before))
    turned[hinges[(bent < -0.3) & (was > bent + 0.7)]] = True
    return turned


def unfold(vertices: Tensor, rest: Tensor, triangles: Tensor, hinges: Tensor) -> Tensor:
    """Round each fold, gives the surface back some of the local shape that it has at `rest`."""
    bad = folded(vertices, rest, triangles, hinges)
    if not bad.any():
        return vertices
    ends = edges(triangles)[0]
    links = adjacency(ends, len(vertices)) + sparse.identity(len(vertices), np.float32, "csr")
    mean = sparse.csr_matrix(links.multiply(1 / links.sum(1)))
    points, shape = vertices.numpy().copy(), rest.numpy()

    # Where the mesh has shrunk, as round a tiny nose, that shape must shrink too.
    now, before = (mean @ (mean @ _girth(each, ends)) for each in (vertices, rest))
    detail = (shape - mean @ shape) * (now / before).clip(0.2, 1)[:, None]
    best, stubborn = (int(bad.sum()), vertices), np.zeros(len(points), np.float32)
    for _ in range(_ATTEMPTS):
        corners = np.bincount(triangles[bad].flatten().numpy(), minlength=len(points)) > 0
        stubborn += links @ corners > 0
        room = np.where(corners, stubborn // 5, -1)  # rings; a fold that stays gets more
        region = np.zeros_like(corners)
        for rings in range(int(room.max()), -1, -1):
            region = (links @ region > 0) | (room >= rings)
        rows = mean[region]
        detail[region & (stubborn > 12)] *= 0.5  # squeezed one way, that shape may itself be the fold
        for _ in range(4 + 4 * int(room.max())):
            points[region] = rows @ points + detail[region]
        bad = folded(torch.from_numpy(points), rest, triangles, hinges)
        if bad.sum() < best[0]:
            best = int(bad.sum()), torch.tensor(points)
        if not bad.any():
            break
    return best[1]


def _girth(vertices: Tensor, ends: Tensor) -> np.ndarray:
    """The summed length [V] of the edges at each vertex."""
    lengths = (vertices[ends[:, 0]] - vertices[ends[:, 1]]).norm(dim=1).repeat_interleave(2)
    return torch.full((len(vertices),), 1e-9).index_add(0, ends.flatten(), lengths).numpy()
