"""How a template bends: all that non-rigid ICP can work out once, before it sees a target."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU
from scipy.spatial import KDTree
from torch import Tensor

from .folds import hinges
from .mesh import cotangent_laplacian
from .solve import factor

_MODES, _SAMPLES = 160, 1600
_RANGE = 0.08  # metres over which the surface moves together
_SPREAD = 0.006  # how far a point may be expected to move, beyond what an affine map does
_BLURS = (0.005, 0.0015)  # metres


@dataclass(frozen=True, eq=False)
class Stiffness:
    """All distances here run along the surface, so lips and lids can part."""

    triangles: Tensor  # [F,3]
    hinges: Tensor  # [H,2] pairs of triangles that share an edge
    areas: np.ndarray  # [V]
    blurs: tuple[SuperLU, ...]  # wide to narrow; each takes sums per vertex and gives their mean per area
    modes: np.ndarray  # [V,K] smooth fields, orthonormal over the samples
    costs: np.ndarray  # [K] one over the variance that is expected of each
    samples: np.ndarray  # [S] vertices that stand for the surface in the coarse fit


def stiffness_of(vertices: Tensor, triangles: Tensor, features: Tensor) -> Stiffness:
    """For a life-size head, in metres. It can bend most finely near the points `features` [N,3]."""
    points = vertices.numpy()
    stretch, areas = cotangent_laplacian(vertices, triangles)
    wide, *blurs = (factor(sparse.diags(areas) + reach**2 * stretch) for reach in (_RANGE, *_BLURS))
    used = triangles.unique().numpy()
    spacing = (0.008 + 0.3 * KDTree(features.numpy()).query(points[used])[0]).clip(max=0.022)
    spread = used[farthest_points(points[used], spacing, _SAMPLES)]
    nodes = spread[:_MODES]

    # Blurring twice gives the covariance of a thin plate; the modes are its leading part.
    pulses = np.zeros((len(points), len(nodes)), order="F")
    pulses[nodes, np.arange(len(nodes))] = 1
    covariance = wide.solve(areas[:, None] * wide.solve(pulses))
    covariance *= _SPREAD**2 / np.median(covariance[nodes].diagonal())
    affine = np.c_[0.1 * (points - points[used].mean(0)), np.full(len(points), 0.03)]
    fields = np.c_[covariance, affine]
    prior = linalg.block_diag(covariance[nodes] + 1e-12 * np.eye(len(nodes)), np.eye(4))
    variances, mixes = linalg.eigh(fields[spread].T @ fields[spread], prior)
    variances = variances.clip(min=1e-10)
    modes = (fields @ (mixes / np.sqrt(variances))).astype(np.float32)
    return Stiffness(triangles, hinges(triangles), areas, tuple(blurs), modes, 1 / variances, spread)


def farthest_points(points: np.ndarray, spacing: np.ndarray, count: int) -> np.ndarray:
    """`count` of `points` [N,3], ordered so that any first few lie apart in proportion to `spacing` [N]."""
    columns, scale = np.ascontiguousarray(points.T), (1 / spacing**2).astype(points.dtype)
    lengths = (columns**2).sum(0)
    room, chosen = np.full(len(points), np.inf, points.dtype), [int(spacing.argmin())]
    for _ in range(min(count, len(points)) - 1):
        last = chosen[-1]
        np.minimum(room, (lengths - 2 * points[last] @ columns + lengths[last]) * scale, out=room)
        room[last] = -1
        chosen.append(int(room.argmax()))
    return np.array(chosen)
