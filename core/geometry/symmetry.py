"""Pairs the vertices of a head's left side with those of its right."""

import torch
from scipy.spatial import KDTree
from torch import Tensor

_Edges = dict[tuple[int, int], tuple[int, ...]]
_TRIES = 12


def mirror_map(vertices: Tensor, polygons: Tensor, opposite: Tensor) -> Tensor:
    """The partner [V] of each vertex, given roughly the place `opposite` [V,3] it.

    Where the `polygons` [P,4] are the same on both sides it is exact; elsewhere it is the nearest vertex.
    """
    distance, nearest = KDTree(vertices.numpy()).query(opposite.numpy())
    mirror, rings = torch.from_numpy(nearest), _rings(polygons)
    seeds = [edge for edge in rings if (nearest[edge[1]], nearest[edge[0]]) in rings]
    lengths = (vertices[[a for a, _ in seeds]] - vertices[[b for _, b in seeds]]).norm(dim=1).tolist()
    doubt = [
        (distance[a] + distance[b]) / (length + 1e-9) for (a, b), length in zip(seeds, lengths, strict=True)
    ]
    done: set[int] = set()
    failures = 0
    for _, (a, b) in sorted(zip(doubt, seeds, strict=True)):
        if a in done or failures > _TRIES:
            continue
        pairs = _walk(rings, (a, b), (int(nearest[a]), int(nearest[b])))
        own, partner = [*pairs], [*pairs.values()]
        if pairs and (vertices[partner] - opposite[own]).norm(dim=1).mean() < 0.003:
            mirror[own] = torch.tensor(partner)
            done.update(own)
        else:
            failures += 1
    return mirror


def _rings(polygons: Tensor) -> _Edges:
    """For each directed edge, its polygon's corners, starting with that edge."""
    rings = {}
    for polygon in polygons.tolist():
        ring = tuple(corner for corner in polygon if corner >= 0)
        for start in range(len(ring)):
            turned = ring[start:] + ring[:start]
            rings[turned[0], turned[1]] = turned
    return rings


def _walk(rings: _Edges, edge: tuple[int, int], image: tuple[int, int]) -> dict[int, int]:
    """Pairs up a whole connected piece from one edge and its mirror image. Empty if the sides differ."""
    pairs = dict(zip(edge, image, strict=True))
    waiting, seen = [edge], set()
    while waiting:
        a, b = waiting.pop()
        if (a, b) in seen or (a, b) not in rings:
            continue
        ring, other = rings[a, b], rings.get((pairs[b], pairs[a]), ())
        if len(ring) != len(other):
            return {}
        for place, corner in enumerate(ring):
            partner = other[1 - place]  # a mirror image runs the other way round
            if pairs.setdefault(corner, partner) != partner:
                return {}
            seen.add((ring[place - 1], corner))
            waiting.append((corner, ring[place - 1]))
    return pairs
