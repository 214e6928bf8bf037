"""Keeping the triangles of a closed mesh near one size while it deforms."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .mesh import edges, face_normals, vertex_normals
from .surface import compact


def remesh(vertices: Tensor, triangles: Tensor, length: float) -> tuple[Tensor, Tensor]:
    """One round of splitting, collapsing, flipping and relaxing towards edges of `length`."""
    vertices, triangles = split_edges(vertices, triangles, length * 4 / 3)
    vertices, triangles = collapse_edges(vertices, triangles, length * 0.6)
    triangles = flip_edges(vertices, flip_edges(vertices, triangles))
    return relax(vertices, triangles), triangles


def split_edges(vertices: Tensor, triangles: Tensor, longest: float) -> tuple[Tensor, Tensor]:
    """Halves every edge over `longest`."""
    ends, of_face = edges(triangles)
    long = _lengths(vertices, ends) > longest
    middle = torch.where(long, long.cumsum(0) - 1 + len(vertices), -1)[of_face]  # [F,3], per edge
    for _ in range(3):  # cut each triangle at its first edge, and turn it to bring the next one there
        cut = middle[:, 0] >= 0
        (a, b, c), (m, bc, ca) = triangles[cut].unbind(1), middle[cut].unbind(1)
        none = torch.full_like(m, -1)
        triangles = torch.cat([triangles[~cut], torch.stack([a, m, c], 1), torch.stack([m, b, c], 1)])
        middle = torch.cat([middle[~cut], torch.stack([none, none, ca], 1), torch.stack([none, bc, none], 1)])
        triangles, middle = triangles.roll(-1, 1), middle.roll(-1, 1)
    return torch.cat([vertices, vertices[ends[long]].mean(1)]), triangles


def collapse_edges(vertices: Tensor, triangles: Tensor, shortest: float) -> tuple[Tensor, Tensor]:
    """Merges the ends of edges under `shortest`, where that neither pinches nor folds the mesh."""
    ends = edges(triangles)[0]
    lengths = _lengths(vertices, ends)
    links = adjacency(ends, len(vertices))
    short = (lengths < shortest).nonzero()[:, 0]
    a, b = ends[short].numpy().T
    short = short[torch.from_numpy(links[a].multiply(links[b]).getnnz(1) == 2)]  # common neighbours
    chosen = ends[short[_apart(ends[short], -lengths[short], len(vertices), ends)]]

    def collapsed(pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        renamed = torch.arange(len(vertices)).index_copy(0, pairs[:, 1], pairs[:, 0])[triangles]
        return (
            vertices.index_copy(0, pairs[:, 0], vertices[pairs].mean(1)),
            renamed,
            (renamed != renamed.roll(1, 1)).all(1),
        )

    moved, renamed, alive = collapsed(chosen)
    folded = alive & ((face_normals(moved, renamed) * face_normals(vertices, triangles)).sum(1) < 0)
    moved, renamed, alive = collapsed(chosen[~torch.isin(chosen[:, 0], renamed[folded])])
    if alive.sum() < 8:
        return vertices, triangles
    used, triangles = compact(renamed[alive], len(vertices))
    return moved[used], triangles


def flip_edges(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Turns edges where that brings the vertices nearer to six neighbours each."""
    ends, of_face = edges(triangles)
    first, second = of_face.flatten().argsort(stable=True).view(-1, 2).unbind(1)  # corners, per edge
    own, following, opposite = (triangles.roll(-turn, 1).flatten() for turn in range(3))
    quads = torch.stack([own[first], following[first], opposite[first], opposite[second]], 1)
    degree = torch.bincount(ends.flatten(), minlength=len(vertices))[quads]
    gain = degree[:, :2].sum(1) - degree[:, 2:].sum(1) - 2
    useful = ((gain > 0) & (degree[:, :2] > 3).all(1)).nonzero()[:, 0]
    quads, first, second = quads[useful], first[useful] // 3, second[useful] // 3
    left, right = quads[:, [0, 3, 2]], quads[:, [1, 2, 3]]

    normals = [
        torch.nn.functional.normalize(face_normals(vertices, half), eps=1e-20) for half in (left, right)
    ]
    diagonal = quads[:, 2:].amin(1) * len(vertices) + quads[:, 2:].amax(1)
    exists = torch.isin(diagonal, ends[:, 0] * len(vertices) + ends[:, 1])
    allowed = (((normals[0] * normals[1]).sum(1) > 0.5) & ~exists).nonzero()[:, 0]
    chosen = allowed[_apart(quads[allowed], gain[useful][allowed], len(vertices))]
    return triangles.index_copy(0, first[chosen], left[chosen]).index_copy(0, second[chosen], right[chosen])


def relax(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Slides each vertex along the surface towards the middle of its neighbours."""
    own, following = triangles.flatten(), triangles.roll(-1, 1).flatten()
    middle = torch.zeros_like(vertices).index_add(0, own, vertices[following]) / own.bincount()[:, None]
    step, normals = middle - vertices, vertex_normals(vertices, triangles)
    return vertices + 0.7 * (step - normals * (step * normals).sum(1, keepdim=True))


def adjacency(ends: Tensor, count: int) -> sparse.csr_matrix:
    """Ones where two of `count` vertices share one of the edges `ends` [E,2]."""
    a, b = ends.numpy().T
    return sparse.csr_matrix((np.ones(2 * len(a), np.float32), (np.r_[a, b], np.r_[b, a])), (count, count))


def _lengths(vertices: Tensor, ends: Tensor) -> Tensor:
    return (vertices[ends[:, 0]] - vertices[ends[:, 1]]).norm(dim=1)


def _apart(groups: Tensor, priority: Tensor, count: int, ends: Tensor | None = None) -> Tensor:
    """Picks [N] among `groups` [N,K] of vertices so that no two share a vertex or one of `ends`."""
    # Scrambling breaks up the long runs of rising priority in a regular mesh, each of which has one winner.
    scrambled = (torch.arange(len(groups)) * 2654435761 % 2**32).argsort()
    coarse = (priority / priority.abs().float().mean() * 4).round()
    rank = scrambled[coarse[scrambled].argsort(stable=True)].argsort() + 1
    best = rank.new_zeros(count).scatter_reduce(
        0, groups.flatten(), rank.repeat_interleave(groups.shape[1]), "amax"
    )
    if ends is not None:
        best = best.scatter_reduce(0, ends.flatten(), best[ends.flip(1).flatten()], "amax")
    return (best[groups] == rank[:, None]).all(1)
