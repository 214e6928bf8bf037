"""Unwraps the skin to one chart that passes through pinned features."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from .quads import border_loops, triangulated

_PIN_WEIGHT = 0.3  # of a pin against the smoothness at one vertex
_LEAST_AREA = 0.002 / 1024**2


def unwrap(
    vertices: np.ndarray, quads: np.ndarray, mirror: np.ndarray, pins: dict[int, np.ndarray]
) -> np.ndarray:
    """UVs [P,4,2] for a symmetric mesh, from the UVs of some vertices on its +X half.

    Every second vertex of each border and of the seam must be pinned. Other vertices on the
    middle line stay at u = 0.5.
    """
    on_left = vertices[quads, 0].mean(1) > 0
    half = quads[on_left]
    uvs = np.full((len(vertices), 2), np.nan)
    uvs[list(pins)] = list(pins.values())
    pinned = np.isfinite(uvs[:, 0])

    fixed = np.ones((len(vertices), 2), bool)
    fixed[half] = False
    for loop in border_loops(half):
        between = ~pinned[loop] & np.roll(pinned[loop], 1) & np.roll(pinned[loop], -1)
        uvs[loop[between]] = (np.roll(uvs[loop], 1, 0) + np.roll(uvs[loop], -1, 0))[between] / 2
        fixed[loop] = True
        uvs[loop, 0] = np.nan_to_num(uvs[loop, 0], nan=0.5)
        middle = uvs[loop, 0] == 0.5
        fixed[loop[middle & np.roll(middle, 1) & np.roll(middle, -1)], 1] = False
    uvs = np.nan_to_num(uvs)

    averaging = _mean_value_weights(vertices, half)
    for axis in range(2):
        free = ~fixed[:, axis]
        bend = (averaging - sparse.eye(len(vertices))).tocsr()[free]
        pull = sparse.diags(pinned * _PIN_WEIGHT)
        system = (bend.T @ bend + pull).tocsr()
        wanted = (pull @ uvs[:, axis])[free] - system[free][:, ~free] @ uvs[~free, axis]
        uvs[free, axis] = spsolve(system[free][:, free].tocsc(), wanted)
    uvs = _unfolded(uvs, half, averaging, fixed)
    return np.where(on_left[:, None, None], uvs[quads], [1, 0] + uvs[mirror[quads]] * [-1, 1])


def _mean_value_weights(vertices: np.ndarray, quads: np.ndarray) -> sparse.csr_matrix:
    """Positive weights [V,V] that give each vertex of a flat mesh from its neighbours (Floater 2003)."""
    triangles = np.concatenate([triangulated(quads), triangulated(np.roll(quads, 1, 1))])
    weights = sparse.csr_matrix((len(vertices),) * 2)
    for turn in range(3):
        centre, *ends = np.roll(triangles, turn, 1).T
        arms = [vertices[end] - vertices[centre] for end in ends]
        lengths = np.linalg.norm(arms, axis=-1)
        angle = np.arccos(((arms[0] * arms[1]).sum(1) / lengths.prod(0)).clip(-1, 1))
        for end, length in zip(ends, lengths, strict=True):
            weights += sparse.csr_matrix((np.tan(angle / 2) / length, (centre, end)), weights.shape)
    return sparse.diags(1 / np.maximum(weights.sum(1).A1, 1e-12)) @ weights


def _unfolded(
    uvs: np.ndarray, quads: np.ndarray, averaging: sparse.csr_matrix, fixed: np.ndarray
) -> np.ndarray:
    """Relaxes folded triangles, then pushes open those that remain, at the tips of the slits."""
    triangles = triangulated(quads)
    for step in range(3000):
        opposite = np.roll(uvs[triangles], -1, 1) - np.roll(uvs[triangles], 1, 1)
        growth = opposite[..., ::-1] * [-0.5, 0.5]  # of the area, as each corner moves
        area = (growth * (uvs[triangles] - uvs[triangles[:, :1]])).sum((1, 2)) / 2
        folded = area < _LEAST_AREA
        if not folded.any():
            return uvs
        corners, move = triangles[folded], np.zeros_like(uvs)
        if step < 100:
            move[corners] = (averaging @ uvs - uvs)[corners] / 2
        else:
            fixed = (uvs == 0.5) & [True, False]  # the slits may give way by a fraction of a pixel
            growth = growth[folded] * ~fixed[corners]
            amount = (3 * _LEAST_AREA - area[folded]) / (growth**2).sum((1, 2))
            np.add.at(move, corners, growth * amount[:, None, None] / 2)
        uvs = uvs + move * ~fixed
    raise RuntimeError(f"Triangles stay folded at these UVs: {uvs[corners[:, 0]]}")
